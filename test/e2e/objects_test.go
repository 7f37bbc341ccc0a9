package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"knative.dev/networking/pkg/apis/networking"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

// patch changes an Ingress in a way that its Go type could not. The answer is not decoded.
func patch(t *testing.T, in *rig.Installation, name string, kind types.PatchType, body string, subresource ...string) {
	t.Helper()
	fixture.NoError(t, in.Networking.NetworkingV1alpha1().RESTClient().Patch(kind).Namespace(string(in.Namespace)).Resource("ingresses").
		Name(name).SubResource(subresource...).Param("fieldManager", "test").Body([]byte(body)).Do(t.Context()).Error())
}

// It is not parallel, because the released binary, which other tests run in this cluster, stops at such an Ingress.
func TestAnIngressThatCannotBeDecodedHurtsOnlyItself(t *testing.T) {
	in := cluster.Install(t, rig.Options{})
	in.Revision("app")
	rule := fixture.Rule([]string{in.Host("port")}, in.Path("/bad", "app", 80), in.To("app"))
	port, foreign, clock := in.Ingress("port", rule), in.Route("foreign", in.To("app")), in.Route("clock", in.To("app"))
	foreign.Annotations[networking.IngressClassAnnotationKey] = "another"
	port.Finalizers = []string{"ingresses.networking.internal.knative.dev"}
	t.Cleanup(func() { in.Delete(port, foreign, clock) })
	in.Apply(foreign)
	in.Serve(port, clock)

	const setPort = `[{"op": "replace", "path": "/spec/rules/0/http/paths/0/splits/0/servicePort", "value": %d}]`
	for _, name := range []string{"foreign", "port"} {
		patch(t, in, name, types.JSONPatchType, fmt.Sprintf(setPort, 8080808080))
	}
	for _, round := range []string{"watched", "listed"} {
		if round == "listed" {
			in.Controller.End(syscall.SIGTERM)
		}
		patch(t, in, "clock", types.JSONPatchType, `[{"op": "replace", "path": "/status/conditions/0/lastTransitionTime", "value": "noon"}]`, "status")
		if round == "listed" {
			in.Controller.Restart()
		}
		in.Serve(in.Route(round, in.To("app")))
		moveTo(t, in, "port", "app")
		in.Gateway.Expect(request{Host: in.Host("port"), Path: "/bad"}, http.StatusServiceUnavailable)
		fixture.Becomes(t, "the Ingresses that are not Ready", func() string {
			var found []string
			for _, waiting := range in.Controller.Status().NotReady {
				found = append(found, waiting.Ingress, waiting.Reason)
			}
			return strings.Join(found, " ")
		}, string(in.Namespace)+"/port Undecodable")
		contains(t, in.Controller.Status().NotReady[0].Message, "rules[0].paths[0]", "8080808080")
		contains(t, in.Controller.Log(), "An Ingress cannot be decoded", string(in.Namespace)+"/port", "8080808080")
		in.AwaitReady(clock)
	}
	fixture.Equal(t, "warnings", warnings(t, in, "port"), 1)
	patch(t, in, "port", types.JSONPatchType, fmt.Sprintf(setPort, 80))
	in.AwaitReady(port)

	patch(t, in, "port", types.JSONPatchType, fmt.Sprintf(setPort, 8080808080))
	in.Delete(port)
	fixture.Becomes(t, "the status of a GET", func() (code int) {
		in.Networking.NetworkingV1alpha1().RESTClient().Get().Namespace(port.Namespace).Resource("ingresses").Name(port.Name).Do(t.Context()).StatusCode(&code)
		return code
	}, http.StatusNotFound)
}

func TestAStatusWriteLeavesMetadataToItsManager(t *testing.T) {
	t.Parallel()
	in := cluster.Install(t, rig.Options{})
	in.Revision("app")
	ing := in.Route("app", in.To("app"))
	plain := rig.Documents(in.Own(ing))
	ing.Annotations["note"], ing.Labels["team"], ing.Finalizers = "text", "a", []string{"example.com/keep"}
	ing.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: "owner", UID: "1"}}
	patch(t, in, "app", types.ApplyPatchType, rig.Documents(in.Own(ing)))
	// The first write is to a new Ingress, and the second to a Ready one, of which the controller keeps less.
	in.AwaitReady(ing)
	in.Delete(in.Service("app"))
	in.AwaitStatus(ing, "Unknown", "ServiceMissing")

	patch(t, in, "app", types.ApplyPatchType, plain)
	stored := in.Stored(ing)
	fixture.Equal(t, "the annotation", stored.Annotations["note"], "")
	fixture.Equal(t, "the label", stored.Labels["team"], "")
	fixture.Equal(t, "finalizers and owners", len(stored.Finalizers)+len(stored.OwnerReferences), 0)
}

func TestAnIngressThatComesBackDoesNotTakeItsOldHost(t *testing.T) {
	t.Parallel()
	const host = "contested.test"
	in := cluster.Install(t, rig.Options{})
	claim := func(name string) *v1alpha1.Ingress {
		return in.Ingress(name, fixture.Rule([]string{host}, in.To(name)))
	}
	leave := func(name string) {
		away := claim(name)
		away.Annotations[networking.IngressClassAnnotationKey] = "another"
		in.Apply(away)
	}
	losesTo := func(loser, holder string) {
		t.Helper()
		contains(t, in.AwaitStatus(claim(loser), "False", "DomainConflict"), "/"+holder)
		fixture.Equal(t, "the holder", in.Gateway.Expect(request{Host: host}, http.StatusOK).Echo().Header.Get("Knative-Serving-Revision"), holder)
	}
	in.Revision("elder")
	in.Revision("younger")
	in.Serve(claim("elder"))
	leave("elder")
	in.Serve(claim("younger"))
	in.Apply(claim("elder"))
	losesTo("elder", "younger")

	// The elder is given the host, leaves it to the younger again, and comes back while no controller runs.
	in.Delete(claim("younger"))
	in.AwaitReady(claim("elder"))
	leave("elder")
	in.Serve(claim("younger"))
	in.Controller.End(syscall.SIGTERM)
	in.Apply(claim("elder"))
	in.Controller.Restart()
	rig.AwaitSync(1, in.Controller)
	losesTo("elder", "younger")
}

func TestKnativesOwnSettingsCannotStopAStart(t *testing.T) {
	t.Parallel()
	in := cluster.Install(t, rig.Options{Empty: true})
	in.Apply(
		in.System.ConfigMap("config-logging", settings{"loglevel.net-kourier-controller": "loud"}),
		in.System.ConfigMap("config-observability", settings{"metrics-protocol": "pigeon"}),
		in.System.ConfigMap("config-leader-election", settings{"buckets": "many"}),
	)
	c := in.StartController()
	fixture.Becomes(t, "the controller leads", c.Leads, true)
	contains(t, c.Log(), "config-logging", "loud", "config-observability", "pigeon", "config-leader-election", "many")

	in.Apply(in.System.ConfigMap("config-leader-election", settings{"lease-duration": "1s", "renew-deadline": "5s"}))
	c.Restart()
	fixture.Becomes(t, "the controller leads", c.Leads, true)
	contains(t, c.Log(), "config-leader-election", "leaseDuration must be greater")
}
