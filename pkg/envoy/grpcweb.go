package envoy

const grpcWebFilterName = "grpc_web"

// WithGRPCWeb turns browsers' gRPC-Web calls into gRPC for the backend.
func WithGRPCWeb() VirtualHostOption {
	return withFilter(grpcWebFilterName, neverSkip())
}
