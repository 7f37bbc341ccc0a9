package envoy

import (
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	"google.golang.org/protobuf/types/known/durationpb"
)

// Remote is a server that the gateway calls on its own behalf.
type Remote struct {
	Cluster string
	// Authority is the server's host:port.
	Authority string
	Path      string
	GRPC      bool
}

func (r Remote) grpcService(timeout time.Duration) *corev3.GrpcService {
	return &corev3.GrpcService{
		TargetSpecifier: &corev3.GrpcService_EnvoyGrpc_{EnvoyGrpc: &corev3.GrpcService_EnvoyGrpc{ClusterName: r.Cluster, Authority: r.Authority}},
		Timeout:         durationpb.New(timeout),
	}
}

// httpURI's scheme means nothing to Envoy: the cluster decides on TLS.
func (r Remote) httpURI(path string, timeout time.Duration) *corev3.HttpUri {
	return &corev3.HttpUri{
		Uri:              "http://" + r.Authority + path,
		HttpUpstreamType: &corev3.HttpUri_Cluster{Cluster: r.Cluster},
		Timeout:          durationpb.New(timeout),
	}
}
