package gatewayapi

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/kourier/kourier/internal/policy"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/route"
	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/internal/wire"
	"github.com/kourier/kourier/pkg/envoy"
)

// effects are what the filters of a rule, or of one of its backends, come to.
type effects struct {
	requestEdits, responseEdits envoy.HeaderEdits
	redirect                    *envoy.Location
	// rewrites means that there is a URLRewrite, whose hostname is host. The path is that filter's, or the redirect's.
	rewrites bool
	host     string
	path     pathChange
	mirrors  []route.Mirror
	cors     *envoy.CORS
}

// readFilters refuses the rule for one that it cannot honour, which may have been meant to keep someone out.
func (r *ruleReader) readFilters(filters []gatewayv1.HTTPRouteFilter) (e effects) {
	for _, f := range filters {
		switch {
		case f.Type == gatewayv1.HTTPRouteFilterRequestHeaderModifier && f.RequestHeaderModifier != nil:
			e.requestEdits = e.requestEdits.Then(r.readEdits(f.RequestHeaderModifier, checkRequestHeader))
		case f.Type == gatewayv1.HTTPRouteFilterResponseHeaderModifier && f.ResponseHeaderModifier != nil:
			e.responseEdits = e.responseEdits.Then(r.readEdits(f.ResponseHeaderModifier, r.checkResponseHeader))
		case f.Type == gatewayv1.HTTPRouteFilterRequestRedirect && f.RequestRedirect != nil:
			e.redirect, e.path = r.readRedirect(f.RequestRedirect), r.readPathChange(f.RequestRedirect.Path)
		case f.Type == gatewayv1.HTTPRouteFilterURLRewrite && f.URLRewrite != nil:
			e.rewrites, e.host, e.path = true, r.readPreciseHostname(f.URLRewrite.Hostname), r.readPathChange(f.URLRewrite.Path)
		case f.Type == gatewayv1.HTTPRouteFilterRequestMirror && f.RequestMirror != nil:
			e.mirrors = append(e.mirrors, r.readMirror(f.RequestMirror)...)
		case f.Type == gatewayv1.HTTPRouteFilterCORS && f.CORS != nil:
			e.cors = r.readCORS(f.CORS)
		default:
			r.refuse("a filter of the type %s is not served, or lacks its settings", typed.Quote(string(f.Type)))
		}
	}
	return e
}

// readEdits leaves out the headers that check refuses. Of two entries with one name, the first counts.
func (r *ruleReader) readEdits(spec *gatewayv1.HTTPHeaderFilter, check func(name, value string) error) (edits envoy.HeaderEdits) {
	allowed := func(name, value string) bool {
		if !isHeader(name, value) {
			r.refuse("header %s has a bad name, or a value that is too long or has a control character", typed.Quote(name))
			return false
		}
		err := check(name, value)
		if err != nil {
			r.report(problem.New(problem.HeaderIgnored, "%v", err))
		}
		return err == nil
	}
	for _, written := range spec.Remove {
		if name, _ := typed.Header(written, ""); allowed(name, "") {
			edits.Remove = append(edits.Remove, name)
		}
	}
	for i, written := range slices.Concat(spec.Set, spec.Add) {
		next := envoy.HeaderValue{Added: i >= len(spec.Set)}
		next.Name, next.Value = typed.Header(string(written.Name), written.Value)
		repeats := func(earlier envoy.HeaderValue) bool { return earlier.Name == next.Name && earlier.Added == next.Added }
		if !slices.ContainsFunc(edits.Write, repeats) && allowed(next.Name, next.Value) {
			edits.Write = append(edits.Write, next)
		}
	}
	if len(edits.Remove)+len(edits.Write) > typed.MaxHeaders {
		r.refuse("a filter changes more than %d headers", typed.MaxHeaders)
		return envoy.HeaderEdits{}
	}
	return edits
}

// checkRequestHeader knows nothing of guards, so package link protects the headers that those vouch for.
func checkRequestHeader(name, _ string) error {
	inAnySpelling := func(protected string) bool { return typed.SameInCGI(name, protected) }
	switch {
	case slices.Contains(typed.FramingHeaders, name):
		return fmt.Errorf("header %q is not changed, because it says how the request is sent; URLRewrite can change the host", name)
	// Envoy obeys its own even when a route sets them, and the activator chooses a revision of any namespace by Knative's.
	case strings.HasPrefix(name, "x-envoy-"), strings.HasPrefix(name, "x-kourier-"), inAnySpelling(envoy.ClaimsHeader), slices.ContainsFunc(wire.NotFromOutside, inAnySpelling):
		return fmt.Errorf("header %q is not changed, because it would steer the gateway or Knative", name)
	default:
		return nil
	}
}

func (r *ruleReader) checkResponseHeader(name, value string) error {
	if name == "server" && !r.cfg.HideServerHeader {
		return errors.New("header \"server\" cannot be changed unless disable-envoy-server-header is set")
	}
	return policy.CheckResponseHeader(name, value)
}

func (r *ruleReader) readRedirect(spec *gatewayv1.HTTPRequestRedirectFilter) *envoy.Location {
	scheme, port, status := ptr.Deref(spec.Scheme, ""), ptr.Deref(spec.Port, 0), ptr.Deref(spec.StatusCode, http.StatusFound)
	switch {
	case scheme != "" && scheme != "http" && scheme != "https":
		r.refuse("the redirect's scheme is %s: want http or https", typed.Quote(scheme))
	case port < 0 || port > math.MaxUint16:
		r.refuse("the redirect's port is %d", port)
	case status < 0 || !envoy.IsRedirectStatus(uint32(min(status, math.MaxUint16))):
		r.refuse("the redirect's statusCode is %d: want 301, 302, 303, 307 or 308", status)
	}
	return &envoy.Location{Scheme: scheme, Host: r.readPreciseHostname(spec.Hostname), Port: uint16(port), Status: uint32(status)}
}

func (r *ruleReader) readPreciseHostname(written *gatewayv1.PreciseHostname) string {
	if written == nil {
		return ""
	}
	hostname, valid := readHostname(gatewayv1.Hostname(*written))
	if !valid || strings.HasPrefix(hostname, "*") {
		r.refuse("the filter's hostname %s is not a DNS name", typed.Quote(string(*written)))
	}
	return hostname
}

func (r *ruleReader) readCORS(spec *gatewayv1.HTTPCORSFilter) *envoy.CORS {
	const usualMaxAge = 5
	cors := &envoy.CORS{Credentials: ptr.Deref(spec.AllowCredentials, false), MaxAge: time.Duration(cmp.Or(max(spec.MaxAge, 0), usualMaxAge)) * time.Second}
	var faults [4]error
	cors.Methods, faults[0] = tokensOf(spec.AllowMethods)
	cors.Headers, faults[1] = tokensOf(spec.AllowHeaders)
	cors.ExposeHeaders, faults[2] = tokensOf(spec.ExposeHeaders)
	origins, badOrigins := policy.ParseOrigins(joined(spec.AllowOrigins))
	cors.Origins, faults[3] = origins, cmp.Or(badOrigins...)
	if err := cmp.Or(faults[:]...); err != nil {
		r.refuse("the CORS filter: %v", err)
		return nil
	}
	return cors
}

func tokensOf[T ~string](written []T) ([]string, error) {
	if len(written) == 0 {
		return nil, nil
	}
	return typed.Tokens(joined(written))
}

func joined[T ~string](items []T) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = string(item)
	}
	return strings.Join(texts, ",")
}
