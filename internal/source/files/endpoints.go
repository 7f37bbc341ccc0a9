package files

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"go.uber.org/zap"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/kourier/kourier/internal/endpointslice"
)

// firstVerdictLimit is how long an edit waits for the probes of its new endpoints.
const firstVerdictLimit = time.Second

// endpointGate lets an endpoint through only while it passes its readiness probe.
type endpointGate struct {
	*watches
	// others are the objects that are not EndpointSlices.
	others []Object
	// written has the endpoints that the files list, and served those that were last let through.
	written, served map[servicePort][]slicePort
	// announced has the endpoints that the log says are in use.
	announced sets.Set[serviceEndpoint]
}

type serviceEndpoint struct {
	namespace, service string
	address            netip.AddrPort
}

type servicePort struct{ namespace, service, port string }

// slicePort is an EndpointSlice cut down to one of its ports, since an endpoint can be ready on one and not another.
type slicePort struct {
	empty     discoveryv1.EndpointSlice
	endpoints []*watch
}

func newEndpointGate(log *zap.SugaredLogger) *endpointGate {
	return &endpointGate{watches: newWatches(log)}
}

// load takes the objects of the files. It waits a moment for their new endpoints, or an edit that
// replaces a Service with another would remove the old one before the new one can take requests.
func (g *endpointGate) load(ctx context.Context, objects []Object) {
	g.others = slices.DeleteFunc(slices.Clone(objects), func(o Object) bool { return o.Kind == "EndpointSlice" })
	g.written = map[servicePort][]slicePort{}
	var started []*watch
	probed, _ := probedSlices(objects)
	for _, slice := range probed {
		for i, port := range slice.Ports {
			key := servicePort{slice.Namespace, slice.Labels[discoveryv1.LabelServiceName], ptr.Deref(port.Name, "")}
			part := slicePort{empty: discoveryv1.EndpointSlice{ObjectMeta: slice.ObjectMeta, AddressType: slice.AddressType, Ports: slice.Ports[i : i+1]}}
			part.empty.Name = fmt.Sprintf("%s/%s/%d", key.service, key.port, len(g.written[key]))
			number := uint16(cmp.Or(slice.port, ptr.Deref(port.Port, 0)))
			for _, address := range endpointslice.ReadyAddresses(slice.EndpointSlice) {
				w, isNew := g.start(ctx, watchKey{netip.AddrPortFrom(address, number), slice.text}, slice.probe)
				part.endpoints = append(part.endpoints, w)
				if isNew {
					started = append(started, w)
				}
			}
			g.written[key] = append(g.written[key], part)
		}
	}

	ctx, cancel := context.WithTimeout(ctx, firstVerdictLimit)
	defer cancel()
	for _, w := range started {
		await(ctx, w.tried)
	}
}

// filter returns the objects, with only the endpoints that are ready.
func (g *endpointGate) filter() []Object {
	objects, wanted := slices.Clone(g.others), sets.New[*watch]()
	served := make(map[servicePort][]slicePort, len(g.written))
	for key, written := range g.written {
		served[key] = written
		if before := g.served[key]; before != nil && starting(written) {
			served[key] = before
		}
		for _, part := range served[key] {
			objects = append(objects, Object{Object: part.readySlice(), Kind: "EndpointSlice"})
		}
		for _, part := range slices.Concat(written, served[key]) {
			wanted.Insert(part.endpoints...)
		}
	}
	g.served = served
	g.keepOnly(wanted)
	return objects
}

// announce logs the endpoints that are new among the objects that were handed on. A probe's verdict comes
// too soon to tell a user that the old backend may stop, since the save may yet wait for other endpoints.
func (g *endpointGate) announce(objects []Object) {
	inUse := sets.New[serviceEndpoint]()
	for _, object := range objects {
		slice, isSlice := object.Object.(*discoveryv1.EndpointSlice)
		if !isSlice {
			continue
		}
		for _, address := range endpointslice.ReadyAddresses(slice) {
			port := uint16(ptr.Deref(slice.Ports[0].Port, 0))
			inUse.Insert(serviceEndpoint{slice.Namespace, slice.Labels[discoveryv1.LabelServiceName], netip.AddrPortFrom(address, port)})
		}
	}
	for e := range inUse.Difference(g.announced) {
		g.log.Infof("Service %s/%s now uses endpoint %s", e.namespace, e.service, e.address)
	}
	g.announced = inUse
}

// starting reports whether no endpoint is ready, but one may yet be at its first verdict. A probe
// can put that off for long, so meanwhile the port keeps the endpoints that it had before the edit.
func starting(parts []slicePort) bool {
	untried := false
	for _, part := range parts {
		for _, w := range part.endpoints {
			untried = untried || w.untried() // Read first, so that a verdict in between is not taken for a failure.
			if w.ready.Load() {
				return false
			}
		}
	}
	return untried
}

func (p slicePort) readySlice() *discoveryv1.EndpointSlice {
	slice := p.empty
	for _, w := range p.endpoints {
		if w.ready.Load() {
			slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{Addresses: []string{w.address.String()}})
		}
	}
	return &slice
}
