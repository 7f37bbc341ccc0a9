package envoy

import (
	"net/http"
	"slices"

	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/config/accesslog/v3"
	statsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/access_loggers/stats/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// mostFailureCounters bounds their memory even if nothing scrapes the gateway, which is when unused ones are dropped.
const mostFailureCounters = 50_000

// serverFaults are the gRPC statuses that stand for a 5xx. UNIMPLEMENTED is left out, since it is a client's 404.
var serverFaults = []accesslogv3.GrpcStatusFilter_Status{
	accesslogv3.GrpcStatusFilter_UNKNOWN, accesslogv3.GrpcStatusFilter_DEADLINE_EXCEEDED, accesslogv3.GrpcStatusFilter_INTERNAL,
	accesslogv3.GrpcStatusFilter_UNAVAILABLE, accesslogv3.GrpcStatusFilter_DATA_LOSS,
}

// WithFailureCounts counts the requests that end with an HTTP or gRPC error by their host's owner, as kourier.failed_requests.
// Only a host that has had one costs any memory. It needs Envoy 1.40, and comes after WithAccessLog.
func WithFailureCounts() ManagerOption {
	httpError := statusFilter(accesslogv3.ComparisonFilter_GE, http.StatusBadRequest)
	serverFault := &accesslogv3.GrpcStatusFilter{Statuses: serverFaults}
	otherFault := &accesslogv3.GrpcStatusFilter{Exclude: true, Statuses: append(slices.Clip(serverFaults), accesslogv3.GrpcStatusFilter_OK)}
	return func(manager *hcmv3.HttpConnectionManager) {
		manager.AccessLog = append(manager.AccessLog,
			failureCounter("%RESPONSE_CODE%", eitherOf(httpError, callEndingIn(otherFault))),
			// The gRPC status itself is no label, since an application may send any number.
			failureCounter("grpc-error", callEndingIn(serverFault)))
	}
}

// callEndingIn leaves out gRPC-Web, whose status is in the body. Envoy takes a missing status for UNKNOWN.
func callEndingIn(statuses *accesslogv3.GrpcStatusFilter) *accesslogv3.AccessLogFilter {
	return allFilters(
		headerFilter(header("content-type", startingWith("application/grpc"))),
		headerFilter(inverted(headerPresent("x-grpc-web"))),
		statusFilter(accesslogv3.ComparisonFilter_EQ, http.StatusOK),
		&accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_GrpcStatusFilter{GrpcStatusFilter: statuses}})
}

func failureCounter(code string, filter *accesslogv3.AccessLogFilter) *accesslogv3.AccessLog {
	counter := &statsv3.Config_Stat{Name: "failed_requests", Tags: []*statsv3.Config_Tag{
		{Name: "ingress", ValueFormat: hostMetadata(ownerKey)},
		{Name: "code", ValueFormat: code},
		{Name: "flags", ValueFormat: "%RESPONSE_FLAGS%"},
		{Name: "attempts", ValueFormat: "%UPSTREAM_REQUEST_ATTEMPT_COUNT%"},
	}}
	return &accesslogv3.AccessLog{
		Name:   "failures",
		Filter: filter,
		ConfigType: &accesslogv3.AccessLog_TypedConfig{TypedConfig: pack(&statsv3.Config{
			StatsScope: &typev3.Scope{Prefix: "kourier", SharingName: "kourier", EnableEviction: true, MaxCounters: wrapperspb.UInt32(mostFailureCounters)},
			Counters:   []*statsv3.Config_Counter{{Stat: counter, ValueFixed: wrapperspb.UInt64(1)}},
		})},
	}
}
