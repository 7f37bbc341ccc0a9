package link

import (
	"cmp"
	"net/http"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kourier/kourier/internal/owner"
	"github.com/kourier/kourier/internal/policy"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/route"
	"github.com/kourier/kourier/pkg/config"
)

// Rules is Link for a route of the Gateway API or a Kubernetes Ingress, whose virtual hosts have one rule each. The
// object's own guard and those of all a rule's backends add up, and a Knative Service is replaced by its revisions.
func Rules(self *route.Object, finder Finder, cfg *config.Config) Result {
	l := newLinker(self, finder, cfg, route.MaxRoutes)
	for _, written := range self.VirtualHosts {
		rule := &route.Rule{}
		for _, each := range written.Routes() {
			for _, r := range l.linkAlone(*each) {
				rule.Routes = append(append(rule.Routes, r), preflightFor(r)...)
			}
		}
		l.VirtualHosts = append(l.VirtualHosts, &route.VirtualHost{Domains: written.Domains, Public: true, Rules: []*route.Rule{rule}})
	}
	l.reportGuards()
	return l.Result
}

// linkAlone returns what one match of a rule comes to.
func (l *linker) linkAlone(r route.Route) (routes []*route.Route) {
	r.Policy, r.Merging = l.own, new(*r.Merging)
	if splits := r.Forward().Splits; len(splits) == 1 && splits[0].Knative.Name != "" {
		routes = l.followSoleService(&r)
	} else {
		routes = []*route.Route{l.followShares(&r)}
	}
	isIngress := owner.KindOf(r.Owner) == owner.KubernetesIngress
	for _, linked := range routes {
		l.protectCredentials(linked)
		if linked.Denial != nil {
			linked.Policy = linked.Policy.With(policy.Denial(*linked.Denial))
		}
		if isIngress && failsWholly(linked) {
			linked.Action = route.Unavailable
		} else if !isIngress && (linked.Approximate || failsWholly(linked)) {
			linked.Action = route.InvalidRule
		}
	}
	// The Gateway API has such a match left out. An Ingress's keeps its requests from the wrong backend.
	return slices.DeleteFunc(routes, func(linked *route.Route) bool {
		return !isIngress && linked.Approximate && !linked.Policy.KeepsAnyoneOut()
	})
}

func failsWholly(r *route.Route) bool {
	splits := r.Forward().Splits
	return len(splits) > 0 && !slices.ContainsFunc(splits, func(s route.Split) bool { return !s.Invalid })
}

// followSoleService serves a Knative Service's routes, with their tags, and with its settings where the route has none, as a mapping does.
func (l *linker) followSoleService(outer *route.Route) (routes []*route.Route) {
	by := outer.Forward()
	target, inner := l.routesOf(outer, by.Splits[0].Knative)
	if target == nil {
		return []*route.Route{l.followShares(outer)}
	}
	outer.Policy = l.withFields(outer, l.inherit(inheritance{target: target}))
	for _, each := range inner {
		joined := *outer
		joined.Match.Headers = overlay(each.Match.Headers, outer.Match.Headers)
		if !agree(joined.Match.Headers, each.Match.Headers) {
			continue
		}
		if joined.Action = each.Action; len(each.Forward().Splits) > 0 {
			forward := by
			forward.Splits, forward.RewriteHost = sharesOf(each.Forward(), by.Splits[0]), "" // The Host means nothing to a revision.
			joined.Action = forward
			forward = l.finish(target, &joined, nil).Forward()
			forward.RewriteHost = by.RewriteHost
			joined.Action = forward
		}
		if routes = append(routes, &joined); len(joined.Match.Headers) == len(outer.Match.Headers) {
			break // It takes all the requests that are left.
		}
	}
	return routes
}

// agree reports whether the requests with some headers have those that a target's route asks for.
func agree(headers, asked map[string]string) bool {
	for name, value := range asked {
		if value != "" && headers[name] != value {
			return false
		}
	}
	return true
}

// followShares gives each Knative Service among several backends the splits of its usual route. The route's own settings apply to all.
func (l *linker) followShares(r *route.Route) *route.Route {
	r.Policy = l.withFields(r, r.Policy)
	forward := r.Forward()
	if len(forward.Splits) == 0 {
		return r
	}
	var splits []route.Split
	var foreign *route.Object
	knative, anyForeign := 0, false
	for _, share := range forward.Splits {
		if behind := cmp.Or(share.Knative, share.Revision); behind.Name != "" {
			knative, anyForeign = knative+1, anyForeign || behind.Namespace != l.self.Name.Namespace
		}
		target, inner := l.routesOf(r, share.Knative)
		if target == nil {
			share.Weight *= wholeShare
			share.Invalid = !share.IsUsable() && !forward.OnlyGRPC
			splits = append(splits, share)
			continue
		}
		its := l.policyOf(target)
		r.Policy = r.Policy.With(its.Guards()...)
		for _, split := range sharesOf(inner[len(inner)-1].Forward(), share) {
			split.Backend = split.Speaking(its.DisableHTTP2, false).Balancing(its.LeastRequest)
			splits = append(splits, split)
		}
		if target.Name.Namespace != l.self.Name.Namespace {
			foreign = target
		}
	}
	host := forward.RewriteHost
	forward.Splits, forward.RewriteHost = splits, "" // No backend is a gateway, so the Host leads nowhere else.
	r.Action = forward
	forward = l.finish(l.self, r, nil).Forward()
	forward.RewriteHost = host
	r.Action = forward
	if l.cfg.Authorization.Enabled() && l.cfg.Authorization.GRPC && knative > 1 && anyForeign {
		r.Policy = r.Policy.With(policy.Denial(*problem.New(problem.ForbiddenBackend,
			"%s: the authorizer is told the labels of one Knative Service, so a rule with another namespace's can have no second", r.Name)))
	}
	if foreign != nil { // The authorizer is asked once, and the route's author chooses every label in the route's own namespace.
		r.Policy = r.Policy.Labelled(l.labelsFor(foreign))
	}
	return r
}

