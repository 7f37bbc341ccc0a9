package proxy

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/config/accesslog/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	statsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/access_loggers/stats/v3"
	streamv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/access_loggers/stream/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/wrapperspb"
	knativeheader "knative.dev/networking/pkg/http/header"

	"github.com/kourier/kourier/internal/probe"
	"github.com/kourier/kourier/internal/wire"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/envoy"
)

const (
	originalHostHeader = "x-envoy-original-host"
	requestedHost      = "%REQ(" + originalHostHeader + "?:authority)%"

	// usualTemplate is Envoy's default, but with the host as it was before a rewrite.
	usualTemplate = `[%START_TIME%] "%REQ(:METHOD)% %REQ(X-ENVOY-ORIGINAL-PATH?:PATH)% %PROTOCOL%" %RESPONSE_CODE% %RESPONSE_FLAGS% ` +
		`%BYTES_RECEIVED% %BYTES_SENT% %DURATION% %RESP(X-ENVOY-UPSTREAM-SERVICE-TIME)% "%REQ(X-FORWARDED-FOR)%" ` +
		`"%REQ(USER-AGENT)%" "%REQ(X-REQUEST-ID)%" "` + requestedHost + `" "%UPSTREAM_HOST%"`
)

// accessLog writes to standard output.
func accessLog(log config.AccessLog, role envoy.Role) *accesslogv3.AccessLog {
	return &accesslogv3.AccessLog{
		Name:   "envoy.access_loggers.stdout",
		Filter: logFilter(log, role),
		ConfigType: &accesslogv3.AccessLog_TypedConfig{TypedConfig: wire.Pack(&streamv3.StdoutAccessLog{
			AccessLogFormat: &streamv3.StdoutAccessLog_LogFormat{LogFormat: logFormat(log)},
		})},
	}
}

func logFormat(l config.AccessLog) *corev3.SubstitutionFormatString {
	if !l.JSON {
		line := strings.TrimSuffix(cmp.Or(l.Template, usualTemplate), "\n") + "\n"
		return &corev3.SubstitutionFormatString{Format: &corev3.SubstitutionFormatString_TextFormatSource{TextFormatSource: wire.Inline(line)}}
	}
	formats := map[string]string{
		"time":           "%START_TIME%",
		"method":         "%REQ(:method)%",
		"host":           requestedHost,
		"path":           "%REQ(:path)%",
		"protocol":       "%PROTOCOL%",
		"status":         "%RESPONSE_CODE%",
		"response_flags": "%RESPONSE_FLAGS%",
		"details":        "%RESPONSE_CODE_DETAILS%",
		"attempts":       "%UPSTREAM_REQUEST_ATTEMPT_COUNT%",
		"duration_ms":    "%DURATION%",
		"bytes_received": "%BYTES_RECEIVED%",
		"bytes_sent":     "%BYTES_SENT%",
		"client":         clientAddress,
		"user_agent":     "%REQ(user-agent)%",
		"request_id":     "%REQ(x-request-id)%",
		"upstream":       "%UPSTREAM_HOST%",
		"ingress":        wire.HostMetadata(wire.OwnerKey),
		"revision":       "%REQ(" + wire.RevisionHeader + ")%",
	}
	object := &structpb.Struct{Fields: map[string]*structpb.Value{}}
	for key, format := range formats {
		object.Fields[key] = structpb.NewStringValue(format)
	}
	return &corev3.SubstitutionFormatString{Format: &corev3.SubstitutionFormatString_JsonFormat{JsonFormat: object}}
}

func logFilter(l config.AccessLog, role envoy.Role) *accesslogv3.AccessLogFilter {
	all := []*accesslogv3.AccessLogFilter{{FilterSpecifier: &accesslogv3.AccessLogFilter_NotHealthCheckFilter{}}}
	if l.ErrorsOnly {
		all = append(all, eitherOf(
			&accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_ResponseFlagFilter{}},
			statusFilter(accesslogv3.ComparisonFilter_GE, http.StatusBadRequest)))
	}
	// A probe that comes back through the gateway crosses this listener, and is left out of its log.
	// The public listeners log everything, or a client could hide its requests by posing as a probe.
	if role == envoy.LocalHTTP {
		lacks := func(name, value string) *accesslogv3.AccessLogFilter {
			differs := wire.Inverted(wire.Header(name, wire.Exactly(value)))
			differs.TreatMissingHeaderAsEmpty = true
			return headerFilter(differs)
		}
		all = append(all, eitherOf(lacks(":path", probe.Path), lacks(probe.MarkHeader, knativeheader.ProbeValue)))
	}
	return allFilters(all...)
}

