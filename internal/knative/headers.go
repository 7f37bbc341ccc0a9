package knative

import (
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/http/httpguts"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/pkg/envoy"
)

var pseudoHeaders = []string{":authority", ":method", ":path", ":scheme"}

// appendedHeaders returns the headers to set, by lower-case name.
func (r *reader) appendedHeaders(where string, written map[string]string) (map[string]string, bool) {
	if len(written) > typed.MaxHeaders {
		r.problems.Addf(problem.LimitExceeded, "%s: more than %d appendHeaders", where, typed.MaxHeaders)
		return nil, false
	}
	headers := make(map[string]string, len(written))
	for _, writtenName := range slices.Sorted(maps.Keys(written)) {
		name, value := typed.Header(writtenName, written[writtenName])
		switch {
		case len(name) > typed.MaxHeaderNameBytes || len(value) > typed.MaxValueBytes:
			r.problems.Addf(problem.LimitExceeded, "%s: header %s has a name over %d bytes or a value over %d", where, typed.Quote(writtenName), typed.MaxHeaderNameBytes, typed.MaxValueBytes)
			return nil, false
		case !r.checkHeader(where, name, value):
			return nil, false
		case slices.Contains(typed.FramingHeaders, name):
			r.problems.Addf(problem.InvalidHeader, "%s: header %q cannot be set by appendHeaders", where, name)
			return nil, false
		case strings.HasPrefix(name, "x-envoy-") || strings.HasPrefix(name, "x-kourier-") || typed.SameInCGI(name, envoy.ClaimsHeader):
			// Envoy obeys these even when a route sets them: x-envoy-retry-on would retry the application's own errors.
			r.problems.Addf(problem.HeaderIgnored, "%s: header %q is not set, because it would steer the gateway", where, name)
		default:
			headers[name] = value
		}
	}
	return headers, true
}

// matchedHeaders returns the headers that a request must have, by lower-case name.
func (r *reader) matchedHeaders(where string, written map[string]v1alpha1.HeaderMatch) (map[string]string, bool) {
	headers := make(map[string]string, len(written))
	for _, writtenName := range slices.Sorted(maps.Keys(written)) {
		name, value := typed.Header(writtenName, written[writtenName].Exact)
		if name == "host" {
			name = ":authority"
		}
		checked := name
		if slices.Contains(pseudoHeaders, name) {
			checked = name[1:]
		}
		if !r.checkHeader(where, checked, value) {
			return nil, false
		}
		headers[name] = value
	}
	return headers, true
}

// checkHeader never quotes a value, which may be a credential.
func (r *reader) checkHeader(where, name, value string) bool {
	switch {
	case !httpguts.ValidHeaderFieldName(name):
		r.problems.Addf(problem.InvalidHeader, "%s: %s is not a header name", where, typed.Quote(name))
	case !httpguts.ValidHeaderFieldValue(value) || !utf8.ValidString(value):
		r.problems.Addf(problem.InvalidHeader, "%s: the value of header %s has a line break or another control character", where, typed.Quote(name))
	default:
		return true
	}
	return false
}
