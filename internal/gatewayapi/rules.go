package gatewayapi

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/kourier/kourier/internal/backend"
	"github.com/kourier/kourier/internal/policy"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/route"
	"github.com/kourier/kourier/internal/source"
	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/internal/urlpath"
	"github.com/kourier/kourier/pkg/config"
)

// The API's limits on one route and its rules, and ours on retries, which is that of retry-attempts.
const maxRules, maxMatches, maxBackends, maxFilters, maxAttempts = 16, 64, 16, 16, 10

// Faults says how many of a route's rules cannot be served as they are written. A backend that is missing is no such fault.
type Faults int

// The degrees.
const (
	NoRule Faults = iota
	SomeRules
	AllRules
)

// reader is the state of one call to ReadRules.
type reader struct {
	*Route
	services backend.Services
	grants   Grants
	cfg      *config.Config
	problems problem.List
}

// ruleReader is that of one rule.
type ruleReader struct {
	*reader
	// where names the rule, as in rules[0] (checkout).
	where string
	// refused means that its requests get 500, and faulty that it has that or any lesser fault.
	refused, faulty bool
	effects
	fields policy.Fields
}

// ReadRules returns an object with one virtual host, which has a route for each match of each rule.
// A rule that cannot be served keeps its matches and answers 500, so that its requests do not fall to another.
func ReadRules(written *Route, services backend.Services, grants Grants, cfg *config.Config) (*route.Object, problem.List, Faults) {
	r := &reader{Route: written, services: services, grants: grants, cfg: cfg}
	rules, all := written.rules(), &route.Rule{}
	if len(rules) == 0 && written.http != nil { // The API server's default is one rule with nothing in it.
		rules = []rule{{}}
	}
	faulty := 0
	for i, spec := range rules[:min(len(rules), 2*maxRules)] {
		each := &ruleReader{reader: r, where: fmt.Sprintf("rules[%d]", i)}
		if spec.Name != nil {
			each.where += " (" + strings.Trim(typed.Quote(string(*spec.Name)), `"`) + ")"
		}
		if cause := written.Meta.Annotations[source.UndecodableAnnotation]; cause != "" {
			each.refuse("%s", cause)
		} else if len(rules) > maxRules {
			each.refuse("a route may have %d rules", maxRules)
		}
		if all.Routes = append(all.Routes, each.read(spec)...); each.faulty {
			faulty++
		}
	}
	faults := NoRule
	if faulty > 0 {
		faults = SomeRules
	}
	isServed := func(r *route.Route) bool {
		response, _ := r.Action.(route.Respond)
		return response != route.InvalidRule && !r.Approximate
	}
	if faulty > 0 && !slices.ContainsFunc(all.Routes, isServed) {
		faults = AllRules
	}
	meta := *written.Meta
	meta.Name = written.Name.Name
	hostnames, refusal := written.readHostnames()
	if refusal != nil { // Attach reports that.
		hostnames = []string{"*"}
	}
	host := &route.VirtualHost{Domains: hostnames, Public: true, Rules: []*route.Rule{all}}
	return &route.Object{Name: written.Name, Meta: &meta, Hash: fmt.Sprint("generation ", meta.Generation), VirtualHosts: []*route.VirtualHost{host}}, r.problems, faults
}

// refuse has the rule answer 500.
func (r *ruleReader) refuse(format string, args ...any) {
	r.refused = true
	r.unsupported(format, args...)
}

func (r *ruleReader) unsupported(format string, args ...any) {
	r.faulty = true
	r.report(problem.New(problem.UnsupportedValue, format, args...))
}

func (r *ruleReader) report(p *problem.Problem) {
	r.problems.Addf(p.Reason, "%s: %s", r.where, p.Message)
}

