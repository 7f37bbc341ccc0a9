package proxy

import (
	"net/http"
	"slices"
	"strconv"
	"strings"

	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/config/accesslog/v3"
	statsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/access_loggers/stats/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/kourier/kourier/internal/wire"
)

// mostFailureCounters bounds the memory of each metric even if nothing scrapes the gateway, which is when unused ones are dropped.
const mostFailureCounters = 50_000

// serverFaults are the gRPC statuses that stand for a 5xx. UNIMPLEMENTED is left out, since it is a client's 404.
var serverFaults = []accesslogv3.GrpcStatusFilter_Status{
	accesslogv3.GrpcStatusFilter_UNKNOWN, accesslogv3.GrpcStatusFilter_DEADLINE_EXCEEDED, accesslogv3.GrpcStatusFilter_INTERNAL,
	accesslogv3.GrpcStatusFilter_UNAVAILABLE, accesslogv3.GrpcStatusFilter_DATA_LOSS,
}

// failureCounters count the requests that end with an HTTP or gRPC error by their owner, which is a format.
// Only a host that has had one costs any memory. They need Envoy 1.40.
func failureCounters(owner string) []*accesslogv3.AccessLog {
	httpError := statusFilter(accesslogv3.ComparisonFilter_GE, http.StatusBadRequest)
	serverFault := callEndingIn(&accesslogv3.GrpcStatusFilter{Statuses: serverFaults})
	otherFault := callEndingIn(&accesslogv3.GrpcStatusFilter{Exclude: true, Statuses: append(slices.Clip(serverFaults), accesslogv3.GrpcStatusFilter_OK)})
	detailed := func(code string, filter *accesslogv3.AccessLogFilter) *accesslogv3.AccessLog {
		return failureCounter("failed_requests", owner, filter, &statsv3.Config_Tag{Name: "code", ValueFormat: code},
			&statsv3.Config_Tag{Name: "flags", ValueFormat: "%RESPONSE_FLAGS%"}, &statsv3.Config_Tag{Name: "attempts", ValueFormat: "%UPSTREAM_REQUEST_ATTEMPT_COUNT%"})
	}
	// A client that leaves is no failure of the service's. Its flags, DC and DR, are the bits 14 and 28.
	servicesFault := holds(`response.flags / 16384 % 2 + response.flags / 268435456 % 2 == 0`)
	return []*accesslogv3.AccessLog{
		detailed(usualStatus(), eitherOf(httpError, otherFault)),
		// The gRPC status itself is no label, since an application may send any number.
		detailed("grpc-error", serverFault),
		// Enough hosts can use up the series above. This has one for each, so a failing service is counted whatever the others do.
		failureCounter("server_errors", owner, allFilters(eitherOf(statusFilter(accesslogv3.ComparisonFilter_GE, http.StatusInternalServerError), serverFault), servicesFault)),
	}
}

// usualStatus is a format. An application may send any of 600 statuses, so those that HTTP does not define are 4xx and 5xx.
func usualStatus() string {
	var defined []string
	for status := http.StatusOK; status < 600; status++ {
		if status == http.StatusOK || (status >= http.StatusBadRequest && http.StatusText(status) != "") {
			defined = append(defined, strconv.Itoa(status))
		}
	}
	return "%CEL(response.code in [" + strings.Join(defined, ",") + "] ? dyn(response.code) : response.code < 500 ? '4xx' : '5xx')%"
}

// callEndingIn leaves out gRPC-Web, whose status is in the body. Envoy takes a missing status for UNKNOWN.
func callEndingIn(statuses *accesslogv3.GrpcStatusFilter) *accesslogv3.AccessLogFilter {
	return allFilters(
		headerFilter(wire.Header("content-type", wire.StartingWith("application/grpc"))),
		headerFilter(wire.Inverted(wire.HeaderPresent("x-grpc-web"))),
		answered(http.StatusOK),
		&accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_GrpcStatusFilter{GrpcStatusFilter: statuses}})
}

func failureCounter(name, owner string, filter *accesslogv3.AccessLogFilter, tags ...*statsv3.Config_Tag) *accesslogv3.AccessLog {
	counter := &statsv3.Config_Stat{Name: name, Tags: slices.Insert(tags, 0, &statsv3.Config_Tag{Name: "ingress", ValueFormat: owner})}
	return &accesslogv3.AccessLog{
		Name:   "failures",
		Filter: filter,
		ConfigType: &accesslogv3.AccessLog_TypedConfig{TypedConfig: wire.Pack(&statsv3.Config{
			StatsScope: &typev3.Scope{Prefix: "kourier", SharingName: name, EnableEviction: true, MaxCounters: wrapperspb.UInt32(mostFailureCounters)},
			Counters:   []*statsv3.Config_Counter{{Stat: counter, ValueFixed: wrapperspb.UInt64(1)}},
		})},
	}
}
