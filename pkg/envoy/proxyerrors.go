package envoy

import (
	_ "embed"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	matchingv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/matching/v3"
	luav3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/lua/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/kourier/kourier/internal/wire"
)

// A retry policy cannot read a body. So a filter between the router and the backend marks each 502 in which one of
// Knative's proxies reports a failed connection, and the policy retries what is marked.
const (
	proxyErrorFilterName = "proxy_errors"

	// failureHeader is the mark. It holds failedDial or failedLater.
	failureHeader = "x-kourier-proxy-error"
	anyFailure    = "failed-"
	failedDial    = anyFailure + "dial"
	failedLater   = anyFailure + "later"
	// waitHeader holds the seconds until the next try. Envoy adds up to half as much again.
	waitHeader = "x-kourier-retry-after"

	// onMarks ends the conditions of a policy that retries what is marked.
	onMarks = ",retriable-headers"

	// outlastedSeconds is a second more than Kubernetes takes to notice a crash. Until it does, the activator
	// prefers the dead pod, which is the least loaded, so retries in quick succession would all fail.
	outlastedSeconds = 3
)

//go:embed proxyerrors.lua
var proxyErrorSource string

// proxyErrorScript has no comments or indentation, because every filter chain may carry a copy.
var proxyErrorScript = strings.NewReplacer(
	"$FAILURE_HEADER", failureHeader, "$FAILED_DIAL", failedDial, "$FAILED_LATER", failedLater, "$WAIT_HEADER", waitHeader,
).Replace(regexp.MustCompile(`(?m)^\s*(--.*\n)?`).ReplaceAllString(proxyErrorSource, ""))

// ProxyErrorFilter is an upstream filter. Its chain is built for each try, so it also follows a route that findTable found.
//
// Envoy gives each copy of a script a VM for each thread, and every certificate's filter chain has a copy of the filter.
// With scoped tables, which need Envoy 1.40, they share one VM. Otherwise the filter has no script, and the one plain table
// supplies it. That also turns it on; see WithProxyErrorFilterOff.
func ProxyErrorFilter(tier Tier) *hcmv3.HttpFilter {
	script := &luav3.Lua{StatPrefix: proxyErrorFilterName}
	if tier == Scoped {
		script.DefaultSourceCode, script.SharedVmId = wire.Inline(proxyErrorScript), proxyErrorFilterName
	}
	filter := wire.HTTPFilter(proxyErrorFilterName, &matchingv3.ExtensionWithMatcher{
		ExtensionConfig: wire.Extension(proxyErrorFilterName, script),
		// Entering Lua is costly. It is needed only for a 502, or to remove a forged mark. This matcher sees a repeated
		// header joined with commas, while the retry policy looks at each value, so the mark may stand anywhere.
		XdsMatcher: wire.SkipWhen(wire.Negated(wire.AnyHolds(wire.ResponseHeaderContains(":status", "502"), wire.ResponseHeaderContains(failureHeader, anyFailure)))),
	})
	filter.Disabled = true
	return filter
}

// ProxyErrorScript is the plain table's setting for ProxyErrorFilter.
func ProxyErrorScript() *luav3.LuaPerRoute {
	return &luav3.LuaPerRoute{Override: &luav3.LuaPerRoute_SourceCode{SourceCode: wire.Inline(proxyErrorScript)}}
}

// WithProxyErrorFilterOff spares a host the cost of the filter behind RetryOnKnativeProxyErrors, which the plain
// table turns on. A later option with that one overrides it.
func WithProxyErrorFilterOff() VirtualHostOption {
	return withFilter(proxyErrorFilterName, &routev3.FilterConfig{Disabled: true})
}

// markProxyErrors turns the filter on for a host, with waits that add up to outlastedSeconds or more.
func markProxyErrors(host *routev3.VirtualHost, attempts uint32) {
	// An empty config turns a filter on, and leaves it the table's settings.
	configureFilter(host, proxyErrorFilterName, &routev3.FilterConfig{Config: &anypb.Any{}})
	waitSeconds := 1 + (outlastedSeconds-1)/max(attempts, 1)
	wait := &structpb.Struct{Fields: map[string]*structpb.Value{waitHeader: structpb.NewStringValue(strconv.Itoa(int(waitSeconds)))}}
	// When the tries run out, the client gets the last 502 as the proxy sent it.
	host.ResponseHeadersToRemove = append(host.ResponseHeadersToRemove, failureHeader, waitHeader)
	host.Routes = slices.Clone(host.Routes)
	for i, route := range host.Routes {
		if route.GetRoute() != nil && !isFor(route, Probes) { // The prober tries again by itself.
			host.Routes[i] = proto.CloneOf(route)
			proto.Merge(host.Routes[i], &routev3.Route{Metadata: &corev3.Metadata{FilterMetadata: map[string]*structpb.Struct{proxyErrorFilterName: wait}}})
		}
	}
}

// retryMarked adds to a policy the responses whose mark starts with failure.
func retryMarked(policy *routev3.RetryPolicy, failure string) {
	policy.RetryOn += onMarks
	policy.RetriableHeaders = []*routev3.HeaderMatcher{wire.Header(failureHeader, wire.StartingWith(failure))}
	policy.RateLimitedRetryBackOff = &routev3.RetryPolicy_RateLimitedRetryBackOff{
		ResetHeaders: []*routev3.RetryPolicy_ResetHeader{{Name: waitHeader, Format: routev3.RetryPolicy_SECONDS}},
	}
}

// removeProxyErrorRetries undoes markProxyErrors and retryMarked. The retries of the gateway's own connections stay.
func removeProxyErrorRetries(host *routev3.VirtualHost) {
	unmark := func(policy *routev3.RetryPolicy) {
		if policy != nil {
			policy.RetryOn, policy.RetriableHeaders, policy.RateLimitedRetryBackOff = strings.TrimSuffix(policy.RetryOn, onMarks), nil, nil
		}
	}
	isMark := func(name string) bool { return name == failureHeader || name == waitHeader }
	WithProxyErrorFilterOff()(host)
	unmark(host.RetryPolicy)
	host.ResponseHeadersToRemove = slices.DeleteFunc(host.ResponseHeadersToRemove, isMark)
	for _, route := range host.Routes {
		unmark(route.GetRoute().GetRetryPolicy())
		delete(route.TypedPerFilterConfig, proxyErrorFilterName)
		delete(route.GetMetadata().GetFilterMetadata(), proxyErrorFilterName)
		if len(route.GetMetadata().GetFilterMetadata()) == 0 {
			route.Metadata = nil
		}
		route.ResponseHeadersToRemove = slices.DeleteFunc(route.ResponseHeadersToRemove, isMark)
	}
}
