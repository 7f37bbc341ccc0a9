package files

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	"knative.dev/networking/pkg/http/header"
	"sigs.k8s.io/yaml"

	"github.com/kourier/kourier/internal/typed"
)

// quickPeriod is how often an endpoint that is not ready is tried, unless its probe states a period.
const quickPeriod = 50 * time.Millisecond

// endpointProbe says how to tell whether an endpoint is ready, by the rules that Knative has for containers.
type endpointProbe struct {
	spec corev1.Probe
}

// parseEndpointProbe reads a Kubernetes probe in YAML or JSON. Empty text means a TCP probe of the endpoint's port.
func parseEndpointProbe(text string) (endpointProbe, error) {
	if text == "" {
		return endpointProbe{}, nil
	}
	if err := checkProbeSize(text); err != nil {
		return endpointProbe{}, err
	}
	var spec corev1.Probe
	if err := yaml.UnmarshalStrict([]byte(text), &spec); err != nil {
		return endpointProbe{}, err
	}
	handlers := 0
	for _, set := range []bool{spec.HTTPGet != nil, spec.TCPSocket != nil, spec.GRPC != nil} {
		if set {
			handlers++
		}
	}
	switch {
	case spec.Exec != nil || handlers > 1:
		return endpointProbe{}, errors.New("want one of httpGet, tcpSocket and grpc")
	case min(spec.PeriodSeconds, spec.InitialDelaySeconds, spec.TimeoutSeconds, spec.SuccessThreshold, spec.FailureThreshold) < 0:
		return endpointProbe{}, errors.New("times and thresholds cannot be negative")
	case spec.PeriodSeconds == 0 && spec.FailureThreshold != 0:
		return endpointProbe{}, errors.New("failureThreshold needs a periodSeconds: without one, the probe runs every 50 ms until it passes")
	case spec.PeriodSeconds == 0 && spec.TimeoutSeconds != 0:
		return endpointProbe{}, errors.New("timeoutSeconds needs a periodSeconds: without one, the probe runs every 50 ms until it passes")
	}
	if get := spec.HTTPGet; get != nil {
		scheme, err := typed.Choice(string(cmp.Or(get.Scheme, corev1.URISchemeHTTP)), corev1.URISchemeHTTP, corev1.URISchemeHTTPS)
		if err != nil {
			return endpointProbe{}, fmt.Errorf("scheme: %w", err)
		}
		get.Scheme, get.Path = scheme, "/"+strings.TrimPrefix(get.Path, "/")
		if _, err := url.ParseRequestURI(get.Path); err != nil {
			return endpointProbe{}, fmt.Errorf("path: %w", err)
		}
	}
	return endpointProbe{spec}, nil
}

// port returns the port to probe, by number or name. It is zero for the endpoint's own.
func (p endpointProbe) port() intstr.IntOrString {
	var port intstr.IntOrString
	switch {
	case p.spec.HTTPGet != nil:
		port = p.spec.HTTPGet.Port
	case p.spec.TCPSocket != nil:
		port = p.spec.TCPSocket.Port
	case p.spec.GRPC != nil:
		port = intstr.FromInt32(p.spec.GRPC.Port)
	}
	return intstr.Parse(port.String())
}

// watch probes an endpoint until the context ends. The endpoint starts as not ready. It reports
// each change, and the first failure: nil for ready, or else the cause.
// While the endpoint is down, each try also waits for a turn, which it competes for with all others that are down.
func (p endpointProbe) watch(ctx context.Context, endpoint netip.AddrPort, turns <-chan struct{}, report func(error)) {
	seconds := func(n int32) time.Duration { return time.Duration(n) * time.Second }
	period, timeout := seconds(p.spec.PeriodSeconds), seconds(cmp.Or(p.spec.TimeoutSeconds, 1))
	readyPeriod, passesNeeded, failuresNeeded := period, cmp.Or(p.spec.SuccessThreshold, 1), cmp.Or(p.spec.FailureThreshold, 3)
	if period == 0 {
		period, readyPeriod, failuresNeeded = quickPeriod, time.Second, 1
	}
	// As for a kubelet, the endpoint's certificate is not what is being checked.
	pool := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableCompression: true}
	defer pool.CloseIdleConnections()

	// streak counts the tries in a row that disagree with ready.
	ready, reported, streak := false, false, int32(0)
	next := time.NewTimer(seconds(p.spec.InitialDelaySeconds))
	for await(ctx, next.C) {
		started := time.Now()
		attempt, cancel := context.WithTimeout(ctx, timeout)
		err := p.try(attempt, pool, endpoint)
		cancel()
		streak++
		if (err == nil) == ready {
			streak = 0
		}
		flips := (ready && streak >= failuresNeeded) || (!ready && streak >= passesNeeded)
		if ctx.Err() == nil && (flips || (err != nil && !reported)) {
			ready, reported, streak = err == nil, true, 0
			report(err)
		}
		if !ready && err != nil {
			await(ctx, turns)
		}
		if ready {
			next.Reset(readyPeriod - time.Since(started))
		} else {
			next.Reset(period - time.Since(started))
		}
	}
}

// await reports whether the signal came before the context ended.
func await[T any](ctx context.Context, signal <-chan T) bool {
	select {
	case <-signal:
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}

func (p endpointProbe) try(ctx context.Context, pool *http.Transport, endpoint netip.AddrPort) error {
	at := func(host string) string {
		return net.JoinHostPort(cmp.Or(host, endpoint.Addr().String()), strconv.Itoa(int(endpoint.Port())))
	}
	switch {
	case p.spec.HTTPGet != nil:
		return probeHTTP(ctx, pool, at(p.spec.HTTPGet.Host), p.spec.HTTPGet)
	case p.spec.GRPC != nil:
		return probeGRPC(ctx, at(""), ptr.Deref(p.spec.GRPC.Service, ""))
	}
	conn, err := (&net.Dialer{}).DialContext(ctx, "tcp", at(ptr.Deref(p.spec.TCPSocket, corev1.TCPSocketAction{}).Host))
	if err != nil {
		return err
	}
	return conn.Close()
}

func probeHTTP(ctx context.Context, pool *http.Transport, address string, get *corev1.HTTPGetAction) error {
	target := strings.ToLower(string(get.Scheme)) + "://" + address + get.Path
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, target, http.NoBody)
	if err != nil {
		return err
	}
	for _, h := range get.HTTPHeaders {
		req.Header.Add(h.Name, h.Value)
	}
	req.Header.Set(header.UserAgentKey, cmp.Or(req.UserAgent(), header.KubeProbeUAPrefix+"kourier"))
	req.Host = req.Header.Get("Host")
	resp, err := pool.RoundTrip(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	_, _ = io.CopyN(io.Discard, resp.Body, 1<<20) // Only a connection that was read to the end is kept.
	if resp.StatusCode >= http.StatusBadRequest {
		return fmt.Errorf("GET %s answered %d", target, resp.StatusCode)
	}
	return nil
}

// probeGRPC dials anew each time, since a kept client would back off for longer than the period.
func probeGRPC(ctx context.Context, address, service string) error {
	conn, err := grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	if err != nil {
		return err
	}
	defer conn.Close()
	answer, err := grpc_health_v1.NewHealthClient(conn).Check(ctx, &grpc_health_v1.HealthCheckRequest{Service: service})
	if err == nil && answer.GetStatus() != grpc_health_v1.HealthCheckResponse_SERVING {
		return fmt.Errorf("the gRPC health check answered %s", answer.GetStatus())
	}
	return err
}
