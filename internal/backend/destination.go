package backend

import (
	"cmp"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/pkg/config"
)

// The labels that Serving gives the Services of a revision, and those of a Route.
const (
	ServiceLabel  = "serving.knative.dev/service"
	RevisionLabel = "serving.knative.dev/revision"
	RouteLabel    = "serving.knative.dev/route"
)

// IsServingLabel is true of all that this package reads of a Service's selector. Of its labels, it reads only those three and SolverLabel.
func IsServingLabel(name string) bool { return strings.HasPrefix(name, "serving.knative.dev/") }

const (
	activatorService = "activator-service"
	// localServicePort is where the Service config.LocalService has the gateways' plaintext port.
	localServicePort = 80
	// maxAliases ends a loop of ExternalNames.
	maxAliases = 8
)

// These match the names of revisions' Services. The first fits names outside the cluster too, such as vm-12345.internal.
var revisionName, privateRevisionName = regexp.MustCompile(`-(\d{5}|private)$`), regexp.MustCompile(`-\d{5}-private$`)

func mayBeRevision(name string, surelyInCluster bool) bool {
	return privateRevisionName.MatchString(name) || (surelyInCluster && revisionName.MatchString(name))
}

// Destination is where a backend's requests end up, as far as that decides which guards they must meet.
// It is empty for an ordinary Service, and for a name outside the cluster.
type Destination struct {
	// Revision is set if they reach a Knative revision, and KnativeService if one made that revision.
	Revision       types.NamespacedName
	KnativeService string
	// OurGateways means that they reach our own gateways again, on any port.
	OurGateways bool
	// RouteService means that they pass the Service of a Knative Route, which stands for a gateway of the Route's class.
	RouteService bool
	// Dangling means that they are for a Service of the same namespace that does not exist. It may have been a Knative one.
	Dangling bool

	// overLoopback means that they are for our cluster-local plaintext port, as a DomainMapping's are.
	overLoopback bool
}

// follow goes from a Service through the ExternalNames that name other Services, as the gateway's resolver would.
func follow(first *corev1.Service, port int32, services Services, cfg *config.Config) (Destination, *problem.Problem) {
	var d Destination
	forbid := func(what string) (Destination, *problem.Problem) {
		return d, problem.New(problem.ForbiddenBackend, "Service %q leads to %s", nameOf(first), what)
	}
	name, service, surelyInCluster := nameOf(first), first, true
	for range maxAliases {
		switch {
		case name.Namespace == cfg.GatewayNamespace && (name.Name == config.LocalService || name.Name == config.PublicService):
			d.OurGateways, d.overLoopback = true, name.Name == config.LocalService && port == localServicePort
			return d, nil
		case name.Name == activatorService && (service != nil || name.Namespace == cfg.SystemNamespace):
			return forbid("the activator, which takes a request to any revision without its guards")
		case service == nil && mayBeRevision(name.Name, surelyInCluster):
			// DNS may know a revision's Service before we do, or for longer. Other names may be a mesh's, for another cluster.
			return d, problem.New(problem.ServiceMissing, "Service %q is an alias for Service %q, which does not exist", nameOf(first), name)
		case service == nil:
			d.Dangling = name.Namespace == first.Namespace
			return d, nil
		}
		ofRoute, isAlias := service.Labels[RouteLabel] != "", service.Spec.Type == corev1.ServiceTypeExternalName
		if ofRoute {
			d.RouteService = true
		} else if !isAlias {
			d.Revision, d.KnativeService = revisionOf(service, services)
		}
		if name.Namespace != first.Namespace && (d.Revision.Name != "" || ofRoute) {
			return forbid("Service " + typed.Quote(name.String()) + ", which belongs to a Knative Service or Route of another namespace; to mean a name outside the cluster, end it with a dot")
		}
		if !isAlias {
			return d, checkSelector(service, d)
		}

		host := externalNameOf(service)
		if fault := checkExternalName(name, host, port, cfg); fault != nil {
			return d, fault
		}
		if isOwnMachine(host) { // Only standalone mode gets this far.
			d.overLoopback = port == int32(cfg.Ports.Local)
			d.OurGateways = d.overLoopback || port == int32(cfg.Ports.Public)
			return d, nil
		}
		if name, surelyInCluster = serviceNamed(host, cfg); name.Name == "" {
			return d, nil
		}
		service = nil
		if name.Namespace != cfg.GatewayNamespace || name.Name != config.LocalService { // Every DomainMapping leads there.
			service = services.Service(name)
		}
	}
	// A new Route's Service may be an alias for itself, until the Route has a gateway.
	return d, problem.New(problem.ServiceMissing, "Service %q leads to a loop of ExternalNames", nameOf(first))
}