// wholeShare is the sum of a Knative Service's splits, so the weight of every other backend is multiplied by it.
const wholeShare = 100

// sharesOf returns the splits of a Knative Service's route, as parts of one share of a rule.
func sharesOf(inner route.Forward, share route.Split) (splits []route.Split) {
	if len(inner.Splits) == 0 {
		inner.Splits = []route.Split{{}}
	}
	for _, split := range inner.Splits {
		if len(inner.Splits) == 1 {
			split.Weight = wholeShare
		}
		split.Weight *= share.Weight
		split.Headers, split.RequestEdits, split.ResponseEdits = overlay(split.Headers, inner.Headers), share.RequestEdits, share.ResponseEdits
		splits = append(splits, split)
	}
	return splits
}

// routesOf returns a Knative Service's Ingress, and its routes for the path /. The last takes all requests. The Ingress is nil
// if the name is empty, or after a problem. Otherwise it is noted as a target of the route, so that its Ready waits for that.
func (l *linker) routesOf(r *route.Route, service types.NamespacedName) (target *route.Object, routes []*route.Route) {
	if service.Name == "" {
		return nil, nil
	}
	host := service.Name + "." + service.Namespace + ".svc." + l.cfg.ClusterDomain
	if target = l.serving(host); target == nil || target.ByHost[host] == nil {
		l.Problems.Addf(problem.TargetMissing, "%s: the Knative Service %q does not exist, or is not served yet", r.Name, service)
		return nil, nil
	}
	routes = slices.DeleteFunc(target.ByHost[host].Routes(), func(inner *route.Route) bool { return inner.Match.Prefix != "/" })
	routes = routes[:slices.IndexFunc(routes, func(inner *route.Route) bool { return inner.Match.TakesAll() })+1]
	if len(routes) == 0 || slices.ContainsFunc(routes, takesAnotherHop) {
		l.Problems.Addf(problem.ForbiddenBackend, "%s: Ingress %s is not like a Knative Service's, which leads straight to pods from the path /", r.Name, target.Name)
		return nil, nil
	}
	listed := l.targetOf(target)
	if listed.Broken = slices.ContainsFunc(routes, (*route.Route).IsBroken); listed.Broken {
		l.Problems.Addf(problem.TargetMissing, "%s leads to Ingress %s, which is not served whole: its status says why", r.Name, target.Name)
	}
	r.Targets = append(slices.Clip(r.Targets), listed)
	return target, routes
}

// takesAnotherHop is so of what may be a gateway. That would go by the Host, which the route's author or the client has chosen.
func takesAnotherHop(r *route.Route) bool {
	forward := r.Forward()
	return forward.RewriteHost != "" || slices.ContainsFunc(forward.Splits, func(s route.Split) bool { return s.OurGateways || !s.HasEndpoints() })
}

func (l *linker) withFields(r *route.Route, p *policy.Policy) *policy.Policy {
	p, overruled := p.WithFields(r.Fields)
	for _, notice := range overruled {
		l.Problems.Addf(notice.Reason, "%s: %s", r.Name, notice.Message)
	}
	return p
}

func (l *linker) protectCredentials(r *route.Route) {
	splits := r.Forward().Splits // finish has copied them.
	for i := range splits {
		splits[i].RequestEdits = splits[i].RequestEdits.Without(func(name string) bool { return l.refusesCredential(r, name, r.Policy.Guards()) })
	}
}

// preflightFor is for a route with CORS that asks for a method. A browser's preflight has the method OPTIONS, and would miss it.
func preflightFor(r *route.Route) []*route.Route {
	method := r.Match.Headers[":method"]
	if !r.Policy.HasCORS || method == "" || method == http.MethodOptions {
		return nil
	}
	preflight := *r
	preflight.Action = route.NoPath // The gateway answers in its place.
	preflight.Match.Headers = map[string]string{":method": http.MethodOptions, "origin": "", "access-control-request-method": method}
	return []*route.Route{&preflight}
}
