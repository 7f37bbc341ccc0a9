package proxy

import (
	"fmt"

	mutationrulesv3 "github.com/envoyproxy/go-control-plane/envoy/config/common/mutation_rules/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	mutationv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/header_mutation/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	headerv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/http/original_ip_detection/custom_header/v3"
	xffv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/http/original_ip_detection/xff/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/kourier/kourier/internal/wire"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/envoy"
)

// clientAddress is the connection's, or its PROXY header's, until Envoy has read X-Forwarded-For. From then on it is the client's.
const clientAddress = "%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%"

// withClientSource adds to a public role how its listener knows its clients. A connection keeps the role that it began
// with, so one that came from a node's address is still distrusted after the Service has been mended.
func withClientSource(role envoy.Role, cfg *config.Config) envoy.Role {
	switch {
	case cfg.BehindBalancer():
		return role.Proxied()
	case cfg.HidesClients():
		return role.Hidden()
	default:
		return role
	}
}

// identifyClient decides whose address a request has, and what the application is told of the client.
func identifyClient(manager *hcmv3.HttpConnectionManager, cfg *config.Config, role envoy.Role) {
	// If the PROXY header says that the client dialled 443, the balancer has ended TLS. Envoy 1.36 and 1.37 ignore this.
	if role == envoy.PublicHTTP && cfg.ProxyProtocol {
		manager.ForwardProtoConfig = &hcmv3.ForwardProtoConfig{HttpsDestinationPorts: []uint32{443}}
	}
	useRemote := cfg.UseRemoteAddress || (cfg.ProxyProtocol && role.IsPublic())
	switch {
	case role.IsPublic() && cfg.ReplacesForwarding():
		replaceForwarding(manager)
		manager.PreserveExternalRequestId = !useRemote
	case role.IsPublic() && cfg.TrustedHops > 0:
		readForwarding(manager, cfg.TrustedHops, useRemote)
	default:
		manager.UseRemoteAddress, manager.XffNumTrustedHops = wrapperspb.Bool(useRemote), cfg.TrustedHops
		// Without use_remote_address, Envoy goes one entry of X-Forwarded-For further to the left, which is one that the client wrote.
		if !useRemote && cfg.TrustedHops > 0 {
			manager.XffNumTrustedHops--
		}
		if role.IsPublic() && cfg.ProxyProtocol {
			setEarly(manager, wire.RealIPHeader, clientAddress)
		}
	}
}

// replaceForwarding is for a listener whose peer is the client. Envoy then overwrites X-Forwarded-Proto itself.
func replaceForwarding(manager *hcmv3.HttpConnectionManager) {
	// Envoy's own entry in X-Forwarded-For would be the gateway's address for a client on loopback.
	manager.UseRemoteAddress, manager.SkipXffAppend = wrapperspb.Bool(true), true
	setEarly(manager, wire.ForwardedForHeader, clientAddress)
	setEarly(manager, wire.RealIPHeader, clientAddress)
	for _, name := range wire.OnlyFromProxies {
		removeEarly(manager, name)
	}
}

// unknownClientHeader always holds wire.UnknownClient.
const unknownClientHeader = "x-kourier-unknown-client"

// withoutPort is a format that gives the address in an entry such as 192.0.2.1:50123 or [2001:db8::1]:50123, which Envoy
// cannot read. The entry is followed by so many others. The expression is compiled at each use, so cheaper tests go first.
func withoutPort(later uint32) string {
	const list = `request.headers['` + wire.ForwardedForHeader + `']`
	pattern := fmt.Sprintf(`(?:^|,)[ \t]*(?:([\d.]+):\d+|\[([[:xdigit:]:.]+)\](?::\d+)?)[ \t]*(?:,[\t-+\--~]*){%d}$`, later)
	return fmt.Sprintf(`%%CEL(%[1]s.contains(':') && (%[1]s.contains('.') || %[1]s.contains('[')) ? re.extract(%[1]s, r'%[2]s', r'\1\2') : '')%%`, list, pattern)
}

// readForwarding is for a listener behind proxies. The client is the entry of X-Forwarded-For that the outermost wrote. If that is
// missing or no address, Envoy by itself would take the nearest proxy for the client, and a private range would admit anyone.
func readForwarding(manager *hcmv3.HttpConnectionManager, hops uint32, useRemote bool) {
	fromHeader := func(name string) *corev3.TypedExtensionConfig {
		return wire.Extension(name, &headerv3.CustomHeaderConfig{HeaderName: name})
	}
	manager.OriginalIpDetectionExtensions = []*corev3.TypedExtensionConfig{ // The first that finds an address wins.
		wire.Extension("xff", &xffv3.XffConfig{XffNumTrustedHops: hops - 1, SkipXffAppend: wrapperspb.Bool(!useRemote)}),
		fromHeader(wire.RealIPHeader),
		fromHeader(unknownClientHeader),
	}
	// A client's X-Real-IP has been removed, and an empty value changes nothing. So it becomes the entry without its port; failing that
	// one byte, which is no address; and only for a request that has passed no proxy, the connection's address.
	setEarly(manager, wire.RealIPHeader, "%REQ("+wire.ForwardedForHeader+"):1%")
	setEarly(manager, wire.RealIPHeader, withoutPort(hops-1))
	mutateEarly(manager, wire.Setting(wire.IfAbsent(wire.SetFormatted(wire.RealIPHeader, clientAddress))))
	setEarly(manager, unknownClientHeader, wire.UnknownClient)

	found := []*mutationrulesv3.HeaderMutation{wire.Removing(unknownClientHeader), wire.Setting(wire.SetFormatted(wire.RealIPHeader, clientAddress))}
	if useRemote { // The rest of what use_remote_address does, which Envoy forbids beside those extensions.
		removeEarly(manager, "x-request-id")
		found = append(found, wire.Setting(wire.SetFormatted("x-envoy-external-address", clientAddress)))
	}
	manager.HttpFilters = append(manager.HttpFilters, wire.HTTPFilter("client", &mutationv3.HeaderMutation{Mutations: &mutationv3.Mutations{RequestMutations: found}}))
}
