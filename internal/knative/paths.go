package knative

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/internal/backend"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/route"
	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/internal/urlpath"
	"github.com/kourier/kourier/internal/wire"
)

const maxTLSHosts = 2000

// readRoutes fills in the rules. If the Ingress is too large to read, its hosts answer 503 instead, and the result is false.
func (r *reader) readRoutes() bool {
	if fault := r.checkSize(); fault != nil {
		r.problems.Add(*fault)
		for _, host := range r.VirtualHosts {
			*host = *host.Refusing("over a limit")
		}
		return false
	}
	for i, rule := range r.rules {
		if rule == nil {
			continue
		}
		for j, spec := range r.ingress.Spec.Rules[i].HTTP.Paths {
			// A path with a bad action stays and answers 503, or its requests would fall to a later path's backend.
			// One with a bad match can be left out, since no request could have matched it.
			path := &route.Route{Name: fmt.Sprintf("rules[%d].http.paths[%d]", i, j), Match: route.Match{Local: rule.Local}}
			if !r.readMatch(path, spec) {
				rule.Incomplete = true
				continue
			}
			path.Mapped = strings.TrimSpace(spec.RewriteHost) != "" || (r.IsMapping() && !path.Challenge)
			path.Action = r.readAction(path, spec)
			rule.Routes = append(rule.Routes, path)
		}
	}
	return true
}

// checkSize refuses quickly what is certainly past a limit. Package generator counts the routes that are really built.
func (r *reader) checkSize() *problem.Problem {
	splitsOf, routes, tlsHosts := map[*route.Rule]int{}, 0, 0
	for i, rule := range r.rules {
		for _, path := range cmp.Or(r.ingress.Spec.Rules[i].HTTP, &v1alpha1.HTTPIngressRuleValue{}).Paths {
			splitsOf[rule] += max(1, len(path.Splits))
		}
	}
	for _, host := range r.VirtualHosts {
		for _, rule := range host.Rules {
			routes += splitsOf[rule]
		}
	}
	for _, entry := range r.ingress.Spec.TLS {
		tlsHosts += max(1, len(entry.Hosts))
	}
	switch {
	case routes > route.MaxRoutes:
		return problem.New(problem.LimitExceeded, "the Ingress has more than %d routes, counting each split of each path for each host", route.MaxRoutes)
	case tlsHosts > maxTLSHosts:
		return problem.New(problem.LimitExceeded, "the Ingress's TLS entries list more than %d hosts", maxTLSHosts)
	default:
		return nil
	}
}

func (r *reader) readMatch(path *route.Route, spec v1alpha1.HTTPIngressPath) (ok bool) {
	prefix := cmp.Or(strings.TrimSpace(spec.Path), "/")
	if !urlpath.IsSendable(prefix) {
		r.problems.Addf(problem.InvalidPath, "%s: path %s must start with / and be percent-encoded, with no query", path.Name, typed.Quote(spec.Path))
		return false
	}
	if r.cfg.NormalizePaths { // Requests are normalized before they are matched, so /%7Euser would match none.
		prefix = urlpath.NormalizePrefix(prefix, r.cfg.MergeSlashes)
	}
	path.Match.Prefix, path.Challenge = prefix, strings.HasPrefix(prefix, urlpath.ChallengePrefix)
	path.Match.Headers, ok = r.matchedHeaders(path.Name, spec.Headers)
	return ok
}

// readAction finds where a path's requests go.
func (r *reader) readAction(path *route.Route, spec v1alpha1.HTTPIngressPath) route.Action {
	forward := route.Forward{RewriteHost: strings.TrimSpace(spec.RewriteHost)}
	host := typed.Host(forward.RewriteHost)
	switch {
	case len(path.Match.Prefix) > urlpath.MaxBytes:
		r.problems.Addf(problem.LimitExceeded, "%s: the path is longer than %d bytes", path.Name, urlpath.MaxBytes)
	case forward.RewriteHost != "" && (!typed.IsDNSName(host) || strings.ContainsFunc(forward.RewriteHost, notInAuthority)):
		r.problems.Addf(problem.InvalidHost, "%s: rewriteHost %s is not a DNS name", path.Name, typed.Quote(spec.RewriteHost))
	case !r.readSplits(path, spec, &forward):
	// A challenge is exempt from all guards, which must not make a target's routes so.
	case host != "" && !path.Challenge && len(forward.Splits) == 1 && forward.Splits[0].IsGateway():
		return route.Delegate{Host: host, Forward: forward}
	default:
		return forward
	}
	return route.Unavailable
}

