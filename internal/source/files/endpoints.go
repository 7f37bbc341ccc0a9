package files

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/kourier/kourier/internal/endpointslice"
	"github.com/kourier/kourier/internal/policy"
	"github.com/kourier/kourier/internal/wake"
	"github.com/kourier/kourier/pkg/generator"
)

// endpointGate lets an endpoint through only while it passes its readiness probe.
type endpointGate struct {
	log *zap.SugaredLogger
	// changed asks for another call to filter.
	changed wake.Signal
	watches map[watchKey]*watch
	running sync.WaitGroup
}

// watchKey lets Services that share an endpoint and a probe share the probing too.
type watchKey struct {
	endpoint netip.AddrPort
	probe    string
}

type watch struct {
	ready  atomic.Bool
	stop   context.CancelFunc
	wanted bool
}

// probedSlice is an EndpointSlice with its Service's probe.
type probedSlice struct {
	*discoveryv1.EndpointSlice
	text  string
	probe endpointProbe
	// port is the one to probe, or zero for each port's own.
	port int32
}

func newEndpointGate(log *zap.SugaredLogger) *endpointGate {
	return &endpointGate{log: log, changed: wake.New(), watches: map[watchKey]*watch{}}
}

// filter replaces each slice with one for each of its ports, which lists the endpoints that are ready there.
func (g *endpointGate) filter(ctx context.Context, objects []Object) []Object {
	probed, _ := probedSlices(objects)
	filtered := slices.DeleteFunc(slices.Clone(objects), func(o Object) bool { return o.Kind == "EndpointSlice" })
	for _, slice := range probed {
		for i, port := range slice.Ports {
			part := &discoveryv1.EndpointSlice{ObjectMeta: slice.ObjectMeta, AddressType: slice.AddressType, Ports: slice.Ports[i : i+1]}
			part.Name = fmt.Sprintf("%s/%d", slice.Name, i)
			number := slice.port
			if number == 0 {
				number = ptr.Deref(port.Port, 0)
			}
			for _, address := range endpointslice.ReadyAddresses(slice.EndpointSlice) {
				if g.ready(ctx, watchKey{netip.AddrPortFrom(address, uint16(number)), slice.text}, slice.probe) {
					part.Endpoints = append(part.Endpoints, discoveryv1.Endpoint{Addresses: []string{address.String()}})
				}
			}
			filtered = append(filtered, Object{Object: part, Kind: "EndpointSlice"})
		}
	}
	g.prune()
	return filtered
}

// prune stops the watches that nothing has asked about since the last call.
func (g *endpointGate) prune() {
	for key, w := range g.watches {
		if !w.wanted {
			w.stop()
			delete(g.watches, key)
		}
		w.wanted = false
	}
}

func (g *endpointGate) ready(ctx context.Context, key watchKey, probe endpointProbe) bool {
	w := g.watches[key]
	if w == nil {
		w = &watch{}
		g.watches[key] = w
		ctx, w.stop = context.WithCancel(ctx)
		g.running.Go(func() {
			probe.watch(ctx, key.endpoint, func(failure error) {
				w.ready.Store(failure == nil)
				if failure == nil {
					g.log.Infof("Endpoint %s is ready", key.endpoint)
				} else {
					g.log.Infof("Endpoint %s is not ready: %v", key.endpoint, failure)
				}
				g.changed.Send()
			})
		})
	}
	w.wanted = true
	return w.ready.Load()
}

func (g *endpointGate) close() {
	g.prune()
	g.running.Wait()
}

// CheckProbes reports the Services whose readiness probes are unusable, and whose endpoints therefore get no requests.
func CheckProbes(objects []Object) []Problem {
	_, problems := probedSlices(objects)
	return problems
}

func probedSlices(objects []Object) (probed []probedSlice, problems []Problem) {
	byService := map[types.NamespacedName][]*discoveryv1.EndpointSlice{}
	for _, object := range objects {
		if slice, ok := object.Object.(*discoveryv1.EndpointSlice); ok {
			service := types.NamespacedName{Namespace: slice.Namespace, Name: slice.Labels[discoveryv1.LabelServiceName]}
			byService[service] = append(byService[service], slice)
		}
	}
	for _, object := range objects {
		service, ok := object.Object.(*corev1.Service)
		if !ok {
			continue
		}
		text := strings.TrimSpace(service.Annotations[policy.ReadinessProbeAnnotation])
		probe, err := parseEndpointProbe(text)
		for _, slice := range byService[types.NamespacedName{Namespace: service.Namespace, Name: service.Name}] {
			if err != nil {
				break
			}
			var port int32
			port, err = probePort(probe.port(), slice)
			if err == nil {
				probed = append(probed, probedSlice{slice, text, probe, port})
			}
		}
		if err != nil {
			problems = append(problems, Problem{object.Place, object.String(), string(generator.InvalidAnnotation),
				fmt.Sprintf("annotation %s: %v", policy.ReadinessProbeAnnotation, err)})
		}
	}
	return probed, problems
}

func probePort(ref intstr.IntOrString, slice *discoveryv1.EndpointSlice) (int32, error) {
	if ref.Type == intstr.Int && ref.IntVal >= 0 && ref.IntVal <= 65535 {
		return ref.IntVal, nil
	}
	for _, port := range slice.Ports {
		if ptr.Deref(port.Name, "") == ref.String() {
			return ptr.Deref(port.Port, 0), nil
		}
	}
	return 0, fmt.Errorf("EndpointSlice %s has no port %q", slice.Name, ref.String())
}
