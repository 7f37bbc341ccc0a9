package backend

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"knative.dev/networking/pkg/apis/networking"
	networkconfig "knative.dev/networking/pkg/config"

	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/proxy"
	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/internal/wire"
	"github.com/kourier/kourier/pkg/config"
)

// Services gives Resolve what a reference leads to.
type Services interface {
	// Service returns nil if there is no such Service.
	Service(name types.NamespacedName) *corev1.Service
	// TrustsBackends reports whether there is any root to verify backends against.
	TrustsBackends() bool
}

// Reference is a port of a Service, as a route names it.
type Reference struct {
	Service types.NamespacedName
	Port    intstr.IntOrString
	// Plaintext is for what speaks no TLS even with system-internal-tls, such as an ACME solver.
	Plaintext bool
}

// Resolved is what a Reference comes to. The zero value stands for one that is unusable.
type Resolved struct {
	Backend
	Destination
	// formerName is what upstream Kourier calls the cluster, if it has one; see swap.go.
	formerName string
}

// ClusterName is what a route names. For an unusable backend, that cluster answers 503.
func (r Resolved) ClusterName() string { return cmp.Or(r.Name, wire.UnavailableCluster) }

// Resolve finds a Service and its port, follows its aliases, and decides how to speak to it.
func Resolve(ref Reference, services Services, cfg *config.Config) (Resolved, *problem.Problem) {
	service := services.Service(ref.Service)
	if service == nil {
		return Resolved{}, problem.New(problem.ServiceMissing, "Service %s does not exist", typed.Quote(ref.Service.String()))
	}
	port, found := findPort(service, ref.Port)
	if !found {
		return Resolved{}, problem.New(problem.PortMissing, "Service %q has no TCP port %s", ref.Service, typed.Quote(ref.Port.String()))
	}
	destination, fault := follow(service, port.Port, services, cfg)
	if fault != nil {
		return Resolved{}, fault
	}
	if destination.overLoopback {
		return Resolved{gateway(cfg), destination, ref.Service.String()}, nil
	}

	b := newBackend(service, cfg)
	b.connection = connectionTo(service, port, cfg.InternalTLS && !ref.Plaintext)
	if b.tls && !services.TrustsBackends() {
		return Resolved{}, problem.New(problem.SecretMissing, "system-internal-tls needs ca.crt in Secret \"%s/%s\", or a trust bundle",
			cfg.SystemNamespace, networkconfig.ServingRoutingCertName)
	}
	b, isFirstPort := b.named(service, cfg.InternalTLS)
	resolved := Resolved{Backend: b, Destination: destination}
	if isFirstPort {
		resolved.formerName = ref.Service.String()
	}
	return resolved, nil
}

func newBackend(service *corev1.Service, cfg *config.Config) Backend {
	return Backend{
		Service: nameOf(service), externalName: externalNameOf(service), family: primaryFamily(service),
		adminPort: cfg.Ports.Admin, limits: proxy.BackendLimitsOf(cfg),
	}
}

func nameOf(service *corev1.Service) types.NamespacedName {
	return types.NamespacedName{Namespace: service.Namespace, Name: service.Name}
}

func externalNameOf(service *corev1.Service) string {
	if service.Spec.Type != corev1.ServiceTypeExternalName {
		return ""
	}
	return strings.ToLower(strings.TrimSpace(service.Spec.ExternalName))
}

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
