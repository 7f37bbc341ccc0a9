package link

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kourier/kourier/internal/backend"
	"github.com/kourier/kourier/internal/policy"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/route"
	"github.com/kourier/kourier/internal/typed"
)

// These bound the search for guards behind one object's routes. A route that needs more refuses its requests.
const maxSteps, maxGuards = 10 * route.MaxRoutes, 200

// checkpoint is an object whose guard a request must meet on its way from a route to a revision.
type checkpoint struct {
	// object is nil if it cannot be found, and missing then says what was looked for.
	object  *route.Object
	missing string
	// routesAgain means that the request goes on by the object's routes, so that the checkpoints behind those count too.
	routesAgain bool
	// ownHop means that it crosses our gateways again to do so.
	ownHop bool
}

// addGuards gives a route of some object the guards of all that lies behind its backends. On a second hop a
// request comes from the gateway and names a cluster-local host, and a revision checks nothing, so this is the only place to stop it.
func (l *linker) addGuards(from *route.Object, r *route.Route) {
	l.closeEmptyHops(r)
	before, checkpoints := r.Policy, l.checkpointsAfter(from, r)
	for i, c := range checkpoints {
		// The authorizer is asked once, in the place of the first object behind the route, unless the request has a hop of its own for that.
		key := guarding{base: r.Policy, checkpoint: c, relabelled: i == 0 && !from.IsRoute && !c.ownHop && c.object != nil}
		if l.guarded[key] == nil {
			l.guarded[key] = r.Policy.With(l.guardsFrom(c)...)
			if key.relabelled {
				l.guarded[key] = l.guarded[key].Labelled(l.labelsFor(c.object))
			}
		}
		r.Policy = l.guarded[key]
	}
	// A challenge is exempt from all guards, so it must not lead to what another's guard protects.
	if r.Challenge && len(checkpoints) > 0 {
		r.Challenge = !slices.ContainsFunc(r.Policy.Guards(), func(g policy.Guard) bool {
			return g.Ingress != l.self.Name && (g.Restricts() || (l.cfg.Authorization.Enabled() && g.NeedsAuthorizer()))
		})
	}
	added := r.Policy.Guards()[len(before.Guards()):]
	if len(added) == 0 {
		return
	}
	forward := r.Forward()
	forward.Headers, forward.Splits = l.withoutCredentials(r, forward.Headers, added), slices.Clone(forward.Splits)
	for i := range forward.Splits {
		forward.Splits[i].Headers = l.withoutCredentials(r, forward.Splits[i].Headers, added)
	}
	r.Action = forward
}

// guarding names a policy with the guards from one checkpoint added.
type guarding struct {
	base       *policy.Policy
	checkpoint checkpoint
	// relabelled means that an authorizer is told the checkpoint's labels.
	relabelled bool
}

// guardsFrom returns the guards of a checkpoint, and of every checkpoint that a request may come to after it.
func (l *linker) guardsFrom(first checkpoint) (guards []policy.Guard) {
	seen := map[checkpoint]bool{first: true}
	for queue := []checkpoint{first}; len(queue) > 0; queue = queue[1:] {
		c := queue[0]
		if l.steps > maxSteps || len(guards) == maxGuards {
			return []policy.Guard{policy.Denial(*problem.New(problem.LimitExceeded, "the Ingresses that rewriteHost leads to are too many, or too large"))}
		}
		if c.object == nil {
			guards = append(guards, policy.Denial(*problem.New(problem.TargetMissing, "%s", c.missing)))
			continue
		}
		guard := l.policyOf(c.object).Guards()[0]
		guard.AsksOnItsOwnHop = first.ownHop && c.ownHop
		guards = append(guards, guard)
		if !c.routesAgain {
			continue
		}
		for _, next := range l.checkpointsWithin(c.object) {
			if l.steps++; !seen[next] {
				seen[next], queue = true, append(queue, next)
			}
		}
	}
	return guards
}

