package envoy

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"

	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/config/accesslog/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	streamv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/access_loggers/stream/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/types/known/structpb"
)

const (
	originalHostHeader = "x-envoy-original-host"
	requestedHost      = "%REQ(" + originalHostHeader + "?:authority)%"

	// usualTemplate is Envoy's default, but with the host as it was before a rewrite.
	usualTemplate = `[%START_TIME%] "%REQ(:METHOD)% %REQ(X-ENVOY-ORIGINAL-PATH?:PATH)% %PROTOCOL%" %RESPONSE_CODE% %RESPONSE_FLAGS% ` +
		`%BYTES_RECEIVED% %BYTES_SENT% %DURATION% %RESP(X-ENVOY-UPSTREAM-SERVICE-TIME)% "%REQ(X-FORWARDED-FOR)%" ` +
		`"%REQ(USER-AGENT)%" "%REQ(X-REQUEST-ID)%" "` + requestedHost + `" "%UPSTREAM_HOST%"`
)

// AccessLog describes the log on standard output. Health checks are never in it.
type AccessLog struct {
	// Template is an Envoy format string; empty means Envoy's usual fields.
	Template string
	// JSON replaces the template with an object of the usual fields, and of Fields.
	JSON bool
	// Fields maps further JSON keys to Envoy format strings.
	Fields     map[string]string
	ErrorsOnly bool
	// Except leaves out the requests that have all of these header values.
	Except map[string]string
}

// WithAccessLog logs requests.
func WithAccessLog(log AccessLog) ManagerOption {
	return func(manager *hcmv3.HttpConnectionManager) {
		removeEarly(manager, originalHostHeader)
		manager.AccessLog = []*accesslogv3.AccessLog{{
			Name:   "envoy.access_loggers.stdout",
			Filter: log.filter(),
			ConfigType: &accesslogv3.AccessLog_TypedConfig{TypedConfig: pack(&streamv3.StdoutAccessLog{
				AccessLogFormat: &streamv3.StdoutAccessLog_LogFormat{LogFormat: log.format()},
			})},
		}}
	}
}

func (l AccessLog) format() *corev3.SubstitutionFormatString {
	if !l.JSON {
		line := strings.TrimSuffix(cmp.Or(l.Template, usualTemplate), "\n") + "\n"
		return &corev3.SubstitutionFormatString{Format: &corev3.SubstitutionFormatString_TextFormatSource{TextFormatSource: inline(line)}}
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
		"client":         "%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%",
		"user_agent":     "%REQ(user-agent)%",
		"request_id":     "%REQ(x-request-id)%",
		"upstream":       "%UPSTREAM_HOST%",
		"ingress":        hostMetadata(ownerKey),
	}
	maps.Copy(formats, l.Fields)
	object := &structpb.Struct{Fields: map[string]*structpb.Value{}}
	for key, format := range formats {
		object.Fields[key] = structpb.NewStringValue(format)
	}
	return &corev3.SubstitutionFormatString{Format: &corev3.SubstitutionFormatString_JsonFormat{JsonFormat: object}}
}

func (l AccessLog) filter() *accesslogv3.AccessLogFilter {
	all := []*accesslogv3.AccessLogFilter{{FilterSpecifier: &accesslogv3.AccessLogFilter_NotHealthCheckFilter{}}}
	if l.ErrorsOnly {
		all = append(all, eitherOf(
			&accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_ResponseFlagFilter{}},
			statusFilter(accesslogv3.ComparisonFilter_GE, http.StatusBadRequest)))
	}
	var differences []*accesslogv3.AccessLogFilter
	for _, name := range slices.Sorted(maps.Keys(l.Except)) {
		differs := header(name, exactly(l.Except[name]))
		differs.InvertMatch, differs.TreatMissingHeaderAsEmpty = true, true
		differences = append(differences, headerFilter(differs))
	}
	if len(differences) > 0 {
		all = append(all, eitherOf(differences...))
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
	if len(filters) == 1 {
		return filters[0]
	}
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
