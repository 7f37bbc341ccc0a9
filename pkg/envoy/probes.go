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

	"github.com/kourier/kourier/internal/probe"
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

// admitOnlyProbes answers 404 to all other requests. In return, probes may take the routes of cluster-local traffic,
// so that most hosts need no route for them.
func admitOnlyProbes(manager *hcmv3.HttpConnectionManager) {
	var conditions []*rbacv3.Principal
	required := probe.Headers()
	for _, name := range slices.Sorted(maps.Keys(required)) {
		conditions = append(conditions, sentWith(header(name, exactly(required[name]))))
	}
	manager.HttpFilters = append(manager.HttpFilters, httpFilter("only_probes", admitting(allOf(conditions...)).GetRbac()))
	replies := allocated(&manager.LocalReplyConfig)
	replies.Mappers = slices.Insert(replies.Mappers, 0, &hcmv3.ResponseMapper{
		Filter: statusFilter(accesslogv3.ComparisonFilter_EQ, http.StatusForbidden), StatusCode: wrapperspb.UInt32(http.StatusNotFound), Body: inline("only probes are served here"),
	})

	setEarly(manager, RoleHeader, string(checkedProbing))
}
