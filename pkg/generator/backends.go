package generator

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"knative.dev/networking/pkg/apis/networking"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"
	"knative.dev/networking/pkg/certificates"
	networkconfig "knative.dev/networking/pkg/config"

	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/envoy"
)

// Backend is one port of a Service, spoken to in one way.
type Backend struct {
	// Name is the cluster's. Equal names mean equal clusters, whichever Ingress they came from.
	Name    string
	Service types.NamespacedName
	// Awaited means that the Ingress cannot turn Ready before the backend has an endpoint.
	Awaited bool
	// Unrouted means that only routes that a gateway already has can name it. It must not replace a backend with its name.
	Unrouted bool

	// hadShortName means that another controller's routes call this cluster namespace/service; see name.
	hadShortName bool

	connection
	// externalName is set if the backend is found by DNS, and loopback if it is the gateway itself.
	externalName string
	loopback     netip.AddrPort
	// family is the Service's primary IP family.
	family corev1.IPFamily
	// adminPort is Envoy's own, which no endpoint on loopback may lead to.
	adminPort uint16
	limits    backendLimits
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
	switch {
	case b.externalName != "":
		opts = append(opts, envoy.WithDNS(b.externalName, uint16(b.port)))
	case b.IsGateway():
		opts = append(opts, envoy.WithAddress(b.loopback))
	case b.EndpointsName() != b.Name:
		opts = append(opts, envoy.WithEndpointsName(b.EndpointsName()))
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
			Trust:     BackendTrustSecret,
			Names:     []string{certificates.DataPlaneRoutingSAN, certificates.DataPlaneUserSAN(b.Service.Namespace)},
			TLS13Only: true,
			HTTP2:     b.protocol == http2,
		}))
	}
	return envoy.NewCluster(b.Name, append(opts, b.limits.options()...)...)
}

// listBackends puts each backend that some path uses in the result, once.
func (t *translation) listBackends(groups []*hostGroup) {
	listed := sets.New("")
	list := func(b Backend) {
		if !listed.Has(b.Name) {
			listed.Insert(b.Name)
			t.Backends = append(t.Backends, b)
		}
	}
	for _, group := range groups {
		for _, p := range group.paths {
			for _, s := range p.splits {
				list(s.backend)
				if s.backend.hadShortName {
					unrouted := s.backend
					unrouted.Name, unrouted.Unrouted = unrouted.Service.String(), true
					list(unrouted)
				}
			}
		}
	}
}

// backend returns a split's backend. If that is unusable, it reports why and returns one with no name.
func (t *translation) backend(p *path, ref v1alpha1.IngressBackend) Backend {
	backend, problem := t.resolve(p, ref)
	// cert-manager deletes an ACME solver's Service before Serving removes the challenge's path.
	// The Ingress must stay Ready in between.
	if problem != nil && (!p.challenge || problem.Reason.Severity() != Missing) {
		t.add(*problem)
	}
	return backend
}

func (t *translation) serviceOf(ref v1alpha1.IngressBackend) types.NamespacedName {
	return types.NamespacedName{Namespace: cmp.Or(ref.ServiceNamespace, t.name.Namespace), Name: ref.ServiceName}
}

// resolve finds the Service and the port that a split names, and decides how to speak to them.
func (t *translation) resolve(p *path, ref v1alpha1.IngressBackend) (Backend, *Problem) {
	name := t.serviceOf(ref)
	service := t.objects.Service(name)
	if service == nil {
		return Backend{}, problemf(ServiceMissing, "Service %s does not exist", typed.Quote(name.String()))
	}
	port, found := findPort(service, ref.ServicePort)
	if !found {
		return Backend{}, problemf(PortMissing, "Service %q has no TCP port %s", name, typed.Quote(ref.ServicePort.String()))
	}

	backend := Backend{Service: name, family: primaryFamily(service), adminPort: t.cfg.Ports.Admin, limits: backendLimitsOf(t.cfg.Limits)}
	if service.Spec.Type == corev1.ServiceTypeExternalName {
		backend.externalName = strings.ToLower(strings.TrimSpace(service.Spec.ExternalName))
		if problem := t.checkExternalName(name, backend.externalName, port.Port); problem != nil {
			return Backend{}, problem
		}
	}
	if t.leadsBack(backend, port.Port) {
		return t.secondHop(name, port.Port, p.policies.public), nil
	}
	if p.rewriteHost != "" && strings.HasPrefix(backend.externalName, config.LocalService+".") {
		t.report(TargetIgnored, "%s leads to another installation's cluster-local port, so the rules of its public hosts do not guard this host", typed.Quote(p.rewriteHost))
	}

	// What stands behind a rewriteHost is no revision, and speaks no internal TLS. Nor does an ACME solver.
	backend.connection = connectionTo(service, port, t.cfg.InternalTLS && p.rewriteHost == "" && !p.challenge)
	if backend.tls && !t.objects.TrustsBackends() {
		return Backend{}, problemf(SecretMissing, "system-internal-tls needs ca.crt in Secret \"%s/%s\", or a trust bundle",
			t.cfg.SystemNamespace, networkconfig.ServingRoutingCertName)
	}
	if p.policies.public.disableHTTP2 {
		backend.protocol = http1
	}
	backend.name(service, t.cfg.InternalTLS)
	return backend, nil
}

// name calls the cluster namespace/service if this is the usual way to reach a Service's only port, apart from https,
// and by a longer name otherwise. Among several ports the short name would pass from one to another as they are edited,
// and a gateway gets the changed cluster before the routes that no longer use it.
//
// Upstream Kourier and our first release give the short name to the first of several too. After a swap their listeners
// drain with their old routes, so that cluster is still served.
func (b *Backend) name(service *corev1.Service, internalTLS bool) {
	b.Name = fmt.Sprintf("%s/%d/%s", b.Service, b.port, b.protocol)
	if b.tls {
		b.Name += "/tls"
	}
	ports := tcpPorts(service)
	if len(ports) > 1 {
		ports = slices.DeleteFunc(slices.Clone(ports), func(p corev1.ServicePort) bool { return p.Name == networking.ServicePortNameHTTPS })
	}
	switch {
	case len(ports) == 0 || b.connection != connectionTo(service, ports[0], internalTLS && b.externalName == ""):
	case len(ports) == 1:
		b.Name = b.Service.String()
	default:
		b.hadShortName = true
	}
}

// revisionTLSPort is where the activator and the queue-proxy speak TLS.
const revisionTLSPort = 8112

// connectionTo chooses the port and the HTTP version. Of a revision's two ports, tls decides, whichever the Ingress
// names: Serving edits it some time before or after we see system-internal-tls change.
func connectionTo(service *corev1.Service, port corev1.ServicePort, tls bool) connection {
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
	chosen := secure
	if !tls && port.TargetPort.IntVal == revisionTLSPort {
		chosen = plain
	}
	c := connection{port: chosen.Port, portName: chosen.Name, protocol: http1, tls: tls}
	if speaksHTTP2(plain) || speaksHTTP2(port) {
		c.protocol = http2
	}
	return c
}
