package generator

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"knative.dev/networking/pkg/apis/networking"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"
	"knative.dev/networking/pkg/certificates"
	networkconfig "knative.dev/networking/pkg/config"

	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/pkg/envoy"
)

// Backend is one port of a Service, spoken to in one way.
type Backend struct {
	// Name is the cluster's. Equal names mean equal clusters, whichever Ingress they came from.
	Name    string
	Service types.NamespacedName
	// Awaited means that the Ingress cannot turn Ready before the backend has an endpoint.
	Awaited bool

	connection
	// externalName is set if the backend is found by DNS, and isGateway if that name is our own gateway's.
	externalName string
	isGateway    bool
	// family is the Service's primary IP family.
	family corev1.IPFamily
	// adminPort is Envoy's own, which no endpoint on loopback may lead to.
	adminPort uint16
}

// connection is how a Service is spoken to. It has one cluster for each way that some Ingress uses.
type connection struct {
	port     int32
	portName string
	protocol httpVersion
	tls      bool
}

type httpVersion string

const (
	http1          httpVersion = "http1"
	http2          httpVersion = "http2"
	clientProtocol httpVersion = "auto"
)

// Cluster returns the backend's cluster.
func (b Backend) Cluster() *clusterv3.Cluster {
	var opts []envoy.ClusterOption
	if b.externalName != "" {
		opts = append(opts, envoy.WithDNS(b.externalName, uint16(b.port)))
	}
	switch b.protocol {
	case http2:
		opts = append(opts, envoy.WithHTTP2())
	case clientProtocol:
		opts = append(opts, envoy.WithClientProtocol())
	case http1:
	}
	if b.tls {
		opts = append(opts, envoy.WithUpstreamTLS(envoy.Peer{
			Trust:     backendTrustSecret,
			Names:     []string{certificates.DataPlaneRoutingSAN, certificates.DataPlaneUserSAN(b.Service.Namespace)},
			TLS13Only: true,
			HTTP2:     b.protocol == http2,
		}))
	}
	return envoy.NewCluster(b.Name, opts...)
}

func (t *translation) backend(split envoy.Split) Backend {
	if i, ok := t.backendIndex[split.Cluster]; ok {
		return t.Backends[i]
	}
	return Backend{}
}

// cluster adds a split's backend to the result, and returns the name of its cluster.
// For an unusable backend, it reports why and names a cluster that answers 503.
func (t *translation) cluster(p *path, ref v1alpha1.IngressBackend) string {
	backend, problem := t.resolve(p, ref)
	if problem != nil {
		// cert-manager deletes an ACME solver's Service before Serving removes the challenge's path.
		// The Ingress must stay Ready in between.
		if !p.challenge || problem.Reason.Severity() != Missing {
			t.add(*problem)
		}
		return unavailableCluster
	}
	if _, known := t.backendIndex[backend.Name]; !known {
		t.backendIndex[backend.Name] = len(t.Backends)
		t.Backends = append(t.Backends, backend)
	}
	return backend.Name
}

// resolve finds the Service and the port that a split names, and decides how to speak to them.
func (t *translation) resolve(p *path, ref v1alpha1.IngressBackend) (Backend, *Problem) {
	name := types.NamespacedName{Namespace: cmp.Or(ref.ServiceNamespace, t.name.Namespace), Name: ref.ServiceName}
	service := t.objects.Service(name)
	if service == nil {
		return Backend{}, problemf(ServiceMissing, "Service %s does not exist", typed.Quote(name.String()))
	}
	port, found := findPort(service, ref.ServicePort)
	if !found {
		return Backend{}, problemf(PortMissing, "Service %q has no TCP port %s", name, typed.Quote(ref.ServicePort.String()))
	}

	backend := Backend{Service: name, adminPort: t.cfg.Ports.Admin}
	if len(service.Spec.IPFamilies) > 0 {
		backend.family = service.Spec.IPFamilies[0]
	}
	if service.Spec.Type == corev1.ServiceTypeExternalName {
		backend.externalName = strings.ToLower(strings.TrimSpace(service.Spec.ExternalName))
		if problem := t.checkExternalName(name, backend.externalName, port.Port); problem != nil {
			return Backend{}, problem
		}
		backend.isGateway = t.isGateway(backend.externalName, port.Port)
	}

	// Neither the gateway's own port behind a rewriteHost nor an ACME solver speaks internal TLS.
	backend.connection = backend.connectionTo(service, port, t.cfg.InternalTLS && p.rewriteHost == "" && !p.challenge)
	if backend.tls && !t.objects.TrustsBackends() {
		return Backend{}, problemf(SecretMissing, "system-internal-tls needs ca.crt in Secret \"%s/%s\", or a trust bundle",
			t.cfg.SystemNamespace, networkconfig.ServingRoutingCertName)
	}
	switch {
	case t.publicPolicies.disableHTTP2:
		backend.protocol = http1
	case t.publicPolicies.grpcWeb && backend.isGateway:
		backend.protocol = http2 // The call has become gRPC, whose trailers HTTP/1.1 would lose.
	}
	backend.Name = backend.clusterName(service, t.cfg.InternalTLS)
	return backend, nil
}

// clusterName is namespace/service for the usual way to reach a Service's first port, and longer for any other.
// Upstream Kourier uses the short name. After a swap its listeners drain with their old routes, which need that cluster.
func (b Backend) clusterName(service *corev1.Service, internalTLS bool) string {
	if ports := tcpPorts(service); len(ports) > 0 {
		first := ports[max(0, slices.IndexFunc(ports, func(p corev1.ServicePort) bool { return p.Name != networking.ServicePortNameHTTPS }))]
		if b.connection == b.connectionTo(service, first, internalTLS && b.externalName == "") {
			return b.Service.String()
		}
	}
	name := fmt.Sprintf("%s/%d/%s", b.Service, b.port, b.protocol)
	if b.tls {
		name += "/tls"
	}
	return name
}

// connectionTo chooses the port and the HTTP version. With tls, a revision's https port replaces its plaintext one.
func (b Backend) connectionTo(service *corev1.Service, port corev1.ServicePort, tls bool) connection {
	// A revision's https port says nothing of the HTTP version: its plaintext sibling does.
	plain, secure := port, port
	for _, sibling := range tcpPorts(service) {
		switch {
		case port.Name == networking.ServicePortNameHTTPS && isRevisionPort(sibling):
			plain = sibling
		case tls && isRevisionPort(port) && sibling.Name == networking.ServicePortNameHTTPS:
			secure = sibling
		}
	}
	c := connection{port: secure.Port, portName: secure.Name, protocol: http1, tls: tls}
	switch {
	case b.isGateway:
		c.protocol = clientProtocol
	case speaksHTTP2(plain) || speaksHTTP2(port):
		c.protocol = http2
	}
	return c
}