func allFilters(filters ...*accesslogv3.AccessLogFilter) *accesslogv3.AccessLogFilter {
	if len(filters) == 1 {
		return filters[0]
	}
	return &accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_AndFilter{AndFilter: &accesslogv3.AndFilter{Filters: filters}}}
}

func eitherOf(filters ...*accesslogv3.AccessLogFilter) *accesslogv3.AccessLogFilter {
	return &accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_OrFilter{OrFilter: &accesslogv3.OrFilter{Filters: filters}}}
}

func statusFilter(op accesslogv3.ComparisonFilter_Op, status uint32) *accesslogv3.AccessLogFilter {
	return &accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_StatusCodeFilter{
		StatusCodeFilter: &accesslogv3.StatusCodeFilter{Comparison: &accesslogv3.ComparisonFilter{
			Op: op, Value: &corev3.RuntimeUInt32{DefaultValue: status, RuntimeKey: "kourier.status"}, // Older Envoys want a key.
		}},
	}}
}

func headerFilter(matcher *routev3.HeaderMatcher) *accesslogv3.AccessLogFilter {
	return &accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_HeaderFilter{HeaderFilter: &accesslogv3.HeaderFilter{Header: matcher}}}
}

// mostFailureCounters bounds their memory even if nothing scrapes the gateway, which is when unused ones are dropped.
const mostFailureCounters = 50_000

// serverFaults are the gRPC statuses that stand for a 5xx. UNIMPLEMENTED is left out, since it is a client's 404.
var serverFaults = []accesslogv3.GrpcStatusFilter_Status{
	accesslogv3.GrpcStatusFilter_UNKNOWN, accesslogv3.GrpcStatusFilter_DEADLINE_EXCEEDED, accesslogv3.GrpcStatusFilter_INTERNAL,
	accesslogv3.GrpcStatusFilter_UNAVAILABLE, accesslogv3.GrpcStatusFilter_DATA_LOSS,
}

// failureCounters count the requests that end with an HTTP or gRPC error by their host's owner, as kourier.failed_requests.
// Only a host that has had one costs any memory. It needs Envoy 1.40.
func failureCounters() []*accesslogv3.AccessLog {
	httpError := statusFilter(accesslogv3.ComparisonFilter_GE, http.StatusBadRequest)
	serverFault := &accesslogv3.GrpcStatusFilter{Statuses: serverFaults}
	otherFault := &accesslogv3.GrpcStatusFilter{Exclude: true, Statuses: append(slices.Clip(serverFaults), accesslogv3.GrpcStatusFilter_OK)}
	return []*accesslogv3.AccessLog{
		failureCounter("%RESPONSE_CODE%", eitherOf(httpError, callEndingIn(otherFault))),
		// The gRPC status itself is no label, since an application may send any number.
		failureCounter("grpc-error", callEndingIn(serverFault)),
	}
}

// callEndingIn leaves out gRPC-Web, whose status is in the body. Envoy takes a missing status for UNKNOWN.
func callEndingIn(statuses *accesslogv3.GrpcStatusFilter) *accesslogv3.AccessLogFilter {
	return allFilters(
		headerFilter(wire.Header("content-type", wire.StartingWith("application/grpc"))),
		headerFilter(wire.Inverted(wire.HeaderPresent("x-grpc-web"))),
		answered(http.StatusOK),
		&accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_GrpcStatusFilter{GrpcStatusFilter: statuses}})
}

func failureCounter(code string, filter *accesslogv3.AccessLogFilter) *accesslogv3.AccessLog {
	counter := &statsv3.Config_Stat{Name: "failed_requests", Tags: []*statsv3.Config_Tag{
		{Name: "ingress", ValueFormat: wire.HostMetadata(wire.OwnerKey)},
		{Name: "code", ValueFormat: code},
		{Name: "flags", ValueFormat: "%RESPONSE_FLAGS%"},
		{Name: "attempts", ValueFormat: "%UPSTREAM_REQUEST_ATTEMPT_COUNT%"},
	}}
	return &accesslogv3.AccessLog{
		Name:   "failures",
		Filter: filter,
		ConfigType: &accesslogv3.AccessLog_TypedConfig{TypedConfig: wire.Pack(&statsv3.Config{
			StatsScope: &typev3.Scope{Prefix: "kourier", SharingName: "kourier", EnableEviction: true, MaxCounters: wrapperspb.UInt32(mostFailureCounters)},
			Counters:   []*statsv3.Config_Counter{{Stat: counter, ValueFixed: wrapperspb.UInt64(1)}},
		})},
	}
}
