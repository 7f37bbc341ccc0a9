package envoy

import (
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	tracev3 "github.com/envoyproxy/go-control-plane/envoy/config/trace/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
)

const exportTimeout = 5 * time.Second

// WithTracing sends spans for a share of the requests, from 0 to 1, to an OTLP collector.
func WithTracing(collector Remote, serviceName string, share float64) ManagerOption {
	return func(manager *hcmv3.HttpConnectionManager) {
		exporter := &tracev3.OpenTelemetryConfig{ServiceName: serviceName}
		if collector.GRPC {
			exporter.GrpcService = collector.grpcService(exportTimeout)
		} else {
			exporter.HttpService = &corev3.HttpService{HttpUri: collector.httpURI(collector.Path, exportTimeout)}
		}
		manager.Tracing = &hcmv3.HttpConnectionManager_Tracing{
			RandomSampling: &typev3.Percent{Value: 100 * share},
			Provider: &tracev3.Tracing_Http{
				Name:       "envoy.tracers.opentelemetry",
				ConfigType: &tracev3.Tracing_Http_TypedConfig{TypedConfig: pack(exporter)},
			},
		}
	}
}
