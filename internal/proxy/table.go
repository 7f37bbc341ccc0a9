package proxy

import (
	"strings"
	"sync"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	luav3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/lua/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/kourier/kourier/internal/probe"
	"github.com/kourier/kourier/internal/wire"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/envoy"
)

// PlainTable is the one table of a gateway without scoped routes.
const PlainTable = "kourier"

const scopeHeader = envoy.ScopeHeader

// scopeFormat is what a request's table is first looked up by: its host. Knative's probes send K-Network-Hash: override. The filter that
// answers is off for ordinary requests, and Envoy turns all filters on when no route matches. So that header's first byte spoils a probe's
// first lookup, and findTable repeats it. The byte may lead to another host's table, but finds no host there: those are matched by :authority.
const scopeFormat = "%REQ(" + probe.HashHeader + "):1%%REQ(:authority)%"

// findTable runs only for a request that matched no route. Reading the route's metadata makes Envoy match again.
const findTable = `
function envoy_on_request(request)
  local headers = request:headers()
  local host = (headers:get(":authority") or ""):lower():gsub(":%d*$", "")
  headers:replace("` + scopeHeader + `", host)
  request:metadata()
  if request:virtualHost():metadata():get("` + wire.OwnerKey + `") == nil then
    headers:replace("` + scopeHeader + `", "` + envoy.FallbackTable + `")
  end
end
`

// findTableInSpace takes the place of findTable where hosts are merged. It stays in the envoy.Space that the role names.
// A merged host has its owners on its routes, so a request that none of those takes goes on to the space's wildcards.
const findTableInSpace = `
function envoy_on_request(request)
  local headers = request:headers()
  local space = headers:get("` + envoy.RoleHeader + `"):match("` + envoy.SpacePattern + `") or ""
  local host = (headers:get(":authority") or ""):lower():gsub(":%d*$", "")
  headers:replace("` + scopeHeader + `", space .. host)
  if request:metadata():get("` + wire.OwnerKey + `") ~= nil then
    return
  end
  local known = request:virtualHost():metadata()
  if known:get("` + envoy.FallThroughKey + `") ~= nil then
    headers:replace("` + scopeHeader + `", space .. "` + envoy.FallenThrough + `")
  elseif known:get("` + wire.OwnerKey + `") == nil then
    headers:replace("` + scopeHeader + `", space .. "` + envoy.FallbackTable + `")
  end
end
`

// policyFilterNames are the same on every listener. Every table needs them, and building the filters is costly.
var policyFilterNames = sync.OnceValue(func() (names []string) {
	for _, filter := range (envoy.Listener{}).PolicyFilters(discovered(TokenFilter(nil))) {
		names = append(names, filter.GetName())
	}
	return names
})

// NewRouteTable returns a table of virtual hosts, each of which should have envoy.WithOwner and envoy.WithAuthorizer.
func NewRouteTable(name string, hosts ...*routev3.VirtualHost) *routev3.RouteConfiguration {
	off := wire.Pack(&routev3.FilterConfig{Disabled: true})
	filters := map[string]*anypb.Any{
		wire.MetadataNamespace: off, wire.IdentityFilter: off, wire.SessionCookieFilter: off,
		wire.AuthorizationFilter: wire.Pack(wire.Exemption()), // See envoy.WithAuthorizer.
	}
	for _, filter := range policyFilterNames() {
		filters[filter] = off
	}
	if name == PlainTable {
		filters[envoy.ProxyErrorFilter(envoy.Plain).GetName()] = wire.Pack(envoy.ProxyErrorScript())
	} else {
		filters[overrideFilterName] = off
	}
	// A health check's host is an address or no name at all, and it finds no route at first unless an Ingress holds even that.
	if name != PlainTable && name != envoy.FallbackTable && name != unnamedHost && !strings.ContainsAny(name[:1], "0123456789") {
		filters[healthFilterName] = off
	}
	return &routev3.RouteConfiguration{
		Name:                     name,
		VirtualHosts:             hosts,
		IgnorePortInHostMatching: true,
		RequestHeadersToRemove:   []string{envoy.RoleHeader, scopeHeader, envoy.ProbeHeader},
		TypedPerFilterConfig:     filters,
	}
}

// NewScope returns the scope that leads to a table named by envoy.TableFor.
func NewScope(table string) *routev3.ScopedRouteConfiguration {
	key := &routev3.ScopedRouteConfiguration_Key{}
	for label := range strings.SplitSeq(table, ".") {
		key.Fragments = append(key.Fragments, &routev3.ScopedRouteConfiguration_Key_Fragment{
			Type: &routev3.ScopedRouteConfiguration_Key_Fragment_StringKey{StringKey: label},
		})
	}
	return &routev3.ScopedRouteConfiguration{Name: table, RouteConfigurationName: table, Key: key}
}

// useScopedRoutes replaces the plain table with one table for each key, so that a change rebuilds only its own. It needs Envoy 1.40.
func useScopedRoutes(manager *hcmv3.HttpConnectionManager, cfg *config.Config, space envoy.Space) {
	setEarly(manager, scopeHeader, string(space)+scopeFormat)
	manager.RouteSpecifier = &hcmv3.HttpConnectionManager_ScopedRoutes{ScopedRoutes: &hcmv3.ScopedRoutes{
		Name: "kourier",
		ScopeKeyBuilder: &hcmv3.ScopedRoutes_ScopeKeyBuilder{
			Fragments: []*hcmv3.ScopedRoutes_ScopeKeyBuilder_FragmentBuilder{hostLabel(0), hostLabel(1)},
		},
		RdsConfigSource: awaitedFromADS(),
		ConfigSpecifier: &hcmv3.ScopedRoutes_ScopedRds{ScopedRds: &hcmv3.ScopedRds{ScopedRdsConfigSource: awaitedFromADS()}},
	}}
	// Without a shared VM, each TLS chain would have one for each thread.
	script := &luav3.Lua{DefaultSourceCode: wire.Inline(findTable), SharedVmId: "kourier"}
	if cfg.MergesHosts() {
		script = &luav3.Lua{DefaultSourceCode: wire.Inline(findTableInSpace), SharedVmId: "kourier_spaces"}
	}
	manager.HttpFilters = append(manager.HttpFilters, wire.HTTPFilter(wire.MetadataNamespace, script))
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
