package generator

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/internal/urlpath"
	"github.com/kourier/kourier/pkg/envoy"
)

const challengePrefix = "/.well-known/acme-challenge/"

// path is one path of a rule, checked and resolved.
type path struct {
	// name is where it stands in the Ingress's spec.
	name  string
	match envoy.Match
	// challenge marks the path of an ACME challenge, which is not redirected, and is open to all.
	challenge   bool
	headers     map[string]string
	rewriteHost string
	// mounted marks a path under a prefix of the annotation paths, and rewritePrefix replaces what it has matched.
	mounted       bool
	rewritePrefix string
	cookie        cookieScope
	// splits is empty if the path is broken, or stands for requests that are notFound.
	splits   []split
	notFound bool
	policies *policySet
	// target is set if the path leads to another Ingress of ours; see withoutSecondHop.
	target *target
}

func (p *path) takesAll() bool { return p.match.Prefix == "/" && len(p.match.Headers) == 0 }

func (p *path) isBroken() bool {
	return len(p.splits) == 0 || slices.ContainsFunc(p.splits, func(s split) bool { return s.Cluster == unavailableCluster })
}

// reasonForTarget is that of a fault in the path's target. Under a prefix, it must not hold up the host's own rollouts.
func (p *path) reasonForTarget() Reason {
	if p.mounted {
		return PathTargetMissing
	}
	return TargetMissing
}

// split has no backend if its cluster is unavailableCluster.
type split struct {
	envoy.Split
	backend Backend
}

// readPaths gives each group its paths in the order in which they are matched. ACME challenges come first,
// because Serving may put them in a later rule than the path / of the same host.
func (t *translation) readPaths(groups []*hostGroup) {
	byRule, virtualHosts := map[int][]*path{}, map[rule]int{}
	for _, group := range groups {
		for _, r := range group.rules {
			virtualHosts[r]++
		}
	}
	for _, group := range groups {
		var challenges, others []*path
		for _, r := range group.rules {
			if _, read := byRule[r.index]; !read {
				byRule[r.index] = t.readRulePaths(r, virtualHosts[r])
			}
			for _, p := range byRule[r.index] {
				if p.challenge {
					challenges = append(challenges, p)
				} else {
					others = append(others, p)
				}
			}
		}
		group.paths = slices.Concat(challenges, others)
	}
}

func (t *translation) readRulePaths(r rule, virtualHosts int) []*path {
	var paths []*path
	var usual usualTarget
	for i, spec := range t.ingress.Spec.Rules[r.index].HTTP.Paths {
		p := t.newPath(r, i)
		// A path with a bad action stays and answers 503, or its requests would fall to a later path's backend.
		// One with a bad match can be left out, since no request could have matched it.
		if !t.readMatch(p, spec) {
			continue
		}
		t.readAction(p, spec)
		start := len(paths)
		for _, joined := range t.withoutSecondHop(p, virtualHosts) {
			t.guardSecondHop(joined, virtualHosts)
			paths = append(paths, joined)
		}
		if p.takesAll() && usual.policies == nil {
			usual = usualTarget{paths[len(paths)-1].policies, p.target, start}
		}
	}
	return t.withMounts(paths, r, usual, virtualHosts)
}

func (t *translation) newPath(r rule, index int) *path {
	return &path{name: fmt.Sprintf("rules[%d].http.paths[%d]", r.index, index), match: envoy.Match{Audience: r.audience()}, policies: t.policies}
}

func (t *translation) readMatch(p *path, spec v1alpha1.HTTPIngressPath) bool {
	prefix := cmp.Or(strings.TrimSpace(spec.Path), "/")
	if !isSendablePath(prefix) {
		t.report(InvalidPath, "%s: path %s must start with / and be percent-encoded, with no query", p.name, typed.Quote(spec.Path))
		return false
	}
	if t.cfg.NormalizePaths { // Requests are normalized before they are matched, so /%7Euser would match none.
		prefix = urlpath.NormalizePrefix(prefix, t.cfg.MergeSlashes)
	}
	p.match.Prefix, p.challenge = prefix, strings.HasPrefix(prefix, challengePrefix)
	var ok bool
	p.match.Headers, ok = t.matchedHeaders(p.name, spec.Headers)
	return ok
}

// readAction finds where a path's requests go. It leaves the path without splits if anything is wrong.
func (t *translation) readAction(p *path, spec v1alpha1.HTTPIngressPath) {
	if len(p.match.Prefix) > maxPathBytes {
		t.report(LimitExceeded, "%s: the path is longer than %d bytes", p.name, maxPathBytes)
		return
	}
	p.rewriteHost = strings.TrimSpace(spec.RewriteHost)
	if p.rewriteHost != "" && (!isDNSName(normalHost(p.rewriteHost)) || strings.ContainsFunc(p.rewriteHost, notInAuthority)) {
		t.report(InvalidHost, "%s: rewriteHost %s is not a DNS name", p.name, typed.Quote(spec.RewriteHost))
		return
	}
	headers, ok := t.appendedHeaders(p.name, spec.AppendHeaders)
	if !ok || !t.checkPercents(p.name, spec.Splits) {
		return
	}
	p.headers = headers

	var splits []split
	usable := false
	for i, written := range spec.Splits {
		if written.Percent == 0 && len(spec.Splits) > 1 {
			continue
		}
		headers, ok := t.appendedHeaders(fmt.Sprintf("%s.splits[%d]", p.name, i), written.AppendHeaders)
		if !ok {
			return
		}
		backend := t.backend(p, written.IngressBackend)
		usable = usable || backend.Name != ""
		splits = append(splits, split{envoy.Split{Cluster: cmp.Or(backend.Name, unavailableCluster), Weight: uint32(written.Percent), Headers: headers}, backend})
	}
	if usable {
		p.splits = splits
	}
}

func isSendablePath(text string) bool {
	return strings.HasPrefix(text, "/") && !strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' || r == '?' || r == '#' })
}

func notInAuthority(r rune) bool { return r > '~' || r == '*' }

func (t *translation) checkPercents(where string, splits []v1alpha1.IngressBackendSplit) bool {
	total := 0
	for _, split := range splits {
		if split.Percent < 0 || split.Percent > 100 {
			t.report(InvalidPath, "%s: a split has %d percent", where, split.Percent)
			return false
		}
		total += split.Percent
	}
	if total != 100 && (len(splits) != 1 || total != 0) {
		t.report(InvalidPath, "%s: the splits add up to %d percent, not 100", where, total)
		return false
	}
	return true
}
