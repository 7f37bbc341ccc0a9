package merge

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kourier/kourier/internal/link"
	"github.com/kourier/kourier/internal/owner"
	"github.com/kourier/kourier/internal/policy"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/route"
	"github.com/kourier/kourier/pkg/envoy"
)

// A domain belongs whole to a Knative Ingress, to the Gateway API, or to the Kubernetes Ingresses of one namespace.
// Only * is shared: the Ingresses that may have it get what the Gateway API's routes leave.

// site is one member's, with the placement that stands for the public ports.
type site struct {
	*route.Site
	member *Member
}

func placementOf(domain string) route.Placement { return route.Placement{Domain: domain} }

// sitesIn returns those that some members have in a group, the oldest first. But those for any host come before all, since the others repeat them.
func sitesIn(key Group, members []*Member) []site {
	var hostless, named []site
	for _, member := range members {
		for i, each := range member.Sites {
			switch s := (site{&member.Sites[i], member}); {
			case GroupOf(envoy.SharedSpace, each.Domain) != key:
			case each.Domain == "*":
				hostless = append(hostless, s)
			default:
				named = append(named, s)
			}
		}
	}
	return slices.Concat(hostless, named)
}

// chooseNamespaces gives each domain to the namespace that is recorded for it, if that still asks. It comes before the routes are admitted.
func (g *merging) chooseNamespaces(sites []site, holders Holders) {
	for _, s := range sites {
		if s.Domain != "*" && holders.Knative(s.Domain).Name == "" && holders.Recorded(s.Domain) == s.member.Name.Namespace {
			g.namespaces[s.Domain] = s.member.Name.Namespace
		}
	}
}

// admitSite comes after the routes. A domain that is still free goes to the namespace of the oldest Ingress that asks.
func (g *merging) admitSite(s site, knative types.NamespacedName) {
	at, name := placementOf(s.Domain), s.member.Name
	switch holder := g.namespaces[s.Domain]; {
	case knative.Name != "":
		g.remark(name, at, problem.New(problem.DomainConflict, "host %q belongs to Knative's %s", s.Domain, owner.Describe(knative)))
	case s.Domain != "*" && holder == "" && g.domains.Has(s.Domain):
		g.remark(name, at, problem.New(problem.DomainConflict, "host %q belongs to a listener or a route of the shared Gateway", s.Domain))
	case s.Domain != "*" && holder != "" && holder != name.Namespace:
		g.remark(name, at, problem.New(problem.DomainConflict, "host %q belongs to the Ingresses of namespace %q, and only those can add paths to it", s.Domain, holder))
	default:
		if s.Domain != "*" {
			g.namespaces[s.Domain] = name.Namespace
		}
		g.sites[s.Domain] = append(g.sites[s.Domain], s)
		g.placeOrRefuse(&Member{Name: name, Created: s.member.Created, Routes: s.Routes, Size: s.Size}, at)
		g.placeStubs(name, nil, at, g.stubShare) // Even if it is refused, its host is not a wider one's to serve.
	}
}

// secretOf returns the oldest Ingress's certificate for a domain.
func (g *merging) secretOf(domain string) (secret types.NamespacedName) {
	for _, s := range g.sites[domain] {
		if secret = cmp.Or(secret, s.Secret); s.Secret.Name != "" && s.Secret != secret {
			g.remark(s.member.Name, placementOf(domain), problem.New(problem.TLSHostIgnored,
				"Secret %q is not used for host %q: a host has one certificate, and an older Ingress gives it Secret %q", s.Secret, domain, secret))
		}
	}
	return secret
}

// ingressRule returns the routes that Kubernetes' Ingresses have for exactly a domain. No request for a domain that they hold goes on to another's.
func (g *merging) ingressRule(domain string) *route.Rule {
	sites, rule := g.sites[domain], &route.Rule{}
	if sites == nil {
		return rule
	}
	routes := g.ordered(placementOf(domain))
	g.remarkOnRepeats(domain, routes)
	if domain != "*" && !slices.ContainsFunc(routes, func(r *route.Route) bool { return r.Match.TakesAll() }) {
		merging := &route.Merging{Owner: sites[0].member.Name, ToHTTPS: policy.Nowhere}
		routes = append(routes, &route.Route{Name: "no path", Match: route.Match{Prefix: "/"}, Action: route.NoIngressPath, Policy: policy.None, Merging: merging})
	}
	secured, closing := slices.ContainsFunc(sites, func(s site) bool { return s.Secured }), slices.IndexFunc(sites, func(s site) bool { return s.Closure != nil })
	for _, r := range link.RefuseLookalikes(routes, false) {
		onHost := *r
		onHost.Match.Public = true
		onHost.Match.UnservedHost = strings.HasPrefix(domain, "*")
		if domain != "*" && strings.HasPrefix(domain, "*") { // An Ingress's wildcard covers one label.
			onHost.Match.Labels = strings.Count(domain, ".") + 1
		}
		onHost.HTTPSOnly = !r.Match.Lookalikes && (r.ToHTTPS == policy.Everywhere || (secured && r.ToHTTPS == policy.WhereSecured))
		if closing >= 0 && !r.Challenge && r.Denial == nil && r.Policy != policy.None {
			closure := *sites[closing].Closure
			onHost.Policy = r.Policy.With(policy.Denial(closure))
			g.remark(r.Owner, placementOf(domain), problem.New(closure.Reason, "%s%s (on %s)", closure.Message, policy.RefusesAll, domain))
		}
		rule.Routes = append(rule.Routes, &onHost)
	}
	return rule
}

// remarkOnRepeats tells an Ingress that an older one has one of its paths, since its own annotations do not apply there.
func (g *merging) remarkOnRepeats(domain string, routes []*route.Route) {
	type path struct {
		prefix               string
		exact, wholeSegments bool
		rank                 route.Rank
	}
	first := map[path]types.NamespacedName{}
	for _, r := range slices.DeleteFunc(slices.Clone(routes), func(r *route.Route) bool { return r.Approximate }) {
		key := path{r.Match.Prefix, r.Match.Exact, r.Match.WholeSegments, r.Rank}
		if first[key] = cmp.Or(first[key], r.Owner); first[key] != r.Owner {
			g.remark(r.Owner, placementOf(domain), problem.New(problem.PathIgnored, "%s gets no requests for host %q: the older %s has the same path", r.Name, domain, owner.Describe(first[key])))
		}
	}
}
