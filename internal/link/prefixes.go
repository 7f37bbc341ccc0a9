package link

import (
	"cmp"
	"slices"
	"strings"

	"github.com/kourier/kourier/internal/policy"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/route"
	"github.com/kourier/kourier/internal/wire"
)

// usualRoute is the route of a rule that takes all the requests that are left.
type usualRoute struct {
	// last is the last of the routes that it has become, and start the place of the first among the rule's.
	last   *route.Route
	mapped bool
	start  int
}

// withPrefixes adds to a rule's routes those of the annotation paths. A target's own prefixes are not followed.
func (l *linker) withPrefixes(routes []*route.Route, rule *route.Rule, usual *usualRoute, hosts int) []*route.Route {
	host, place, known := l.own, 0, usual != nil || !rule.Incomplete
	if usual != nil && usual.mapped {
		host, known = usual.last.Policy, !l.unsure && (usual.last.Target != nil || !usual.last.IsBroken())
		if ownsPaths(usual.last.Target, host) {
			place = usual.start // A target's prefixes get only the requests that the mapping has left to it.
		}
	}
	if len(host.Prefixes) == 0 || !slices.ContainsFunc(routes, func(r *route.Route) bool { return !r.Challenge }) {
		return routes
	}
	if !known {
		host = host.With(policy.Denial(*problem.New(problem.PathTargetMissing, "they need the guards of the host's usual target, which is missing or broken; an ExternalName outside the cluster may need a final dot")))
	}
	l.allowance += inheritedPerOwnRoute * hosts * len(host.Prefixes)
	var added []*route.Route
	for _, prefix := range host.Prefixes {
		match := route.Match{Local: rule.Local, Prefix: cmp.Or(prefix.Path, "/"), WholeSegments: prefix.Path != ""}
		whole := &route.Route{Name: "paths " + prefix.String(), Match: match, Action: route.Unavailable, Policy: host, UnderPrefix: true}
		added = append(added, l.followPrefix(whole, prefix, hosts)...)
	}
	return slices.Insert(routes, place, added...)
}

// ownsPaths reports whether the annotation paths that is in force is a target's.
func ownsPaths(target *route.Target, p *policy.Policy) bool {
	return target != nil && len(p.Prefixes) > 0 && p.Prefixes[0].NamedBy == target.Name
}

// followPrefix gives a prefix its target's routes. Failing that, the whole of it answers 503, and nothing else suffers.
func (l *linker) followPrefix(whole *route.Route, prefix policy.Prefix, hosts int) []*route.Route {
	name := l.hostOf(prefix)
	switch target := l.serving(name); { // A wildcard is no Knative Service.
	case target == nil || target.ByHost[name] == nil:
		l.Problems.Addf(problem.PathTargetMissing, "%s answers 503: the Knative Service %q does not exist, or is not served yet", whole.Name, prefix.Service)
	case !l.makeRoom(target.ByHost[name], hosts):
		l.Problems.Addf(problem.TargetIgnored, "%s answers 503: the Ingress has inherited too many routes", whole.Name)
	default:
		toSameService := func(other policy.Prefix) bool { return other != prefix && other.Service == prefix.Service }
		inherited := l.inherit(inheritance{target, whole.Policy, target.ByHost[name].Public})
		return l.join(delegation{whole, target, target.ByHost[name], inherited, &prefixed{prefix, whole.Match, slices.ContainsFunc(whole.Policy.Prefixes, toSameService)}})
	}
	return []*route.Route{whole}
}

// hostOf returns the cluster-local host of a prefix's target, which no other namespace may hold.
func (l *linker) hostOf(prefix policy.Prefix) string {
	return prefix.Service + "." + prefix.NamedBy.Namespace + ".svc." + l.cfg.ClusterDomain
}

// prefixed is the delegator of a prefix, which keeps the request's host, and may strip its path.
type prefixed struct {
	policy.Prefix
	whole route.Match
	// sharesService means that another prefix of the host leads to the same Service.
	sharesService bool
}

func (p *prefixed) matches(inner route.Match) []route.Match {
	whole := p.whole
	whole.Headers = inner.Headers
	from := func(prefix string) route.Match {
		return route.Match{Local: whole.Local, Prefix: prefix, Headers: inner.Headers}
	}
	switch {
	case p.Strip && p.Path != "" && inner.Prefix == "/":
		// Envoy replaces just what a route has matched, so one route for both would turn /api/x into //x.
		return []route.Match{from(p.Path + "/"), whole}
	case p.Strip:
		return []route.Match{from(p.Path + inner.Prefix)}
	case strings.HasPrefix(inner.Prefix, p.Path+"/"):
		return []route.Match{from(inner.Prefix)}
	case strings.HasPrefix(p.Path, inner.Prefix):
		return []route.Match{whole}
	default:
		return nil
	}
}

func (p *prefixed) forward(joined *route.Route, inner route.Match) route.Forward {
	forward := joined.Forward()
	if p.Strip && p.Path != "" {
		forward.RewritePrefix, forward.Headers = inner.Prefix, overlay(forward.Headers, map[string]string{wire.ForwardedPrefixHeader: p.Path})
	}
	return forward
}