// checkpointsAfter returns the objects that a route's backends lead to directly.
func (l *linker) checkpointsAfter(from *route.Object, r *route.Route) (checkpoints []checkpoint) {
	forward := r.Forward()
	host := typed.Host(forward.RewriteHost)
	for _, split := range forward.Splits {
		l.unsure = l.unsure || split.Dangling
		switch {
		case !split.IsUsable() && host == "":
		case split.Revision.Name != "" || isCopy(from, r):
			checkpoints = append(checkpoints, l.ownersOf(from, r, split)...)
		case split.OurGateways && host == "": // The request comes back with the host that it has.
			checkpoints = append(checkpoints, checkpoint{object: from, routesAgain: true, ownHop: true}, checkpoint{object: l.self, routesAgain: true, ownHop: true})
		case split.OurGateways:
			target, _ := l.answering(host)
			if split.RouteService && l.serving(host) == nil { // A wildcard has taken the place of a Route.
				target = nil
			}
			checkpoints = append(checkpoints, checkpoint{target, missingTarget(host), true, true})
		case host != "":
			// Any backend may be some gateway, so the host counts if an Ingress has it. A Route's Service certainly is one.
			// One that is unusable may have been one too, and its loss must not open the route's other splits.
			beyond := checkpoint{routesAgain: true}
			if split.RouteService || (!split.IsUsable() && strings.Contains(host+".", ".svc.")) {
				beyond.missing = missingTarget(host)
			}
			checkpoints = append(checkpoints, l.checkpointsAt(host, beyond)...)
		}
	}
	return checkpoints
}

// checkpointsWithin returns the objects that any of an object's routes or prefixes leads to directly.
func (l *linker) checkpointsWithin(object *route.Object) []checkpoint {
	checkpoints, known := l.checkpoints[object]
	if known {
		return checkpoints
	}
	for _, host := range object.VirtualHosts {
		for _, r := range host.Routes() {
			l.steps++
			for _, c := range l.checkpointsAfter(object, r) {
				c.routesAgain = c.routesAgain || isCopy(object, r) // A copy has its target's prefixes too.
				checkpoints = append(checkpoints, c)
			}
			if r.Mapped && r.IsBroken() {
				checkpoints = append(checkpoints, checkpoint{missing: fmt.Sprintf("Ingress %s, which this one leads to, has lost a target: its status says why", object.Name)})
			}
		}
	}
	if mayHaveLostAGuard(object) {
		l.unsure = true
		servedByUs := func(host route.Host) bool { return cmp.Or(l.serving(host.Name), &route.Object{}).Name == object.Name }
		if !slices.ContainsFunc(object.Hosts, servedByUs) { // Another controller may well forward a path that we cannot read.
			checkpoints = append(checkpoints, checkpoint{missing: fmt.Sprintf("Ingress %s, which this one leads to, has a path that cannot be followed", object.Name)})
		}
	}
	for _, prefix := range l.policyOf(object).Prefixes {
		host := l.hostOf(prefix)
		checkpoints = append(checkpoints, l.checkpointsAt(host, checkpoint{missing: missingTarget(host), routesAgain: true, ownHop: true})...)
	}
	l.checkpoints[object] = checkpoints
	return checkpoints
}

// mayHaveLostAGuard is so of an object with a broken route. But a Knative Service's routes lead only to its own revisions.
func mayHaveLostAGuard(object *route.Object) bool {
	return (!object.IsRoute || object.Meta.Labels[backend.ServiceLabel] == "") && slices.ContainsFunc(object.VirtualHosts, (*route.VirtualHost).IsBroken)
}

