package cluster

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kourier/kourier/test/fixture"
)

func TestSharingChangesNoObject(t *testing.T) {
	const ns = fixture.Namespace("ns")
	var sharing slimmer
	var shared, alone []runtime.Object
	for i := range 30 {
		name := fmt.Sprint("app", i%7)
		ing, service := ns.Route(name, ns.To(name)), ns.Service(name)
		ing.Annotations["kourier.knative.dev/rate-limit"], ing.Annotations["unread"] = fmt.Sprint(i%3, "/s"), name
		ing.Status.MarkNetworkConfigured()
		ing.Status.MarkLoadBalancerReady(nil, nil)
		service.Spec.Ports[0].Port = int32(i % 5)
		for _, object := range []runtime.Object{ing, service, ns.Slice(name, netip.AddrFrom4([4]byte{10, 0, 0, byte(i % 2)}))} {
			own := object.DeepCopyObject()
			new(slimmer).slim(own)
			sharing.slim(object)
			shared, alone = append(shared, object), append(alone, own)
		}
	}
	if diff := cmp.Diff(alone, shared); diff != "" {
		t.Error(diff)
	}
}

func TestRevisionsShareTheirPortsThoughOtherServicesComeBetween(t *testing.T) {
	const ns = fixture.Namespace("ns")
	var s slimmer
	first, second := ns.Service("a"), ns.Service("b")
	for _, service := range []runtime.Object{first, ns.H2CService("c"), ns.ExternalName("d", "example.com"), second} {
		s.slim(service)
	}
	fixture.Equal(t, "the place of the ports", &second.Spec.Ports[0], &first.Spec.Ports[0])
}
