package gatewayapi

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/http/httpguts"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/kourier/kourier/internal/route"
	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/internal/urlpath"
)

// match is one of a rule's.
type match struct {
	route.Match
	rank route.Rank
	// approximate means that a condition has been left out; see route.Merging.
	approximate bool
}

// condition is on a header or a query parameter.
type condition struct {
	kind, name, value string
}

const exactKind = "Exact"

var methods = []gatewayv1.HTTPMethod{
	gatewayv1.HTTPMethodGet, gatewayv1.HTTPMethodHead, gatewayv1.HTTPMethodPost, gatewayv1.HTTPMethodPut, gatewayv1.HTTPMethodDelete,
	gatewayv1.HTTPMethodConnect, gatewayv1.HTTPMethodOptions, gatewayv1.HTTPMethodTrace, gatewayv1.HTTPMethodPatch,
}

// readMatches returns one for all requests if the rule has none.
func (r *ruleReader) readMatches(spec rule) (matches []match) {
	for _, each := range spec.Matches[:min(len(spec.Matches), maxMatches)] {
		matches = append(matches, r.readHTTPMatch(each))
	}
	for _, each := range spec.grpcMatches[:min(len(spec.grpcMatches), maxMatches)] {
		matches = append(matches, r.readGRPCMatch(each))
	}
	if matches == nil {
		return []match{{Match: route.Match{Prefix: "/"}}}
	}
	return matches
}

// leaveOut gives up one of a match's conditions. Envoy rejects a whole table for a regular expression that is too large, so those are among them.
func (r *ruleReader) leaveOut(m *match, format string, args ...any) {
	m.approximate = true
	r.unsupported(format, args...)
}

// readHTTPMatch ranks by an exact path, the length of a prefix, a method, and the numbers of headers and of query parameters.
func (r *ruleReader) readHTTPMatch(spec gatewayv1.HTTPRouteMatch) (m match) {
	r.readPath(&m, ptr.Deref(spec.Path, gatewayv1.HTTPPathMatch{}))
	var headers, query []condition
	for _, each := range spec.Headers {
		headers = append(headers, condition{string(ptr.Deref(each.Type, exactKind)), string(each.Name), each.Value})
	}
	for _, each := range spec.QueryParams {
		query = append(query, condition{string(ptr.Deref(each.Type, exactKind)), string(each.Name), each.Value})
	}
	m.Headers, m.Query = r.readHeaders(&m, headers), r.readConditions(&m, "query parameter", query)
	m.rank = route.Rank{oneIf(m.Exact), len(strings.TrimRight(m.Prefix, "/")), oneIf(spec.Method != nil), len(m.Headers), len(m.Query)}
	if spec.Method != nil && slices.Contains(methods, *spec.Method) {
		m.Headers[":method"] = string(*spec.Method)
	} else if spec.Method != nil {
		r.leaveOut(&m, "the method %s is not one of %s", typed.Quote(string(*spec.Method)), methods)
	}
	return m
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

func (r *ruleReader) readPath(m *match, spec gatewayv1.HTTPPathMatch) {
	kind, path := ptr.Deref(spec.Type, gatewayv1.PathMatchPathPrefix), strings.TrimSpace(ptr.Deref(spec.Value, "/"))
	known := kind == gatewayv1.PathMatchExact || kind == gatewayv1.PathMatchPathPrefix
	if !known {
		r.leaveOut(m, "a path of the type %s is not served: want Exact or PathPrefix", typed.Quote(string(kind)))
		path = urlpath.StartOfPattern(path)
	}
	if !urlpath.IsSendable(path) || len(path) > urlpath.MaxBytes {
		if m.Prefix = "/"; known {
			r.leaveOut(m, "the path %s must start with / and be percent-encoded, with no query", typed.Quote(path))
		}
		return
	}
	if r.cfg.NormalizePaths { // Requests are normalized before they are matched, so /%7Euser would match none.
		path = urlpath.Normalize(path, r.cfg.MergeSlashes)
	}
	m.Prefix, m.Exact = path, kind == gatewayv1.PathMatchExact
	if trimmed := strings.TrimRight(path, "/"); kind == gatewayv1.PathMatchPathPrefix {
		m.Prefix, m.WholeSegments = cmp.Or(trimmed, "/"), trimmed != ""
	}
}

// grpcName is a service's or a method's.
var grpcName = regexp.MustCompile(`^[\w.]{0,1000}$`)

// readGRPCMatch ranks by the lengths of a service and a method, and the number of headers.
func (r *ruleReader) readGRPCMatch(spec gatewayv1.GRPCRouteMatch) (m match) {
	m.Prefix = "/"
	called := ptr.Deref(spec.Method, gatewayv1.GRPCMethodMatch{})
	service, method := strings.TrimPrefix(ptr.Deref(called.Service, ""), "."), ptr.Deref(called.Method, "")
	switch kind := ptr.Deref(called.Type, exactKind); {
	case kind != exactKind:
		r.leaveOut(&m, "a method of the type %s is not served: want Exact", typed.Quote(string(kind)))
		service, method = "", ""
	case !grpcName.MatchString(service) || !grpcName.MatchString(method):
		r.leaveOut(&m, "%s is not a service and a method", typed.Quote(service+"/"+method))
		service, method = "", ""
	case service != "" && method != "":
		m.Prefix, m.Exact = "/"+service+"/"+method, true
	case service != "":
		m.Prefix, m.WholeSegments = "/"+service, true
	case method != "":
		m.Suffix = "/" + method
	}
	var headers []condition
	for _, each := range spec.Headers {
		headers = append(headers, condition{string(ptr.Deref(each.Type, exactKind)), string(each.Name), each.Value})
	}
	m.Headers = r.readHeaders(&m, headers)
	m.rank = route.Rank{0, len(service), len(method), len(m.Headers)}
	return m
}

// readHeaders returns them by their names in lower case.
func (r *ruleReader) readHeaders(m *match, conditions []condition) map[string]string {
	for i, c := range conditions {
		conditions[i].name, conditions[i].value = typed.Header(c.name, c.value)
	}
	headers := r.readConditions(m, "header", conditions)
	if host, asked := headers["host"]; asked {
		headers[":authority"] = host
		delete(headers, "host")
	}
	return headers
}

// readConditions takes the first of those with one name. It never quotes a value, which may be a credential.
func (r *ruleReader) readConditions(m *match, what string, conditions []condition) map[string]string {
	values := map[string]string{}
	for _, c := range conditions {
		switch {
		case values[c.name] != "":
		case c.kind != exactKind:
			r.leaveOut(m, "a %s of the type %s is not served: want Exact", what, typed.Quote(c.kind))
		case c.value == "" || !isHeader(c.name, c.value):
			r.leaveOut(m, "%s %s has a bad name, or a value that is empty, too long or has a control character", what, typed.Quote(c.name))
		default:
			values[c.name] = c.value
		}
	}
	return values
}

func isHeader(name, value string) bool {
	return httpguts.ValidHeaderFieldName(name) && len(name) <= typed.MaxHeaderNameBytes &&
		httpguts.ValidHeaderFieldValue(value) && utf8.ValidString(value) && len(value) <= typed.MaxValueBytes
}