func (r *ruleReader) read(spec rule) (routes []*route.Route) {
	if max(len(spec.Matches), len(spec.grpcMatches)) > maxMatches || len(spec.BackendRefs) > maxBackends || len(spec.Filters) > maxFilters {
		r.refuse("a rule may have %d matches, %d backends and %d filters", maxMatches, maxBackends, maxFilters)
		spec.BackendRefs, spec.Filters = nil, nil
	}
	if spec.SessionPersistence != nil {
		r.report(problem.New(problem.FieldIgnored, "sessionPersistence does nothing; the annotation sticky-cookie keeps a visitor on one backend"))
	}
	r.readTimeouts(ptr.Deref(spec.Timeouts, gatewayv1.HTTPRouteTimeouts{}))
	r.readRetry(spec.Retry)
	r.effects = r.readFilters(spec.Filters)
	splits, toSolver := r.readBackends(spec.BackendRefs)
	r.fields.CORS, r.fields.ResponseEdits = r.cors, r.responseEdits
	matches := r.readMatches(spec)
	if r.redirect != nil && (len(spec.BackendRefs) > 0 || r.rewrites) {
		r.refuse("a rule that redirects can have no backend, and no URLRewrite")
	}
	if r.path.replacesPrefix && slices.ContainsFunc(matches, func(m match) bool { return m.Exact }) {
		r.refuse("ReplacePrefixMatch needs a match of the type PathPrefix")
	}

	for _, m := range matches {
		merging := &route.Merging{Owner: r.Name, Created: r.Meta.CreationTimestamp.Time, Rank: m.rank, Fields: r.fields, Approximate: m.approximate}
		for _, part := range r.path.partsOf(m.Match) {
			next := &route.Route{Name: r.where, Match: part.match, Merging: merging, Action: r.action(splits, part)}
			// A challenge is exempt from guards, so it must reach nothing but the solver, and nothing else of that.
			next.Challenge = toSolver && !r.rewrites && r.mirrors == nil && !m.approximate && strings.HasPrefix(m.Prefix, urlpath.ChallengePrefix)
			routes = append(routes, next)
		}
	}
	return routes
}

func (r *ruleReader) action(splits []route.Split, part pathPart) route.Action {
	switch {
	case r.refused:
		return route.InvalidRule
	case r.redirect != nil:
		to := *r.redirect
		to.Prefix, to.Path = part.prefix, r.path.whole
		return route.Redirect{Location: to}
	case len(splits) == 0 && r.grpc != nil:
		return route.Unavailable
	case len(splits) == 0:
		return route.NoBackend
	default:
		return route.Forward{Splits: splits, RewriteHost: r.host, RewritePrefix: part.prefix, RewritePath: r.path.whole, Mirrors: r.mirrors, OnlyGRPC: r.grpc != nil}
	}
}

func (r *ruleReader) readTimeouts(spec gatewayv1.HTTPRouteTimeouts) {
	if spec.Request != nil {
		r.fields.Timeout = new(r.readDuration("timeouts.request", spec.Request))
	}
	r.fields.TryTimeout = r.readDuration("timeouts.backendRequest", spec.BackendRequest)
}

// readDuration returns 0 for one that is not written.
func (r *ruleReader) readDuration(field string, written *gatewayv1.Duration) time.Duration {
	text := string(ptr.Deref(written, "0s"))
	duration, err := time.ParseDuration(text)
	if err != nil || duration < 0 || duration%time.Millisecond != 0 || duration > 365*24*time.Hour {
		r.refuse("%s is %s: want whole milliseconds, up to a year, such as 1m30s or 500ms", field, typed.Quote(text))
		return 0
	}
	return duration
}

func (r *ruleReader) readRetry(spec *gatewayv1.HTTPRouteRetry) {
	if spec == nil {
		return
	}
	retry := &policy.RetryFields{BackOff: r.readDuration("retry.backoff", spec.Backoff)}
	for _, code := range spec.Codes {
		if code < http.StatusBadRequest || code > 599 {
			r.refuse("retry.codes has %d: want a status from 400 to 599", code)
		} else {
			retry.Statuses = append(retry.Statuses, uint32(code))
		}
	}
	switch attempts := ptr.Deref(spec.Attempts, 1); {
	case attempts < 1:
		r.refuse("retry.attempts is %d: want at least 1", attempts)
	case attempts > maxAttempts:
		retry.Attempts = maxAttempts
		r.report(problem.New(problem.FieldIgnored, "retry.attempts is %d, and only %d are made", attempts, maxAttempts))
	case spec.Attempts != nil:
		retry.Attempts = uint32(attempts)
	}
	r.fields.Retry = retry
}
