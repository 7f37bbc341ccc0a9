// Package e2e tests the built binary against a real API server and real gateways.
package e2e

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/test/rig"
)

var cluster *rig.Cluster

func TestMain(m *testing.M) { rig.Main(m, &cluster, buildReleased, buildPanicking) }

type (
	request  = rig.Request
	headers  = rig.Headers
	settings = map[string]string
)

// onBothLayouts runs a test in an installation of its own for each kind of gateway.
func onBothLayouts(t *testing.T, opts rig.Options, test func(*testing.T, *rig.Installation)) {
	onLayouts(t, rig.Layouts(), opts, test)
}

// withProxyErrorRetries is onBothLayouts with the oldest inherited gateway that can retry a proxy's 502.
func withProxyErrorRetries(t *testing.T, opts rig.Options, test func(*testing.T, *rig.Installation)) {
	onLayouts(t, rig.LayoutsWith(rig.Envoy137), opts, test)
}

// everyLayout is for what differs between Envoy 1.36 and 1.37.
func everyLayout() map[string]rig.Layout {
	layouts := rig.Layouts()
	layouts["swapped-1.37"] = rig.LayoutsWith(rig.Envoy137)["swapped"]
	return layouts
}

func onLayouts(t *testing.T, layouts map[string]rig.Layout, opts rig.Options, test func(*testing.T, *rig.Installation)) {
	t.Parallel()
	for name, layout := range layouts {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			opts := opts
			opts.Layout = layout
			test(t, cluster.Install(t, opts))
		})
	}
}

// hello serves a Route called hello, and returns it and its pod.
func hello(in *rig.Installation) (*v1alpha1.Ingress, *rig.Pod) {
	pod, ing := in.Revision("hello-1"), in.Route("hello", in.To("hello-1"))
	in.Serve(ing)
	return ing, pod
}

func annotate(ing *v1alpha1.Ingress, annotations settings) *v1alpha1.Ingress {
	for name, value := range annotations {
		ing.Annotations["kourier.knative.dev/"+name] = value
	}
	return ing
}

// loadOn sends POSTs, which Go's client never retries, to the gateways in turn.
func loadOn(t *testing.T, host string, gateways ...*rig.Gateway) *rig.Load {
	return rig.StartLoad(t, 2, 5*time.Millisecond, func() error {
		for _, g := range gateways {
			if err := g.Try(request{Host: host, Method: http.MethodPost}).Is(http.StatusOK); err != nil {
				return err
			}
		}
		return nil
	})
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in %.2000q", part, text)
		}
	}
}
