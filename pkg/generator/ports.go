package generator

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"knative.dev/networking/pkg/apis/networking"
)

func isRevisionPort(port corev1.ServicePort) bool {
	return port.Name == networking.ServicePortNameHTTP1 || port.Name == networking.ServicePortNameH2C
}

func speaksHTTP2(port corev1.ServicePort) bool {
	return port.Name == networking.ServicePortNameH2C || port.Name == "h2c" ||
		(port.AppProtocol != nil && *port.AppProtocol == networking.AppProtocolH2C)
}

// tcpPorts may return the Service's own slice.
func tcpPorts(service *corev1.Service) []corev1.ServicePort {
	unusable := func(port corev1.ServicePort) bool {
		return !validPort(port.Port) || (port.Protocol != "" && !strings.EqualFold(string(port.Protocol), string(corev1.ProtocolTCP)))
	}
	if !slices.ContainsFunc(service.Spec.Ports, unusable) {
		return service.Spec.Ports
	}
	return slices.DeleteFunc(slices.Clone(service.Spec.Ports), unusable)
}

func validPort(port int32) bool { return port > 0 && port <= 65535 }

func findPort(service *corev1.Service, ref intstr.IntOrString) (corev1.ServicePort, bool) {
	number := intstr.Parse(ref.String()).IntVal // A quoted number is a number too.
	for _, port := range tcpPorts(service) {
		if port.Port == number || (ref.Type == intstr.String && port.Name == ref.StrVal) {
			return port, true
		}
	}
	// A DomainMapping always names port 80. Only a Service with one port can leave it unnamed.
	if ports := tcpPorts(service); len(ports) == 1 && ports[0].Name == "" {
		return ports[0], true
	}
	// An ExternalName Service need not list its ports.
	unlisted := service.Spec.Type == corev1.ServiceTypeExternalName && len(service.Spec.Ports) == 0 && validPort(number)
	return corev1.ServicePort{Port: number}, unlisted
}
