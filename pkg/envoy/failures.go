package envoy

import (
	"net/http"

	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/config/accesslog/v3"
	statsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/access_loggers/stats/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// mostFailureCounters bounds their memory even if nothing scrapes the gateway, which is when unused ones are dropped.
const mostFailureCounters = 50_000

// WithFailureCounts counts the requests that end with an HTTP or gRPC error by their host's owner, as kourier.failed_requests.
// Only a host that has had one costs any memory. It needs Envoy 1.40, and comes after WithAccessLog.
func WithFailureCounts() ManagerOption {
	// No label is text that a client or an application chooses.
	counter := &statsv3.Config_Stat{Name: "failed_requests", Tags: []*statsv3.Config_Tag{
		{Name: "ingress", ValueFormat: hostOwner},
		{Name: "code", ValueFormat: "%RESPONSE_CODE%"},
		{Name: "flags", ValueFormat: "%RESPONSE_FLAGS%"},
		{Name: "attempts", ValueFormat: "%UPSTREAM_REQUEST_ATTEMPT_COUNT%"},
	}}
	// Envoy takes a response with no gRPC status for a failure. That of gRPC-Web is in the body, where it does not look.
	failedCall := allFilters(
		headerFilter(header("content-type", startingWith("application/grpc"))),
		headerFilter(inverted(headerPresent("x-grpc-web"))),
		&accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_GrpcStatusFilter{
			GrpcStatusFilter: &accesslogv3.GrpcStatusFilter{Exclude: true, Statuses: []accesslogv3.GrpcStatusFilter_Status{accesslogv3.GrpcStatusFilter_OK}},
		}})
	return func(manager *hcmv3.HttpConnectionManager) {
		manager.AccessLog = append(manager.AccessLog, &accesslogv3.AccessLog{
			Name:   "failures",
			Filter: eitherOf(statusFilter(accesslogv3.ComparisonFilter_GE, http.StatusBadRequest), failedCall),
			ConfigType: &accesslogv3.AccessLog_TypedConfig{TypedConfig: pack(&statsv3.Config{
				StatsScope: &typev3.Scope{Prefix: "kourier", SharingName: "kourier", EnableEviction: true, MaxCounters: wrapperspb.UInt32(mostFailureCounters)},
				Counters:   []*statsv3.Config_Counter{{Stat: counter, ValueFixed: wrapperspb.UInt64(1)}},
			})},
		})
	}
}
