// Package generator translates Knative Ingresses into Envoy's resources. Its functions are pure:
// they use no client, clock, environment or log, and never change their arguments.
//
// Translate has three steps. Package knative reads the Ingress into the route model. Package link resolves what leads to other
// Ingresses, and gives each route its policy. And this package renders the model through envoy.NewVirtualHost's options
// (render.go), and lists the probes that will prove it (probes.go).
//
// A route of the Gateway API shares its virtual hosts with others, so it is linked alone and rendered with them (routes.go).
// So is an Ingress of Kubernetes' own (kubeingress.go).
package generator

import (
	"slices"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"k8s.io/apimachinery/pkg/types"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/internal/backend"
	"github.com/kourier/kourier/internal/knative"
	"github.com/kourier/kourier/internal/link"
	"github.com/kourier/kourier/internal/probe"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/route"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/envoy"
)

// Objects gives a translation what its Ingress refers to.
type Objects interface {
	knative.Objects
	// IngressServing returns the Ingress whose routes have exactly this domain, which may be a wildcard, or else nil.
	IngressServing(domain string) *v1alpha1.Ingress
	// IngressesOfOtherClasses returns those that claim exactly this host.
	IngressesOfOtherClasses(host string) []*v1alpha1.Ingress
	// RoutesTo returns the Ingresses, of any class, that have a Service among their knative.Revisions.
	RoutesTo(service types.NamespacedName) []*v1alpha1.Ingress
}

// Result is all that can be served of an Ingress, and why the rest cannot.
type Result struct {
	Hosts []route.Host
	// Merged marks a result of Merged, whose virtual hosts are in the tables of Space.
	Merged bool
	Space  envoy.Space
	// Model is what VirtualHosts were rendered from. Each has domains of one table only; see envoy.TableFor.
	Model        []*route.VirtualHost
	VirtualHosts []*routev3.VirtualHost
	Backends     []backend.Backend
	// Former are not routed to. They keep upstream's routes working on a gateway that still has them.
	Former  []backend.Former
	Targets []Target
	// GuardsInUse are the Ingresses, this one among them, whose own guards are in force on its hosts. HasGuard means that it has one.
	GuardsInUse []types.NamespacedName
	HasGuard    bool
	// Issuers are those whose tokens its hosts accept.
	Issuers []string
	// Memory estimates the bytes that all of it costs a gateway.
	Memory int64
	// Hash is what Probes are answered with once a gateway has these routes.
	Hash     string
	Probes   []probe.Request
	Problems []problem.Problem
}

// Translate turns one Ingress into resources that Envoy accepts, whatever the Ingress holds.
func Translate(ing *v1alpha1.Ingress, objects Objects, cfg *config.Config) Result {
	result := withinLimits(ing, objects, cfg)
	result.Memory += otherMemory(ing, result, cfg)
	return result
}

func withinLimits(ing *v1alpha1.Ingress, objects Objects, cfg *config.Config) Result {
	object, readProblems := knative.Read(ing, objects, cfg)
	others := finderOf(objects, cfg)
	try := func(inheritable int) (result Result, inherited int, excess *problem.Problem) {
		linked, problems := link.Link(object, others, cfg, inheritable), slices.Clone(readProblems)
		problems.Add(linked.Problems...)
		result, excess = render(object, linked.VirtualHosts, problems, cfg)
		result.GuardsInUse, result.HasGuard, result.Issuers = linked.GuardsInUse, linked.HasGuard, linked.Issuers
		return result, linked.Inherited, excess
	}
	result, inherited, excess := try(route.MaxRoutes)
	// A large target must not take a host down. If the Ingress fits with nothing inherited, it inherits what fits.
	if excess != nil && inherited > 0 {
		result, _, excess = try(0)
		for inherited /= 3; excess == nil && inherited > 0; inherited /= 3 {
			if more, _, over := try(inherited); over == nil {
				return more
			}
		}
	}
	if excess != nil {
		readProblems.Add(*excess)
		return unavailable(object, "over a limit", readProblems, cfg)
	}
	return result
}

// Unavailable is what to serve of an Ingress that cannot be translated: 503 on the hosts that it holds. Its earlier routes
// might lack a guard that it has now, and with no routes its requests would fall to another's wildcard.
func Unavailable(ing *v1alpha1.Ingress, objects Objects, cfg *config.Config) Result {
	return unavailable(knative.ReadHosts(ing, objects, cfg), "not translated", nil, cfg)
}

func unavailable(object *route.Object, why string, problems problem.List, cfg *config.Config) Result {
	var hosts []*route.VirtualHost
	for _, host := range object.VirtualHosts {
		hosts = append(hosts, host.Refusing(why))
	}
	result, _ := render(object, hosts, problems, cfg) // One route for each host is within the limits.
	return result
}

// finderOf reads each Ingress once.
func finderOf(objects Objects, cfg *config.Config) link.Finder {
	known := map[*v1alpha1.Ingress]*route.Object{}
	read := func(ingresses ...*v1alpha1.Ingress) (all []*route.Object) {
		for _, ing := range ingresses {
			if known[ing] == nil && ing != nil {
				known[ing] = knative.ReadTarget(ing, objects, cfg)
			}
			all = append(all, known[ing])
		}
		return all
	}
	return link.Finder{
		Serving:        func(domain string) *route.Object { return read(objects.IngressServing(domain))[0] },
		OfOtherClasses: func(host string) []*route.Object { return read(objects.IngressesOfOtherClasses(host)...) },
		RoutesTo:       func(service types.NamespacedName) []*route.Object { return read(objects.RoutesTo(service)...) },
	}
}
