package e2e

import (
	"context"
	"io"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"testing"

	collectorv1 "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

// collector notes the service names that spans come with.
type collector struct {
	collectorv1.UnimplementedTraceServiceServer
	services sync.Map
}

func (c *collector) Export(_ context.Context, req *collectorv1.ExportTraceServiceRequest) (*collectorv1.ExportTraceServiceResponse, error) {
	for _, spans := range req.GetResourceSpans() {
		for _, attribute := range spans.GetResource().GetAttributes() {
			if attribute.GetKey() == "service.name" {
				c.services.Store(attribute.GetValue().GetStringValue(), true)
			}
		}
	}
	return &collectorv1.ExportTraceServiceResponse{}, nil
}

func TestTracing(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		hello(in)
		spans, rpc := &collector{}, grpc.NewServer()
		collectorv1.RegisterTraceServiceServer(rpc, spans)
		pod := in.NewPlainPod(t, func(w http.ResponseWriter, r *http.Request) {
			var req collectorv1.ExportTraceServiceRequest
			if r.URL.Path != "/v1/traces" {
				rpc.ServeHTTP(w, r)
			} else if body, err := io.ReadAll(r.Body); err == nil && proto.Unmarshal(body, &req) == nil {
				_, _ = spans.Export(r.Context(), &req)
			}
		})
		endpoint := netip.AddrPortFrom(pod.IP, fixture.HTTPPort).String()
		parent := func() string {
			return in.Gateway.Await(request{Host: in.Host("hello")}, http.StatusOK).Echo().Header.Get("Traceparent")
		}

		for service, chosen := range map[string]settings{
			"kourier-knative": {"tracing-endpoint": endpoint},
			"edge":            {"tracing-endpoint": "http://" + endpoint + "/v1/traces", "tracing-protocol": "http/protobuf", "tracing-service-name": "edge"},
		} {
			in.Configure(chosen)
			fixture.Becomes(t, "spans from "+service, func() bool {
				_, collected := spans.services.Load(service)
				return strings.HasSuffix(parent(), "-01") && collected
			}, true)
		}
		in.Configure(settings{"tracing-endpoint": endpoint, "tracing-sampling-rate": "0"})
		fixture.Becomes(t, "requests go unsampled", func() bool { return strings.HasSuffix(parent(), "-00") }, true)
	})
}
