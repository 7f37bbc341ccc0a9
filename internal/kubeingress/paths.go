package kubeingress

import (
	"cmp"
	"regexp"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/kourier/kourier/internal/backend"
	"github.com/kourier/kourier/internal/policy"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/route"
	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/internal/urlpath"
	"github.com/kourier/kourier/internal/wire"
)

// routesOf returns those of one host. The defaultBackend ranks below every path, also of the host's other Ingresses.
func (r *reader) routesOf(paths []path) (routes []*route.Route) {
	for _, p := range paths {
		match, servable := r.readMatch(p)
		rank := route.Rank{len(match.Prefix)}
		if match.Exact {
			rank[1] = 1
		} else if servable && ptr.Deref(p.PathType, "") == networkingv1.PathTypeExact { // As a regular expression it takes more, but it keeps its rank for itself.
			routes = append(routes, r.newRoute(p.where, route.Match{Prefix: match.Prefix, Exact: true}, route.Rank{rank[0], 1}, p.Backend, true))
		}
		next := r.newRoute(p.where, match, rank, p.Backend, servable)
		routes = append(routes, r.stripped(next)...)
	}
	if fallback := r.spec.DefaultBackend; fallback != nil {
		routes = append(routes, r.newRoute("defaultBackend", route.Match{Prefix: "/"}, route.Rank{}, *fallback, true))
	}
	return routes
}

// These show that a path is meant as a regular expression, or as a cloud balancer's wildcard. A Prefix may rightly have more odd characters.
var patterns = map[networkingv1.PathType]*regexp.Regexp{
	networkingv1.PathTypeImplementationSpecific: regexp.MustCompile(`[*()[\]{}|^$?\\]|\.\+`),
	networkingv1.PathTypePrefix:                 regexp.MustCompile(`\.\+|[*[|]`),
}

