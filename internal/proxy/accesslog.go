package proxy

import (
	"cmp"
	"net/http"
	"strings"

	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/config/accesslog/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	streamv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/access_loggers/stream/v3"
	"google.golang.org/protobuf/types/known/structpb"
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

// ownerFormat gives the owner of a request's route or, failing that, of its host.
func ownerFormat(cfg *config.Config) string {
	if !cfg.MergesHosts() {
		return wire.HostMetadata(wire.OwnerKey)
	}
	const key = wire.MetadataNamespace + ":" + wire.OwnerKey
	return `%COALESCE({"operators":[{"command":"METADATA","param":"ROUTE:` + key + `"},{"command":"METADATA","param":"VIRTUAL_HOST:` + key + `"}]})%`
}

// accessLog writes to standard output.
func accessLog(log config.AccessLog, role envoy.Role, owner string) *accesslogv3.AccessLog {
	return &accesslogv3.AccessLog{
		Name:   "envoy.access_loggers.stdout",
		Filter: logFilter(log, role),
		ConfigType: &accesslogv3.AccessLog_TypedConfig{TypedConfig: wire.Pack(&streamv3.StdoutAccessLog{
			AccessLogFormat: &streamv3.StdoutAccessLog_LogFormat{LogFormat: logFormat(log, owner)},
		})},
	}
}

func logFormat(l config.AccessLog, owner string) *corev3.SubstitutionFormatString {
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
		"ingress":        owner,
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
