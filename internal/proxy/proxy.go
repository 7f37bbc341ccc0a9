// Package proxy builds all of a gateway's configuration but its virtual hosts: listeners, connection managers, tables,
// clusters and secrets. Each is made from a plain struct, by one function that has its parts in their one right order.
package proxy

import (
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

func fromADS() *corev3.ConfigSource {
	return &corev3.ConfigSource{
		ResourceApiVersion:    corev3.ApiVersion_V3,
		ConfigSourceSpecifier: &corev3.ConfigSource_Ads{Ads: &corev3.AggregatedConfigSource{}},
	}
}

// awaitedFromADS never gives up waiting, so that a listener cannot start without its routes or keys.
func awaitedFromADS() *corev3.ConfigSource {
	source := fromADS()
	source.InitialFetchTimeout = durationpb.New(0)
	return source
}

func socketAddress(host string, port uint16) *corev3.Address {
	return &corev3.Address{Address: &corev3.Address_SocketAddress{SocketAddress: &corev3.SocketAddress{
		Address:       host,
		PortSpecifier: &corev3.SocketAddress_PortValue{PortValue: uint32(port)},
	}}}
}

// maxHeaderCount replaces Envoy's 100, which cookies and tracing headers can pass. The limit on their bytes bounds the memory.
const maxHeaderCount = 1000

// inKiB rounds up.
func inKiB(bytes uint32) uint32 { return (bytes + 1023) / 1024 }

// http2Limits bounds what one stream can make the gateway keep.
func http2Limits(windowBytes, headerBytes uint32) *corev3.Http2ProtocolOptions {
	options := &corev3.Http2ProtocolOptions{InitialStreamWindowSize: numberUnlessZero(windowBytes)}
	// One header, such as Cookie, may take it all. Envoy accepts only this range here.
	if kiB := inKiB(headerBytes); kiB >= 64 {
		options.MaxHeaderFieldSizeKb = wrapperspb.UInt32(min(kiB, 256))
	}
	return options
}

func keepalive(quietSeconds, intervalSeconds, probes uint32) *corev3.TcpKeepalive {
	return &corev3.TcpKeepalive{
		KeepaliveTime: wrapperspb.UInt32(quietSeconds), KeepaliveInterval: wrapperspb.UInt32(intervalSeconds), KeepaliveProbes: wrapperspb.UInt32(probes),
	}
}

// numberUnlessZero leaves Envoy's default for a limit that is not set.
func numberUnlessZero(n uint32) *wrapperspb.UInt32Value {
	if n == 0 {
		return nil
	}
	return wrapperspb.UInt32(n)
}

func durationUnlessZero(d time.Duration) *durationpb.Duration {
	if d == 0 {
		return nil
	}
	return durationpb.New(d)
}
