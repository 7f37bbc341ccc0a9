package envoy

import (
	"strings"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	luav3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/lua/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/kourier/kourier/internal/probe"
)

const (
	// PlainTable is the one table of a gateway without scoped routes.
	PlainTable = "kourier"
	// FallbackTable holds the domains that have no key of their own: wildcards and single labels.
	FallbackTable = "*.*"
)

// scopeFormat is what a request's table is first looked up by: its host. A request with Knative's hash header gets that header's
// first byte in front, so that it matches no route at first. No table then turns any filter off, so the one that hands out the
// hash runs. The byte may lead to another host's table, but finds no host there: those are still matched by :authority.
const scopeFormat = "%REQ(" + probe.HashHeader + "):1%%REQ(:authority)%"

// findTable runs only for a request that matched no route. Reading the route's metadata makes Envoy match again.
const findTable = `
function envoy_on_request(request)
  local headers = request:headers()
  local host = (headers:get(":authority") or ""):lower():gsub(":%d*$", "")
  headers:replace("` + scopeHeader + `", host)
  request:metadata()
  if request:virtualHost():metadata():get("` + ownerKey + `") == nil then
    headers:replace("` + scopeHeader + `", "` + FallbackTable + `")
  end
end
`

// TableFor returns the name of the scoped table that a lower-case domain belongs in: its first two labels.
func TableFor(domain string) string {
	first, rest, found := strings.Cut(domain, ".")
	if !found || first == "*" {
		return FallbackTable
	}
	second, _, _ := strings.Cut(rest, ".")
	return domain[:len(first)+1+len(second)]
}

// NewRouteTable returns a table of virtual hosts, each of which should have WithOwner.
func NewRouteTable(name string, hosts ...*routev3.VirtualHost) *routev3.RouteConfiguration {
	off := pack(&routev3.FilterConfig{Disabled: true})
	filters := map[string]*anypb.Any{metadataNamespace: off, tokenFilterName: off}
	for _, filter := range policyFilters {
		filters[filter.GetName()] = off
	}
	if name == PlainTable {
		filters[proxyErrorFilterName] = pack(plainTableScript())
	} else {
		filters[overrideFilterName] = off
	}
	return &routev3.RouteConfiguration{
		Name:                     name,
		VirtualHosts:             hosts,
		IgnorePortInHostMatching: true,
		RequestHeadersToRemove:   []string{RoleHeader, scopeHeader, ProbeHeader},
		TypedPerFilterConfig:     filters,
	}
}

// NewScope returns the scope that leads to a table named by TableFor.
func NewScope(table string) *routev3.ScopedRouteConfiguration {
	key := &routev3.ScopedRouteConfiguration_Key{}
	for label := range strings.SplitSeq(table, ".") {
		key.Fragments = append(key.Fragments, &routev3.ScopedRouteConfiguration_Key_Fragment{
			Type: &routev3.ScopedRouteConfiguration_Key_Fragment_StringKey{StringKey: label},
		})
	}
	return &routev3.ScopedRouteConfiguration{Name: table, RouteConfigurationName: table, Key: key}
}

// WithScopedRoutes replaces the plain table with one table for each key, so that a change rebuilds
// only its own. It needs Envoy 1.40, and comes before the options that read a host's settings.
func WithScopedRoutes() ManagerOption {
	return func(manager *hcmv3.HttpConnectionManager) {
		setEarly(manager, scopeHeader, scopeFormat)
		manager.RouteSpecifier = &hcmv3.HttpConnectionManager_ScopedRoutes{ScopedRoutes: &hcmv3.ScopedRoutes{
			Name: "kourier",
			ScopeKeyBuilder: &hcmv3.ScopedRoutes_ScopeKeyBuilder{
				Fragments: []*hcmv3.ScopedRoutes_ScopeKeyBuilder_FragmentBuilder{hostLabel(0), hostLabel(1)},
			},
			RdsConfigSource: awaitedFromADS(),
			ConfigSpecifier: &hcmv3.ScopedRoutes_ScopedRds{ScopedRds: &hcmv3.ScopedRds{ScopedRdsConfigSource: awaitedFromADS()}},
		}}
		// Without a shared VM, each TLS chain would have one for each thread.
		manager.HttpFilters = append(manager.HttpFilters,
			httpFilter(metadataNamespace, &luav3.Lua{DefaultSourceCode: inline(findTable), SharedVmId: "kourier"}))
	}
}

func hostLabel(index uint32) *hcmv3.ScopedRoutes_ScopeKeyBuilder_FragmentBuilder {
	return &hcmv3.ScopedRoutes_ScopeKeyBuilder_FragmentBuilder{
		Type: &hcmv3.ScopedRoutes_ScopeKeyBuilder_FragmentBuilder_HeaderValueExtractor_{
			HeaderValueExtractor: &hcmv3.ScopedRoutes_ScopeKeyBuilder_FragmentBuilder_HeaderValueExtractor{
				Name:             scopeHeader,
				ElementSeparator: ".",
				ExtractType:      &hcmv3.ScopedRoutes_ScopeKeyBuilder_FragmentBuilder_HeaderValueExtractor_Index{Index: index},
			},
		},
	}
}