// ownersOf returns at least one checkpoint: those whose guards protect the revision that a split leads to. The Knative Service
// that made it comes first. A Route answers for its own requests. Any other object may stand for any Route that has the revision.
func (l *linker) ownersOf(from *route.Object, r *route.Route, split route.Split) (checkpoints []checkpoint) {
	revision := cmp.Or(split.Revision, split.Service)
	if split.KnativeService != "" {
		host := split.KnativeService + "." + revision.Namespace + ".svc" // This name is the same whatever the cluster's domain.
		if checkpoints = l.checkpointsAt(host, checkpoint{}); checkpoints == nil {
			checkpoints = l.checkpointsAt(host+"."+l.cfg.ClusterDomain, checkpoint{})
		}
		if checkpoints == nil {
			return []checkpoint{{missing: fmt.Sprintf("no Ingress holds the host \"%s.%s\", whose guards protect the revision %s", host, l.cfg.ClusterDomain, revision)}}
		}
	}
	if from.IsRoute {
		return append(checkpoints, checkpoint{object: from})
	}
	routes := l.finder.RoutesTo(revision)
	for _, owner := range routes {
		if !slices.ContainsFunc(checkpoints, func(c checkpoint) bool { return c.object.Name == owner.Name }) {
			checkpoints = append(checkpoints, checkpoint{object: owner})
		}
	}
	if len(checkpoints) == 0 || (len(routes) == 0 && isCopy(from, r)) { // A copy may be of a Route that had a guard of its own.
		return []checkpoint{{missing: fmt.Sprintf("no Route leads to the revision %s, so its guards are not known", revision)}}
	}
	if from == l.self && isCopy(from, r) {
		l.reportAmbiguity(checkpoints)
	}
	return checkpoints
}

// checkpointsAt returns a checkpoint like c for each object that serves exactly this host: ours, and those
// of other classes unless ours is a Route. If there is none, it returns c itself, provided that c says what is missing.
func (l *linker) checkpointsAt(host string, c checkpoint) (checkpoints []checkpoint) {
	holders := []*route.Object{l.serving(host)}
	if holders[0] == nil || !holders[0].IsRoute {
		holders = append(holders, l.finder.OfOtherClasses(host)...)
	}
	for _, c.object = range holders {
		if c.object != nil || (len(holders) == 1 && c.missing != "") {
			checkpoints = append(checkpoints, c)
		}
	}
	return checkpoints
}

func missingTarget(host string) string {
	return fmt.Sprintf("no Ingress holds the host %q, which this one leads to", host)
}

// closeEmptyHops answers at once what would find no Ingress on its second hop. A request that was on its
// way when the Ingress came would otherwise reach it without ever having met its guard.
func (l *linker) closeEmptyHops(r *route.Route) {
	forward := r.Forward()
	host := typed.Host(forward.RewriteHost)
	if host == "" || !slices.ContainsFunc(forward.Splits, route.Split.IsGateway) {
		return
	}
	if target, _ := l.answering(host); target != nil {
		return
	}
	l.Problems.Addf(reasonForTarget(r), "%s", missingTarget(host))
	l.unsure = l.unsure || (!r.UnderPrefix && r.Target != nil && r.Match.TakesAll())
	forward.Splits = slices.Clone(forward.Splits)
	for i, split := range forward.Splits {
		if split.IsGateway() {
			forward.Splits[i] = route.Split{Weight: split.Weight}
		}
	}
	if r.Action = forward; !slices.ContainsFunc(forward.Splits, route.Split.IsUsable) {
		r.Action = route.TargetMissing
	}
}

// withoutCredentials returns the headers that a route may set for an application behind some guards.
// Routes set headers after the guards have been checked, so one could otherwise tell another's application who the user is.
func (l *linker) withoutCredentials(r *route.Route, headers map[string]string, guards []policy.Guard) map[string]string {
	kept := maps.Clone(headers)
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		if l.refusesCredential(r, name, guards) {
			delete(kept, name)
		}
	}
	return kept
}

// refusesCredential reports whether a header is one that withoutCredentials takes away, and if so says why.
func (l *linker) refusesCredential(r *route.Route, name string, guards []policy.Guard) bool {
	isIdentity := func(identity string) bool { return typed.SameInCGI(identity, name) }
	switch authorizer := &l.cfg.Authorization; {
	case authorizer.Enabled() && slices.ContainsFunc(authorizer.UpstreamHeaders, isIdentity):
		l.Problems.Addf(problem.HeaderIgnored, "%s: header %q is not set, because only the authorizer may tell it to a target", r.Name, name)
	case name == "authorization" && slices.ContainsFunc(guards, policy.Guard.AsksForToken):
		l.Problems.Addf(problem.HeaderIgnored, "%s: header %q is not set, because the target must get the token that was verified", r.Name, name)
	default:
		return false
	}
	return true
}
