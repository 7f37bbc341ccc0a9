package backend

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	"knative.dev/networking/pkg/apis/networking"

	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/proxy"
	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/pkg/config"
)

// SolverLabel is on the Service of cert-manager's solver of ACME challenges.
const SolverLabel = "acme.cert-manager.io/http01-solver"

// ServingGroup is the API group of a Knative Service.
const ServingGroup = "serving.knative.dev"

// StandsForKnative reports whether a Service is the one that Serving gives a Knative Service, or one of its tags, and which leads to the gateway.
func StandsForKnative(name types.NamespacedName, services Services) bool {
	service := services.Service(name)
	return service != nil && service.Labels[RouteLabel] != ""
}

// IsSolver reports whether a backend is cert-manager's solver, and no revision that only has its label.
func (r Resolved) IsSolver(services Services) bool {
	return r.Name != "" && r.Revision.Name == "" && services.Service(r.Service).Labels[SolverLabel] == "true"
}

// ResolvePlain is Resolve by the rules of the Gateway API and of Kubernetes' Ingresses, for a Service that need not be Knative's. The port must exist, and its
// appProtocol chooses HTTP/2, as grpc does. Only a revision speaks internal TLS. Nothing may lead back to the gateways, since a
// second hop, with a Host that the client or the route has chosen, would open every cluster-local host.
func ResolvePlain(name types.NamespacedName, port intstr.IntOrString, grpc bool, services Services, cfg *config.Config) (Resolved, *problem.Problem) {
	service := services.Service(name)
	if service == nil {
		return Resolved{}, problem.New(problem.ServiceMissing, "Service %s does not exist", typed.Quote(name.String()))
	}
	if service.Spec.Type == corev1.ServiceTypeExternalName {
		return Resolved{}, problem.New(problem.ForbiddenBackend, "Service %q is an ExternalName, and only a Knative Service's is followed", name)
	}
	ports := tcpPorts(service)
	i := slices.IndexFunc(ports, func(p corev1.ServicePort) bool {
		return p.Port == port.IntVal || (p.Name != "" && p.Name == port.StrVal)
	})
	if i < 0 {
		return Resolved{}, problem.New(problem.PortMissing, "Service %q has no TCP port %.70s", name, port.String())
	}
	number := ports[i].Port
	destination, fault := follow(service, number, services, cfg)
	switch {
	case fault != nil:
		return Resolved{}, fault
	case destination.OurGateways || (name.Namespace == cfg.GatewayNamespace && service.Spec.Selector[config.GatewayLabel] == config.GatewayApp):
		return Resolved{}, problem.New(problem.ForbiddenBackend, "Service %q leads back to the gateways", name)
	case destination.Revision.Name != "":
		return Resolve(Reference{Service: name, Port: intstr.FromInt32(number)}, services, cfg)
	}

	b := newBackend(service, cfg)
	b.connection = connection{port: number, portName: ports[i].Name, protocol: proxy.HTTP1}
	switch protocol := strings.ToLower(ptr.Deref(ports[i].AppProtocol, "")); {
	case protocol == "https" || protocol == "kubernetes.io/wss":
		return Resolved{}, problem.New(problem.UnsupportedProtocol, "port %d of Service %q has the appProtocol %s, and backends are spoken to without TLS", number, name, protocol)
	case grpc || protocol == networking.AppProtocolH2C || protocol == "grpc":
		b.protocol = proxy.HTTP2
	}
	b, _ = b.named(service, cfg.InternalTLS)
	return Resolved{Backend: b, Destination: destination}, nil
}
