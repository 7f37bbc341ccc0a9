package generator

import (
	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/pkg/envoy"
)

const disableHTTP2Annotation, grpcWebAnnotation = "disable-http2", "grpc-web"

// disableHTTP2Policy has no option: it chooses another cluster.
func disableHTTP2Policy(p *policies) {
	read(p, &p.disableHTTP2, typed.Bool, annotation{disableHTTP2Annotation, "false", "Speak HTTP/1.1 to the backends, whatever their ports say."})
}

func grpcWebPolicy(p *policies) {
	read(p, &p.grpcWeb, typed.Bool, annotation{grpcWebAnnotation, "false", "Translate gRPC-Web to gRPC. The backend's port must speak HTTP/2."})
	if p.grpcWeb {
		p.apply(envoy.WithGRPCWeb(), summary("grpc-web: translated to gRPC"))
	}
}
