package controller

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kourier/kourier/pkg/config"
)

// entrances are the Services that lead to the gateways' public ports.
type entrances struct {
	// hides says of each, by name, whether it gives outside clients a node's address.
	hides map[string]bool
	// deleted names the only one, if that has gone. It counts until there is another: `kubectl replace --force`
	// deletes it too, and clients may come through the new one before we have heard of it.
	deleted string
}

// note takes a Service of the gateways' namespace, or nil for one that was deleted.
func (e *entrances) note(name string, service *corev1.Service, ports config.Ports) {
	_, known := e.hides[name]
	switch {
	case service == nil && known && len(e.hides) == 1:
		e.deleted = name
	case service == nil || !isEntrance(service, ports):
		delete(e.hides, name)
	default:
		delete(e.hides, e.deleted)
		e.hides[name], e.deleted = hidesClients(service.Spec), ""
	}
}

// hiding returns the name of the first that hides clients, if any does.
func (e *entrances) hiding() string {
	for _, name := range slices.Sorted(maps.Keys(e.hides)) {
		if e.hides[name] {
			return name
		}
	}
	return ""
}

func isEntrance(service *corev1.Service, ports config.Ports) bool {
	isPublic := func(port corev1.ServicePort) bool {
		number := port.TargetPort.IntVal
		if number == 0 && port.TargetPort.StrVal == "" {
			number = port.Port
		}
		return number == int32(ports.Public) || number == int32(ports.PublicTLS) || slices.Contains([]string{"http2-external", "https-external"}, port.TargetPort.StrVal)
	}
	return service.Name == config.PublicService || (service.Spec.Selector[config.GatewayLabel] == config.GatewayApp && slices.ContainsFunc(service.Spec.Ports, isPublic))
}

func hidesClients(spec corev1.ServiceSpec) bool {
	fromOutside := spec.Type == corev1.ServiceTypeLoadBalancer || spec.Type == corev1.ServiceTypeNodePort || len(spec.ExternalIPs) > 0
	return fromOutside && spec.ExternalTrafficPolicy != corev1.ServiceExternalTrafficPolicyLocal
}
