package generator

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/pkg/envoy"
)

// aboutTheBackend are the annotations that say how to treat an application. Under a prefix they are the target's alone.
var aboutTheBackend = []string{retryAnnotation, proxyErrorsAnnotation, nonIdempotentAnnotation, disableHTTP2Annotation, grpcWebAnnotation}

// mountKey names a prefix's target, under the policies of its host.
type mountKey struct {
	host    *policySet
	service string
}

// usualTarget describes the path of a rule that takes all the requests that are left, if it has one.
type usualTarget struct {
	policies *policySet
	// target is set if the path is a mapping's, and start is its place among the rule's paths.
	target *target
	start  int
}

// withMounts adds to a rule's paths those of the annotation paths. They have the policies of the usual target, whose rules guard the whole host.
func (t *translation) withMounts(paths []*path, r rule, usual usualTarget, virtualHosts int) []*path {
	// A target's own prefixes are not followed, so there is neither a chain nor a loop.
	if t.finder == nil || !slices.ContainsFunc(paths, func(p *path) bool { return !p.challenge }) {
		return paths
	}
	host, place := cmp.Or(usual.policies, t.policies), 0
	if usual.target != nil && usual.target.named(host.public) {
		// A target's prefixes get only the requests that the mapping has left to it.
		place = usual.start
		t.inheritable += inheritedPerOwnRoute * virtualHosts * len(host.public.mounts)
	}
	var mounted []*path
	for _, m := range host.public.mounts {
		whole := &path{name: "paths " + m.String(), match: m.match(), policies: host, mounted: true}
		whole.match.Audience = r.audience()
		mounted = append(mounted, t.pathsUnder(whole, m, virtualHosts)...)
	}
	for _, p := range mounted {
		t.guardSecondHop(p, virtualHosts)
	}
	return slices.Insert(paths, place, mounted...)
}

// named reports whether some policies have prefixes, and it is this target that has named them.
func (t *target) named(p *policies) bool {
	return len(p.mounts) > 0 && p.used[pathsAnnotation].ingress == t.name
}

func (m mount) match() envoy.Match {
	return envoy.Match{Prefix: cmp.Or(m.prefix, "/"), WholeSegments: m.prefix != ""}
}

// pathsUnder gives a prefix its target's paths. Failing that, the whole of it answers 503, and nothing else suffers.
func (t *translation) pathsUnder(whole *path, m mount, virtualHosts int) (paths []*path) {
	host := whole.policies.public
	ing := t.ingressServing(host.hostOf(m)) // A wildcard is no Knative Service.
	if ing == nil {
		t.report(PathTargetMissing, "%s answers 503: no Ingress holds the host %q", whole.name, host.hostOf(m))
		return []*path{whole}
	}
	key := mountKey{whole.policies, m.service}
	if t.mounted[key] == nil && len(t.mounted) < maxDestinations {
		t.mounted[key] = t.newTarget(ing, t.policiesUnderPrefix(ing, host)).destination(host.hostOf(m))
	}
	dest := t.mounted[key]
	if dest == nil || !t.makeRoom(whole, dest, virtualHosts) {
		t.report(TargetIgnored, "%s answers 503: the Ingress has inherited too many targets or routes", whole.name)
		return []*path{whole}
	}
	if dest.group.paths == nil {
		dest.readPaths([]*hostGroup{dest.group})
	}

	for _, inner := range dest.group.paths {
		if inner.challenge { // It is about the target's own domain.
			continue
		}
		for _, joined := range m.join(inner, host.stripPrefix) {
			joined.name, joined.match.Audience = whole.name+" to "+dest.name.String()+" "+inner.name, whole.match.Audience
			joined.target, joined.policies, joined.mounted = dest.target, dest.inherited, true
			joined.cookie = host.cookieScopeOf(m)
			paths = append(paths, joined)
			if inner.isBroken() {
				dest.broken = true
				t.report(PathTargetMissing, "%s leads to Ingress %s, which is not served whole: its status says why", whole.name, dest.name)
			}
			if joined.match.Prefix == whole.match.Prefix && len(joined.match.Headers) == 0 {
				return paths // It takes all the requests that are left.
			}
		}
	}
	whole.target, whole.policies, whole.notFound = dest.target, dest.inherited, true
	return append(paths, whole)
}

// join returns the paths by which the requests under the prefix take one of its target's.
func (m mount) join(inner *path, strip bool) []*path {
	via := func(match envoy.Match) *path {
		joined := &path{match: match, headers: inner.headers, rewriteHost: inner.rewriteHost, splits: inner.splits}
		joined.match.Headers = inner.match.Headers
		if strip && m.prefix != "" {
			joined.rewritePrefix, joined.headers = inner.match.Prefix, overlay(inner.headers, map[string]string{"x-forwarded-prefix": m.prefix})
		}
		return joined
	}
	switch {
	case strip && m.prefix != "" && inner.match.Prefix == "/":
		// Envoy replaces just what a route has matched, so one route for both would turn /api/x into //x.
		return []*path{via(envoy.Match{Prefix: m.prefix + "/"}), via(m.match())}
	case strip:
		return []*path{via(envoy.Match{Prefix: m.prefix + inner.match.Prefix})}
	case strings.HasPrefix(inner.match.Prefix, m.prefix+"/"):
		return []*path{via(envoy.Match{Prefix: inner.match.Prefix})}
	case strings.HasPrefix(m.prefix, inner.match.Prefix):
		return []*path{via(m.match())}
	default:
		return nil
	}
}

// hostOf returns the cluster-local host of a prefix's target, which is in the namespace of the Ingress that named it.
func (p *policies) hostOf(m mount) string {
	return localHostOf(m.service, p.used[pathsAnnotation].ingress.Namespace, p.cfg)
}

// policiesUnderPrefix returns a target's policies, with the host's where it has none. The access rules of both apply.
func (t *translation) policiesUnderPrefix(target *v1alpha1.Ingress, host *policies) *policySet {
	inherited := annotationsOf(target, t.cfg)
	written := maps.Clone(inherited)
	delete(written, redirectAnnotation) // It is about the target's own hosts, and may well lead to this prefix.
	for name, values := range host.written {
		if !slices.Contains(aboutTheBackend, name) {
			written[name] = slices.Concat(written[name], values)
			slices.SortStableFunc(written[name], func(a, b value) int { return b.strength() - a.strength() })
		}
	}
	delete(written, pathsAnnotation)
	in := host.policyInput
	in.written, in.layers = written, withLayer(in.layers, layer{ingress: nameOf(target), annotations: inherited})
	return newPolicySet(in, t.labelsFor(target))
}

// strength puts an Ingress's own annotation above a default, and below one that is enforced.
func (v value) strength() int {
	switch {
	case v.enforced:
		return 2
	case v.entry == 0:
		return 1
	default:
		return 0
	}
}
