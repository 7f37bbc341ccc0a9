package envoy

import (
	"maps"
	"net/http"
	"slices"

	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/config/accesslog/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	rbacv3 "github.com/envoyproxy/go-control-plane/envoy/config/rbac/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// WithLocalReplyMark overwrites a header of every response that the gateway makes up itself with prefix and the cause.
func WithLocalReplyMark(name, prefix string) ManagerOption {
	return func(manager *hcmv3.HttpConnectionManager) {
		manager.LocalReplyConfig = &hcmv3.LocalReplyConfig{Mappers: []*hcmv3.ResponseMapper{{
			Filter:       &accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_NotHealthCheckFilter{}},
			HeadersToAdd: []*corev3.HeaderValueOption{setFormatted(name, prefix+"%RESPONSE_CODE_DETAILS%")},
		}}}
	}
}

// WithOnlyProbes answers 404 unless a request has all the required headers. In return, those that do may take the routes
// of cluster-local traffic, so that most hosts need no route for probes. They are given the overwritten headers first.
// It is for the role Probing, and comes after WithLocalReplyMark.
func WithOnlyProbes(required, overwritten map[string]string) ManagerOption {
	var conditions []*rbacv3.Principal
	for _, name := range slices.Sorted(maps.Keys(required)) {
		conditions = append(conditions, sentWith(header(name, exactly(required[name]))))
	}
	return func(manager *hcmv3.HttpConnectionManager) {
		manager.HttpFilters = append(manager.HttpFilters, httpFilter("only_probes", admitting(allOf(conditions...)).GetRbac()))
		replies := allocated(&manager.LocalReplyConfig)
		replies.Mappers = slices.Insert(replies.Mappers, 0, &hcmv3.ResponseMapper{
			Filter: statusFilter(accesslogv3.ComparisonFilter_EQ, http.StatusForbidden), StatusCode: wrapperspb.UInt32(http.StatusNotFound), Body: inline("only probes are served here"),
		})

		setEarly(manager, RoleHeader, string(checkedProbing))
		for _, name := range slices.Sorted(maps.Keys(overwritten)) {
			setEarly(manager, name, overwritten[name])
		}
	}
}
