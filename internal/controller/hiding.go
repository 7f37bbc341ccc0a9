package controller

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kourier/kourier/pkg/config"
)

// noteService keeps the names of the Services that hide the addresses of the gateways' clients. A deleted one is nil.
func (s *settings) noteService(name string, service *corev1.Service) {
	// `kubectl replace --force` deletes it too, and clients may come through the new one before we have heard of it.
	if s.Environment.Standalone || (service == nil && name == config.PublicService) {
		return
	}
	hides := service != nil && hidesClients(service, s.Environment.Ports)
	s.stale = s.stale || hides != s.hiding.Has(name)
	if s.hiding.Delete(name); hides {
		s.hiding.Insert(name)
	}
}

// hidesClients reports whether a Service of the gateways' namespace brings clients from outside to a public port,
// and lets a node put its own address in place of theirs.
func hidesClients(service *corev1.Service, ports config.Ports) bool {
	spec := service.Spec
	isPublic := func(port corev1.ServicePort) bool {
		number := port.TargetPort.IntVal
		if number == 0 && port.TargetPort.StrVal == "" {
			number = port.Port
		}
		return number == int32(ports.Public) || number == int32(ports.PublicTLS) || slices.Contains([]string{"http2-external", "https-external"}, port.TargetPort.StrVal)
	}
	toGateways := service.Name == config.PublicService || (spec.Selector[config.GatewayLabel] == config.GatewayApp && slices.ContainsFunc(spec.Ports, isPublic))
	fromOutside := spec.Type == corev1.ServiceTypeLoadBalancer || spec.Type == corev1.ServiceTypeNodePort || len(spec.ExternalIPs) > 0
	return toGateways && fromOutside && spec.ExternalTrafficPolicy != corev1.ServiceExternalTrafficPolicyLocal
}
