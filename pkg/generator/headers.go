package generator

import (
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/http/httpguts"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/pkg/envoy"
)

// framingHeaders could corrupt a backend connection that other tenants' requests share.
var framingHeaders = []string{"host", "connection", "content-length", "keep-alive", "proxy-connection", "te", "transfer-encoding", "upgrade"}

// hyphenate gives one spelling to the names that CGI cannot tell apart.
var hyphenate = strings.NewReplacer("_", "-", ".", "-").Replace

var pseudoHeaders = []string{":authority", ":method", ":path", ":scheme"}

// appendedHeaders returns the headers to set, by lower-case name.
func (t *translation) appendedHeaders(where string, written map[string]string) (map[string]string, bool) {
	if len(written) > maxHeaders {
		t.report(LimitExceeded, "%s: more than %d appendHeaders", where, maxHeaders)
		return nil, false
	}
	headers := make(map[string]string, len(written))
	for _, writtenName := range slices.Sorted(maps.Keys(written)) {
		name, value := normalHeader(writtenName, written[writtenName])
		switch {
		case len(name) > maxNameBytes || len(value) > maxValueBytes:
			t.report(LimitExceeded, "%s: header %s has a name over %d bytes or a value over %d", where, typed.Quote(writtenName), maxNameBytes, maxValueBytes)
			return nil, false
		case !t.checkHeader(where, name, value):
			return nil, false
		case slices.Contains(framingHeaders, name):
			t.report(InvalidHeader, "%s: header %q cannot be set by appendHeaders", where, name)
			return nil, false
		case strings.HasPrefix(name, "x-envoy-") || strings.HasPrefix(name, "x-kourier-") || hyphenate(name) == envoy.ClaimsHeader:
			// Envoy obeys these even when a route sets them: x-envoy-retry-on would retry the application's own errors.
			t.report(HeaderIgnored, "%s: header %q is not set, because it would steer the gateway", where, name)
		default:
			headers[name] = value
		}
	}
	return headers, true
}

// matchedHeaders returns the headers that a request must have, by lower-case name.
func (t *translation) matchedHeaders(where string, written map[string]v1alpha1.HeaderMatch) (map[string]string, bool) {
	headers := make(map[string]string, len(written))
	for _, writtenName := range slices.Sorted(maps.Keys(written)) {
		name, value := normalHeader(writtenName, written[writtenName].Exact)
		if name == "host" {
			name = ":authority"
		}
		checked := name
		if slices.Contains(pseudoHeaders, name) {
			checked = name[1:]
		}
		if !t.checkHeader(where, checked, value) {
			return nil, false
		}
		headers[name] = value
	}
	return headers, true
}

func normalHeader(name, value string) (string, string) {
	return strings.ToLower(strings.TrimSpace(name)), strings.Trim(value, " \t\r\n")
}

// checkHeader never quotes a value, which may be a credential.
func (t *translation) checkHeader(where, name, value string) bool {
	switch {
	case !httpguts.ValidHeaderFieldName(name):
		t.report(InvalidHeader, "%s: %s is not a header name", where, typed.Quote(name))
	case !httpguts.ValidHeaderFieldValue(value) || !utf8.ValidString(value):
		t.report(InvalidHeader, "%s: the value of header %s has a line break or another control character", where, typed.Quote(name))
	default:
		return true
	}
	return false
}
