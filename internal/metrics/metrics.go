// Package metrics declares Kourier's own metrics. Every label has few values.
package metrics

import (
	"context"
	"errors"
	"net/netip"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"
)

// Metrics records what the controller does. It is safe for concurrent use.
type Metrics struct {
	ingresses, routes, gateways  metric.Int64UpDownCounter
	kubeIngresses                metric.Int64UpDownCounter
	pushes, rejections, probes   metric.Int64Counter
	timeToReady, timeToAck       metric.Float64Histogram
	invalidSettings, watchBroken metric.Int64Gauge
	certificateExpiry            metric.Int64Gauge
	roomUsed, roomSize           metric.Int64Gauge
	readyGateways, routesHeld    metric.Int64Gauge
	strangers                    atomic.Pointer[func() []netip.Addr]
	failingIssuers               atomic.Pointer[[]FailingIssuer]
}

// New creates the instruments.
func New(provider metric.MeterProvider) (*Metrics, error) {
	meter := provider.Meter("kourier")
	describe, seconds := metric.WithDescription, metric.WithUnit("s")
	buckets := metric.WithExplicitBucketBoundaries(.002, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 15, 60)
	var m Metrics
	var errs [18]error
	m.ingresses, errs[0] = meter.Int64UpDownCounter("kourier.ingresses", describe("Ingresses by recorded state and reason."))
	m.timeToReady, errs[1] = meter.Float64Histogram("kourier.ingress.ready.duration", describe("From seeing a generation to proving it."), seconds, buckets)
	m.gateways, errs[2] = meter.Int64UpDownCounter("kourier.gateways", describe("Gateways connected to this replica."))
	m.pushes, errs[3] = meter.Int64Counter("kourier.xds.pushes", describe("Responses sent to gateways."))
	m.rejections, errs[4] = meter.Int64Counter("kourier.xds.rejections", describe("Updates that a gateway rejected."))
	m.timeToAck, errs[5] = meter.Float64Histogram("kourier.xds.ack.duration", describe("From a change to a gateway's acknowledgement."), seconds, buckets)
	m.probes, errs[6] = meter.Int64Counter("kourier.probes", describe("Readiness probes sent to gateways."))
	m.invalidSettings, errs[7] = meter.Int64Gauge("kourier.invalid_settings", describe("Settings that are not used as written."))
	m.certificateExpiry, errs[8] = meter.Int64Gauge("kourier.certificate.expiry", describe("When the first served certificate expires, in Unix time; 0 if there is none."), seconds)
	m.watchBroken, errs[9] = meter.Int64Gauge("kourier.watch.broken", describe("1 while this replica cannot list or watch one kind of object."))
	m.readyGateways, errs[10] = meter.Int64Gauge("kourier.ready_gateways", describe("Gateways that the Service kourier-internal lists as ready."))
	m.routesHeld, errs[11] = meter.Int64Gauge("kourier.routes_held", describe("1 while a setting has had no good value since this replica started."))
	_, errs[12] = meter.Int64ObservableGauge("kourier.xds.strangers", describe("1 for each address that was lately refused xDS."), metric.WithInt64Callback(m.observeStrangers))
	_, errs[13] = meter.Int64ObservableGauge("kourier.issuer.failing", describe("1 for each issuer whose keys could not be fetched at the last try."), metric.WithInt64Callback(m.observeIssuers))
	m.roomUsed, errs[14] = meter.Int64Gauge("kourier.configuration.memory", describe("What the configuration is estimated to cost a gateway."), metric.WithUnit("By"))
	m.roomSize, errs[15] = meter.Int64Gauge("kourier.configuration.room", describe("What it may cost the smallest gateway; 0 if no limit is known."), metric.WithUnit("By"))
	m.routes, errs[16] = meter.Int64UpDownCounter("kourier.routes", describe("HTTPRoutes and GRPCRoutes of our Gateways, by the reason of their first fault, if any."))
	m.kubeIngresses, errs[17] = meter.Int64UpDownCounter("kourier.kubernetes_ingresses", describe("Kubernetes' Ingresses of our classes, by the reason of their worst fault, if any."))

	// An alert on a counter's increase misses its first step unless the series starts at zero.
	m.rejections.Add(context.Background(), 0)
	m.gateways.Add(context.Background(), 0)
	return &m, errors.Join(errs[:]...)
}

