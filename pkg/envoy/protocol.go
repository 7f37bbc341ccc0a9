package envoy

import (
	"cmp"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	httpv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/upstreams/http/v3"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

const (
	protocolOptionsName = "envoy.extensions.upstreams.http.v3.HttpProtocolOptions"
	// streamsPerConnection keeps a burst under a server's stream limit, which Envoy learns only after it has begun to send.
	streamsPerConnection = 100
)

// WithHTTP2 speaks HTTP/2 to the cluster.
func WithHTTP2() ClusterOption {
	return withProtocol(&httpv3.HttpProtocolOptions{UpstreamProtocolOptions: &httpv3.HttpProtocolOptions_ExplicitHttpConfig_{
		ExplicitHttpConfig: &httpv3.HttpProtocolOptions_ExplicitHttpConfig{
			ProtocolConfig: &httpv3.HttpProtocolOptions_ExplicitHttpConfig_Http2ProtocolOptions{Http2ProtocolOptions: http2Options()},
		},
	}})
}

// WithClientProtocol speaks whichever HTTP version the client does, so that both websockets and gRPC get through.
func WithClientProtocol() ClusterOption {
	return withProtocol(&httpv3.HttpProtocolOptions{UpstreamProtocolOptions: &httpv3.HttpProtocolOptions_UseDownstreamProtocolConfig{
		UseDownstreamProtocolConfig: &httpv3.HttpProtocolOptions_UseDownstreamHttpConfig{
			HttpProtocolOptions: &corev3.Http1ProtocolOptions{}, Http2ProtocolOptions: http2Options(),
		},
	}})
}

func withProtocol(options *httpv3.HttpProtocolOptions) ClusterOption {
	return func(cluster *clusterv3.Cluster) {
		cluster.TypedExtensionProtocolOptions = map[string]*anypb.Any{protocolOptionsName: pack(options)}
	}
}

// editProtocol changes the options of the protocol that the cluster has been given, or else of HTTP/1.1.
func editProtocol(cluster *clusterv3.Cluster, edit func(*httpv3.HttpProtocolOptions)) {
	options := &httpv3.HttpProtocolOptions{UpstreamProtocolOptions: &httpv3.HttpProtocolOptions_ExplicitHttpConfig_{
		ExplicitHttpConfig: &httpv3.HttpProtocolOptions_ExplicitHttpConfig{
			ProtocolConfig: &httpv3.HttpProtocolOptions_ExplicitHttpConfig_HttpProtocolOptions{HttpProtocolOptions: &corev3.Http1ProtocolOptions{}},
		},
	}}
	if packed := cluster.GetTypedExtensionProtocolOptions()[protocolOptionsName]; packed != nil {
		_ = packed.UnmarshalTo(options) // withProtocol packed it.
	}
	edit(options)
	withProtocol(options)(cluster)
}

func http1Of(options *httpv3.HttpProtocolOptions) *corev3.Http1ProtocolOptions {
	return cmp.Or(options.GetExplicitHttpConfig().GetHttpProtocolOptions(), options.GetUseDownstreamProtocolConfig().GetHttpProtocolOptions())
}

func http2Of(options *httpv3.HttpProtocolOptions) *corev3.Http2ProtocolOptions {
	return cmp.Or(options.GetExplicitHttpConfig().GetHttp2ProtocolOptions(), options.GetUseDownstreamProtocolConfig().GetHttp2ProtocolOptions())
}

func http2Options() *corev3.Http2ProtocolOptions {
	return &corev3.Http2ProtocolOptions{MaxConcurrentStreams: wrapperspb.UInt32(streamsPerConnection)}
}
