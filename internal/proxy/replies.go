package proxy

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/config/accesslog/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	celv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/access_loggers/filters/cel/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/grpc/codes"

	"github.com/kourier/kourier/internal/owner"
	"github.com/kourier/kourier/internal/urlpath"
	"github.com/kourier/kourier/internal/wire"
)

// reply changes some of the answers that the gateway makes itself. Its zero fields leave them as they are.
type reply struct {
	when   *accesslogv3.AccessLogFilter
	status uint32
	// body is a format. A gRPC client gets it as the message.
	body string
	// grpc replaces the code that Envoy would derive from the status.
	grpc codes.Code
	// caching replaces no-store, which overrides even a host's response-headers: those are meant for its content.
	caching []*corev3.HeaderValueOption
}

// replies returns what a traffic port makes of the gateway's own answers. The first that fits is used. They depend
// on no setting but the Gateway API's, which drains, since a connection keeps those that it began with, while it gets a new authorizer or issuer at once.
func replies(mergesHosts bool) []reply {
	noToken := answered(http.StatusUnauthorized)
	noKeys := allFilters(eitherOf(noToken, answered(http.StatusForbidden)), holds(refusedForWantOfKeys))
	const tooLarge = "request body too large for max-request-body"
	call := headerFilter(wire.Header("content-type", wire.StartingWith("application/grpc")))
	overBodyLimit := answered(http.StatusRequestEntityTooLarge)
	moved := eitherOf(answered(http.StatusMovedPermanently), answered(http.StatusPermanentRedirect))
	hasNoBody := eitherOf(headerFilter(wire.Header(":method", wire.Exactly(http.MethodGet))), headerFilter(wire.Header(":method", wire.Exactly(http.MethodHead))))
	// A browser would otherwise remember a redirect for good, and a cache behind a balancer that ends TLS would give it to HTTPS clients.
	forAnHour := []*corev3.HeaderValueOption{wire.IfAbsent(wire.SetLiteral("cache-control", "max-age=3600")), wire.AddLiteral("cache-control", "private")}

	ourOwnMove := moved
	if mergesHosts { // An HTTPRoute's redirect has the status that its author chose.
		const metadata = `xds.route_metadata.filter_metadata`
		ourOwnMove = allFilters(moved, holds(fmt.Sprintf(`!('%[2]s' in %[1]s && '%[3]s' in %[1]s['%[2]s'] && %[1]s['%[2]s']['%[3]s'].contains('/%[4]s/'))`,
			metadata, wire.MetadataNamespace, wire.OwnerKey, owner.HTTPRoute)))
	}
	return []reply{
		{when: allFilters(flagged("UAEX"), holds(`response.code_details == 'ext_authz_error'`)), status: http.StatusServiceUnavailable, body: "the external authorizer gave no verdict"},
		// Envoy takes a 202 or a 204 for a refusal, and the client would take it for the application's success.
		{
			when:   allFilters(flagged("UAEX"), statusFilter(accesslogv3.ComparisonFilter_LE, 299), answeredOverHTTP()),
			status: http.StatusBadGateway, body: "the request was not forwarded: the external authorizer must answer 200 to admit it, and has sent another 2xx",
		},
		{when: flagged("UAEX")}, // The authorizer's own refusal, which may have any status.
		{when: noKeys, status: http.StatusServiceUnavailable, body: "tokens cannot be verified yet: their issuer has given no keys"},
		{when: noToken, body: "jwt-issuer asks for a valid bearer token: %LOCAL_REPLY_BODY%"},
		{when: answered(http.StatusForbidden), body: refusalWords()},
		{when: answered(http.StatusTooManyRequests), body: "too many requests for %RESP(" + wire.LimitHeader + ")%"},
		{when: flagged("NR"), body: "nothing is served at this host and path"},
		{when: allFilters(call, overBodyLimit), body: tooLarge, grpc: codes.ResourceExhausted},
		{when: overBodyLimit, body: tooLarge},
		{when: flagged("FI"), body: urlpath.HidesDots},
		// UNAVAILABLE would invite the client to repeat a call that may have taken effect.
		{when: allFilters(call, answered(http.StatusGatewayTimeout)), grpc: codes.DeadlineExceeded},
		{when: allFilters(call, moved), grpc: codes.FailedPrecondition, body: "this service has moved to %RESP(location)%"},
		{when: allFilters(moved, hasNoBody), caching: forAnHour},
		// After a 301, a client repeats a POST as a GET. Routes could choose the status too, but would be twice as many.
		{when: ourOwnMove, status: http.StatusPermanentRedirect},
		{when: statusFilter(accesslogv3.ComparisonFilter_GE, http.StatusOK)},
	}
}

func localReplies(mergesHosts bool) *hcmv3.LocalReplyConfig {
	all := &hcmv3.LocalReplyConfig{}
	for _, r := range replies(mergesHosts) {
		all.Mappers = append(all.Mappers, r.build())
	}
	return all
}

func (r reply) build() *hcmv3.ResponseMapper {
	mapper := &hcmv3.ResponseMapper{Filter: r.when, StatusCode: numberUnlessZero(r.status), HeadersToAdd: r.caching}
	if r.caching == nil {
		mapper.HeadersToAdd = append(mapper.HeadersToAdd, wire.SetLiteral("cache-control", "no-store"))
	}
	if r.grpc != codes.OK {
		mapper.HeadersToAdd = append(mapper.HeadersToAdd, wire.SetLiteral("grpc-status", strconv.Itoa(int(r.grpc))))
	}
	if r.body != "" {
		mapper.BodyFormatOverride = &corev3.SubstitutionFormatString{Format: &corev3.SubstitutionFormatString_TextFormatSource{TextFormatSource: wire.Inline(r.body)}}
	}
	return mapper
}

func answered(status uint32) *accesslogv3.AccessLogFilter {
	return statusFilter(accesslogv3.ComparisonFilter_EQ, status)
}

func flagged(responseFlag string) *accesslogv3.AccessLogFilter {
	return &accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_ResponseFlagFilter{
		ResponseFlagFilter: &accesslogv3.ResponseFlagFilter{Flags: []string{responseFlag}},
	}}
}

// holds evaluates an expression of CEL.
func holds(expression string) *accesslogv3.AccessLogFilter {
	return &accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_ExtensionFilter{ExtensionFilter: &accesslogv3.ExtensionFilter{
		Name:       "envoy.access_loggers.extension_filters.cel",
		ConfigType: &accesslogv3.ExtensionFilter_TypedConfig{TypedConfig: wire.Pack(&celv3.ExpressionFilter{Expression: expression})},
	}}}
}

// refusals say in plain words what each rule means.
var refusals = map[wire.Rule]string{
	wire.SourceRanges: "allow-source-ranges does not admit the address that this request came from",
	wire.Closed:       "closed to everyone, because an access rule is broken or missing; the status of the service says which",
	wire.Issuer:       "jwt-issuer does not accept this token",
	wire.Audiences:    "the token has none of jwt-audiences",
	wire.Claims:       "the token lacks a claim that jwt-claims asks for",
}

// refusalWords is a format. The RBAC filter writes its metadata only after it has answered, so the rule is found in the response's details.
func refusalWords() string {
	var choices strings.Builder
	for _, rule := range slices.Sorted(maps.Keys(refusals)) {
		fmt.Fprintf(&choices, "response.code_details.endsWith('[%s]') ? %q : ", rule, refusals[rule])
	}
	return "%CEL(" + choices.String() + "response.code_details)%"
}