// Discard returns Metrics that record nothing.
func Discard() *Metrics {
	m, _ := New(noop.NewMeterProvider()) // These instruments cannot fail.
	return m
}

// Ingresses changes the number of Ingresses in a state.
func (m *Metrics) Ingresses(change int64, ready, reason string) {
	m.ingresses.Add(context.Background(), change, metric.WithAttributes(attribute.String("ready", ready), attribute.String("reason", reason)))
}

// Routes changes the number of those with a fault, which is empty for the ones that are served whole.
func (m *Metrics) Routes(change int64, fault string) {
	m.routes.Add(context.Background(), change, metric.WithAttributes(attribute.String("reason", fault)))
}

// KubernetesIngresses is Routes for those.
func (m *Metrics) KubernetesIngresses(change int64, fault string) {
	m.kubeIngresses.Add(context.Background(), change, metric.WithAttributes(attribute.String("reason", fault)))
}

// Proved records how long an Ingress took to pass its probes.
func (m *Metrics) Proved(took time.Duration) {
	m.timeToReady.Record(context.Background(), took.Seconds())
}

// Gateways changes the number of connected gateways.
func (m *Metrics) Gateways(change int64) { m.gateways.Add(context.Background(), change) }

// Pushed counts a response with resources of one kind.
func (m *Metrics) Pushed(kind string) {
	m.pushes.Add(context.Background(), 1, metric.WithAttributes(attribute.String("kind", kind)))
}

// Acknowledged records how long a change took to reach a gateway.
func (m *Metrics) Acknowledged(took time.Duration) {
	m.timeToAck.Record(context.Background(), took.Seconds())
}

// Rejected counts an update that a gateway refused.
func (m *Metrics) Rejected() { m.rejections.Add(context.Background(), 1) }

// Probed counts a probe.
func (m *Metrics) Probed(passed bool) {
	m.probes.Add(context.Background(), 1, metric.WithAttributes(attribute.Bool("passed", passed)))
}

// InvalidSettings sets the number of problems with the configuration.
func (m *Metrics) InvalidSettings(count int) {
	m.invalidSettings.Record(context.Background(), int64(count))
}

// CertificateExpiry sets the nearest expiry, which is zero if no certificate is served.
func (m *Metrics) CertificateExpiry(nearest time.Time) {
	m.certificateExpiry.Record(context.Background(), max(0, nearest.Unix()))
}

// WatchBroken sets whether a watch is broken.
func (m *Metrics) WatchBroken(watch string, broken bool) {
	m.watchBroken.Record(context.Background(), oneIf(broken), metric.WithAttributes(attribute.String("watch", watch)))
}

// ReadyGateways sets how many gateways are ready, whichever replica they are connected to.
func (m *Metrics) ReadyGateways(count int) {
	m.readyGateways.Record(context.Background(), int64(count))
}

// RoutesHeld sets whether running gateways are sent no routes, for want of a good setting.
func (m *Metrics) RoutesHeld(held bool) { m.routesHeld.Record(context.Background(), oneIf(held)) }

// Room sets what the configuration costs a gateway, and what it may.
func (m *Metrics) Room(used, size int64) {
	m.roomUsed.Record(context.Background(), used)
	m.roomSize.Record(context.Background(), size)
}

// ObserveStrangers has each scrape ask for the addresses that were lately refused xDS. The list must be short.
func (m *Metrics) ObserveStrangers(list func() []netip.Addr) { m.strangers.Store(&list) }

func (m *Metrics) observeStrangers(_ context.Context, observer metric.Int64Observer) error {
	if list := m.strangers.Load(); list != nil {
		for _, address := range (*list)() {
			observer.Observe(1, metric.WithAttributes(attribute.String("address", address.String())))
		}
	}
	return nil
}

// FailingIssuer is one of jwt-issuers whose last fetch failed. HasKeys means that an earlier one did not.
type FailingIssuer struct {
	Name, Cause string
	HasKeys     bool
}

// FailingIssuers replaces the list.
func (m *Metrics) FailingIssuers(all []FailingIssuer) { m.failingIssuers.Store(&all) }

func (m *Metrics) observeIssuers(_ context.Context, observer metric.Int64Observer) error {
	if all := m.failingIssuers.Load(); all != nil {
		for _, each := range *all {
			observer.Observe(1, metric.WithAttributes(attribute.String("issuer", each.Name), attribute.String("cause", each.Cause), attribute.Bool("has_keys", each.HasKeys)))
		}
	}
	return nil
}

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}
