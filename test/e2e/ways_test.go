package e2e

import (
	"net/http"
	"strings"
	"testing"

	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

// ways has a request for each way in which a Route's policies can come to apply, and for each in which they must not.
type ways struct {
	route         *v1alpha1.Ingress
	with, without []request
}

// serveEveryWay serves the Route app with some annotations, and the Route plain with none, on the same paths.
// A host in upper case or under a wildcard is routed a second time, with every filter turned on.
func serveEveryWay(in *rig.Installation, annotations settings, paths ...v1alpha1.HTTPIngressPath) ways {
	app := annotate(in.Route("app", paths...), annotations)
	wild := annotate(in.Ingress("wild", fixture.Rule([]string{"*.wild.test"}, paths...)), annotations)
	mixed, toApp := mappingTo(in, "mixed.test", "plain"), mappingTo(in, "mixed.test", "app").Spec.Rules[0].HTTP.Paths[0]
	toApp.Path = "/app"
	mixed.Spec.Rules[0].HTTP.Paths = append([]v1alpha1.HTTPIngressPath{toApp}, mixed.Spec.Rules[0].HTTP.Paths...)
	in.Serve(app, wild, in.Route("plain", paths...), mappingTo(in, "mapped.test", "app"), mixed)

	w := ways{route: app}
	for _, host := range []string{in.Host("app"), strings.ToUpper(in.Host("app")), "a.wild.test", "mapped.test", "mixed.test", "MIXED.test:80"} {
		w.with = append(w.with, request{Host: host, Path: "/app"})
	}
	for _, host := range []string{in.Host("plain"), strings.ToUpper(in.Host("plain")), "mixed.test", "MIXED.test:80"} {
		w.without = append(w.without, request{Host: host, Path: "/plain"})
	}
	return w
}

// withDefaultCertificate are the options for a test that calls serveDefaultCertificate.
var withDefaultCertificate = rig.Options{Settings: settings{"certs-secret-name": "default"}}

func serveDefaultCertificate(in *rig.Installation) {
	in.Apply(in.System.Secret("default", fixture.NewCertificate("default")))
	in.Gateway.Await(request{Port: rig.PublicTLS, Host: "absent.test"}, http.StatusNotFound)
}

// answerAsAsked takes the response's headers from those of the request that start with Answer-.
func answerAsAsked(w http.ResponseWriter, r *http.Request) {
	for name, values := range r.Header {
		if name, asked := strings.CutPrefix(name, "Answer-"); asked {
			w.Header()[name] = values
		}
	}
}

func wantHeaders(t *testing.T, r request, resp rig.Response, want headers) {
	t.Helper()
	for name, value := range want {
		fixture.Equal(t, name+" for "+r.Host+r.Path, strings.Join(resp.Header.Values(name), "|"), value)
	}
}