// readMatch returns a wider match for a path that cannot be served, so that its requests do not fall to another.
// ImplementationSpecific is a prefix of the text, as for ingress-nginx: a guard on /admin then covers /admin.php too.
func (r *reader) readMatch(p path) (m route.Match, servable bool) {
	text := cmp.Or(strings.TrimSpace(p.Path), "/")
	kind, err := typed.Choice(string(ptr.Deref(p.PathType, networkingv1.PathTypeImplementationSpecific)),
		networkingv1.PathTypeExact, networkingv1.PathTypePrefix, networkingv1.PathTypeImplementationSpecific)
	isText := kind == networkingv1.PathTypeImplementationSpecific
	switch {
	case r.nginx.patterns && !isChallenge(text) && strings.ContainsAny(text, `*+?()[]{}|^$\`): // The annotation is the problem.
		text, isText = urlpath.StartOfPattern(text), true
	case patterns[kind] != nil && patterns[kind].MatchString(text):
		// To a cloud balancer, /api/* is all below /api. As a regular expression it starts with /api too.
		text, isText = urlpath.StartOfPattern(text), true
		r.Problems.Addf(problem.InvalidPath, "%s is the pattern %s, so what begins with %s gets 503, unless another path takes it; write a Prefix or an Exact path", p.where, typed.Quote(p.Path), text)
	case !urlpath.IsSendable(text) || len(text) > urlpath.MaxBytes:
		text, isText = urlpath.SendableStart(text), true
		r.Problems.Addf(problem.InvalidPath, "%s is %s, so all that begins with %s gets 503; a path starts with / and is percent-encoded, with no query",
			p.where, typed.Quote(p.Path), typed.Quote(text))
	case err != nil:
		isText = true
		r.Problems.Addf(problem.InvalidPath, "%s has the pathType %s: %v", p.where, typed.Quote(string(*p.PathType)), err)
	case r.nginx.patterns && !isChallenge(text): // A dot is meant as itself. But nothing ends a regular expression with its segment.
		kind, isText, servable = networkingv1.PathTypeImplementationSpecific, true, true
	default:
		servable = true
	}

	if r.cfg.NormalizePaths && isText { // Requests are normalized before they are matched.
		text = urlpath.NormalizePrefix(text, r.cfg.MergeSlashes)
	} else if r.cfg.NormalizePaths {
		text = urlpath.Normalize(text, r.cfg.MergeSlashes)
	}
	switch trimmed := strings.TrimRight(text, "/"); {
	case servable && kind == networkingv1.PathTypeExact:
		return route.Match{Prefix: text, Exact: true}, true
	case servable && trimmed != "" && (!isText || (r.settings.StripPrefix && !r.nginx.patterns)): // Stripped of /api, /api../x would be ../x.
		return route.Match{Prefix: trimmed, WholeSegments: true}, true
	default:
		return route.Match{Prefix: text}, servable
	}
}

func isChallenge(path string) bool { return strings.HasPrefix(path+"/", urlpath.ChallengePrefix) }

func (r *reader) newRoute(where string, match route.Match, rank route.Rank, to networkingv1.IngressBackend, servable bool) *route.Route {
	next := &route.Route{Name: where, Match: match, Action: route.Unavailable, Merging: &route.Merging{
		Owner: r.Name, Created: r.Meta.CreationTimestamp.Time, Rank: rank, Approximate: !servable, ToHTTPS: r.settings.ToHTTPS,
	}}
	split, unresolved := r.splitTo(to)
	if split.Weight = 1; unresolved != nil {
		r.Problems.Add(*unresolved)
	} else {
		next.Action = route.Forward{Splits: []route.Split{split}}
	}
	// An application may answer challenges itself, and needs them in plaintext. But only a solver's are exempt from guards.
	forACME := isChallenge(match.Prefix)
	if forACME || r.cfg.NeverRedirect {
		next.ToHTTPS = policy.Nowhere
	}
	if next.Challenge = forACME && servable && split.IsSolver(r.objects); next.Challenge {
		return next
	}
	if next.Denial = r.nginx.denial; !servable || r.nginx.rerouted {
		next.Action = route.NotHonoured
	}
	return next
}

func (r *reader) splitTo(to networkingv1.IngressBackend) (route.Split, *problem.Problem) {
	name := types.NamespacedName{Namespace: r.Name.Namespace}
	if resource := to.Resource; resource != nil {
		if name.Name = resource.Name; resource.Kind == "Service" && ptr.Deref(resource.APIGroup, "") == backend.ServingGroup && name.Name != "" {
			return route.Split{Knative: name}, nil
		}
		return route.Split{}, problem.New(problem.InvalidKind, "the resource %s is not a Knative Service, whose apiGroup is %s", typed.Quote(resource.Kind+" "+resource.Name), backend.ServingGroup)
	}
	if to.Service == nil {
		return route.Split{}, problem.New(problem.InvalidRule, "a backend has neither a service nor a resource")
	}
	if name.Name = to.Service.Name; backend.StandsForKnative(name, r.objects) {
		return route.Split{Knative: name}, nil
	}
	port := intstr.FromInt32(to.Service.Port.Number)
	if to.Service.Port.Name != "" {
		port = intstr.FromString(to.Service.Port.Name)
	}
	resolved, unresolved := backend.ResolvePlain(name, port, r.nginx.grpc, r.objects, r.cfg)
	return route.SplitTo(resolved), unresolved
}

// stripped returns the routes that take a route's place under the annotation strip-prefix.
func (r *reader) stripped(whole *route.Route) []*route.Route {
	forward, prefix := whole.Forward(), strings.TrimRight(whole.Match.Prefix, "/")
	if !r.settings.StripPrefix || prefix == "" || len(forward.Splits) == 0 || isChallenge(prefix) {
		return []*route.Route{whole}
	}
	forward.RewritePrefix, forward.Headers = "/", map[string]string{wire.ForwardedPrefixHeader: prefix}
	if whole.Action = forward; whole.Match.Exact {
		return []*route.Route{whole}
	}
	// Envoy replaces just what a route has matched, so one route for both would turn /api/x into //x.
	below := *whole
	below.Match = route.Match{Prefix: prefix + "/"}
	return []*route.Route{&below, whole}
}