// readSplits reports whether any of them is usable.
func (r *reader) readSplits(path *route.Route, spec v1alpha1.HTTPIngressPath, forward *route.Forward) (ok bool) {
	if forward.Headers, ok = r.appendedHeaders(path.Name, spec.AppendHeaders); !ok || !r.checkPercents(path.Name, spec.Splits) {
		return false
	}
	for i, written := range spec.Splits {
		if written.Percent == 0 && len(spec.Splits) > 1 {
			continue
		}
		split := route.Split{Weight: uint32(written.Percent)}
		if split.Headers, ok = r.appendedHeaders(fmt.Sprintf("%s.splits[%d]", path.Name, i), written.AppendHeaders); !ok {
			return false
		}
		// What stands behind a rewriteHost speaks no internal TLS. Nor does an ACME solver.
		ref := backend.Reference{Service: serviceOf(written, r.Name.Namespace), Port: written.ServicePort, Plaintext: forward.RewriteHost != "" || path.Challenge}
		var fault *problem.Problem
		split.Resolved, fault = backend.Resolve(ref, r.objects, r.cfg)
		// cert-manager deletes an ACME solver's Service before Serving removes the challenge's path. The Ingress must stay Ready in between.
		if fault != nil && (!path.Challenge || fault.Reason.Severity() != problem.Missing) {
			r.problems.Add(*fault)
		}
		// The Service may lead to the activator, which must not be steered to a revision whose guards the route lacks.
		if revision := split.Revision; revision.Name != "" {
			split.Headers[wire.RevisionHeader], split.Headers[wire.NamespaceHeader] = revision.Name, revision.Namespace
			delete(forward.Headers, wire.RevisionHeader)
			delete(forward.Headers, wire.NamespaceHeader)
		}
		forward.Splits = append(forward.Splits, split)
	}
	return slices.ContainsFunc(forward.Splits, route.Split.IsUsable)
}

func serviceOf(split v1alpha1.IngressBackendSplit, namespace string) types.NamespacedName {
	return types.NamespacedName{Namespace: cmp.Or(split.ServiceNamespace, namespace), Name: split.ServiceName}
}

func notInAuthority(c rune) bool { return c > '~' || c == '*' }

func (r *reader) checkPercents(where string, splits []v1alpha1.IngressBackendSplit) bool {
	total := 0
	for _, split := range splits {
		if split.Percent < 0 || split.Percent > 100 {
			r.problems.Addf(problem.InvalidPath, "%s: a split has %d percent", where, split.Percent)
			return false
		}
		total += split.Percent
	}
	if total != 100 && (len(splits) != 1 || total != 0) {
		r.problems.Addf(problem.InvalidPath, "%s: the splits add up to %d percent, not 100", where, total)
		return false
	}
	return true
}

// maxHidingPaths is how many of a host's first paths each later one is compared with. All pairs would cost too much.
const maxHidingPaths = 100

// reportHiddenPaths finds the paths that no request reaches. Other controllers try the longest path first,
// so an Ingress that was written for one may have / before /api.
func (r *reader) reportHiddenPaths() {
	seen := map[*route.Route]bool{}
	for _, host := range r.VirtualHosts {
		routes := host.Routes()
		for i, later := range routes {
			first := slices.IndexFunc(routes[:min(i, maxHidingPaths)], func(earlier *route.Route) bool { return hides(earlier.Match, later.Match) })
			if first < 0 || seen[later] {
				continue
			}
			seen[later] = true
			// Nothing is lost where rules repeat a path.
			if earlier := routes[first]; earlier.Match.Prefix != later.Match.Prefix || !maps.Equal(earlier.Match.Headers, later.Match.Headers) || !reflect.DeepEqual(earlier.Action, later.Action) {
				r.problems.Addf(problem.PathIgnored, "%s (%s) gets no request for host %q, because %s (%s) comes first and matches them all",
					later.Name, typed.Quote(later.Match.Prefix), host.Domains[0], earlier.Name, typed.Quote(earlier.Match.Prefix))
			}
		}
	}
}

func hides(earlier, later route.Match) bool {
	if (earlier.Local && !later.Local) || !strings.HasPrefix(later.Prefix, earlier.Prefix) {
		return false
	}
	for name, value := range earlier.Headers {
		if asked, found := later.Headers[name]; !found || (value != "" && value != asked) {
			return false
		}
	}
	return true
}