// serviceNamed returns the Service that a gateway's resolver tries first for a host, if any. A pod's search domains complete
// app, app.ns, pod.app.ns and app.ns.svc. Without .svc the name may as well be outside the cluster, as example.org is.
func serviceNamed(host string, cfg *config.Config) (name types.NamespacedName, surelyInCluster bool) {
	relative, absolute := strings.CutSuffix(host, ".")
	relative, surelyInCluster = strings.CutSuffix(strings.TrimSuffix(relative, "."+cfg.ClusterDomain), ".svc")
	switch labels := strings.Split(relative, "."); {
	case (absolute && !surelyInCluster) || len(labels) > 3:
		return name, false
	case len(labels) == 1:
		return types.NamespacedName{Namespace: cfg.GatewayNamespace, Name: labels[0]}, false
	default:
		return types.NamespacedName{Namespace: labels[len(labels)-1], Name: labels[len(labels)-2]}, surelyInCluster
	}
}

// revisionOf recognizes the Services that Serving makes for a revision by their labels, and one that someone else
// has made by its selector. A revision's first Service has the revision's name.
func revisionOf(service *corev1.Service, services Services) (revision types.NamespacedName, knativeService string) {
	name := cmp.Or(service.Spec.Selector[RevisionLabel], service.Labels[RevisionLabel])
	knativeService = cmp.Or(service.Spec.Selector[ServiceLabel], service.Labels[ServiceLabel])
	if name == "" && knativeService == "" {
		return revision, ""
	}
	revision = types.NamespacedName{Namespace: service.Namespace, Name: cmp.Or(name, service.Name)}
	if knativeService == "" && revision.Name != service.Name {
		knativeService = cmp.Or(services.Service(revision), service).Labels[ServiceLabel]
	}
	return revision, knativeService
}

// checkSelector refuses a Service that selects Knative's pods in a way that does not say whose they are.
func checkSelector(service *corev1.Service, d Destination) *problem.Problem {
	if d.Revision.Name == "" && slices.ContainsFunc(slices.Collect(maps.Keys(service.Spec.Selector)), IsServingLabel) {
		return problem.New(problem.ForbiddenBackend, "Service %q selects Knative's pods, whose guards can be found only by the label %s or %s", nameOf(service), ServiceLabel, RevisionLabel)
	}
	return nil
}

// checkExternalName keeps a tenant from pointing the gateway at its own admin port, or at a cloud's metadata service.
func checkExternalName(service types.NamespacedName, host string, port int32, cfg *config.Config) *problem.Problem {
	address, err := netip.ParseAddr(host)
	switch {
	case (err != nil && !typed.IsDNSName(strings.TrimSuffix(host, "."))) || address.Zone() != "":
		return problem.New(problem.ForbiddenBackend, "Service %q has the externalName %s, which is not a DNS name", service, typed.Quote(host))
	case port == int32(cfg.Ports.Admin):
		// Any name might resolve to loopback.
		return problem.New(problem.ForbiddenBackend, "Service %q is an ExternalName on port %d, which is Envoy's admin port", service, port)
	case !cfg.Standalone && (isOwnMachine(host) || address.Unmap().IsLinkLocalUnicast()):
		return problem.New(problem.ForbiddenBackend, "Service %q has the externalName %q, a loopback or link-local address", service, host)
	}
	return nil
}

func isOwnMachine(host string) bool {
	host = strings.TrimSuffix(host, ".")
	if address, err := netip.ParseAddr(host); err == nil {
		return address.Unmap().IsLoopback() || address.Unmap().IsUnspecified()
	}
	last := host[strings.LastIndex(host, ".")+1:]
	// Some resolvers read 127.1 and 0x7f000001 as addresses.
	numeric := strings.Trim(last, "0123456789") == "" || strings.HasPrefix(last, "0x")
	return numeric || slices.Contains([]string{"localhost", "localdomain", "ip6-localhost", "ip6-loopback"}, last)
}
