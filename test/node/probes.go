package node

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kourier/kourier/test/fixture"
)

// probeInterval replaces every probe's period, which a test would have to outwait.
const probeInterval = 50 * time.Millisecond

func (c *container) awaitReady(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, fixture.Patience)
	defer cancel()
	for {
		err := c.probeAll(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-time.After(probeInterval):
		case <-c.process.Exited:
			return fmt.Errorf("%s ended before it was ready:\n%s", c.spec.Name, c.process.LogTail())
		case <-ctx.Done():
			return fmt.Errorf("%s is not ready: %w\n%s", c.spec.Name, err, c.process.LogTail())
		}
	}
}

// probeAll makes the startup probe, if there is one, and then the readiness probe.
func (c *container) probeAll(ctx context.Context) error {
	if c.spec.StartupProbe != nil {
		if err := c.probe(ctx, c.spec.StartupProbe); err != nil {
			return err
		}
	}
	return c.probe(ctx, c.spec.ReadinessProbe)
}

// probe makes a probe once. Unless it is by HTTP or gRPC, an open port is enough.
func (c *container) probe(ctx context.Context, probe *corev1.Probe) error {
	switch {
	case probe != nil && probe.HTTPGet != nil:
		return c.get(ctx, probe.HTTPGet, "kube-probe/stand-in") // Knative's programs know a probe by this agent.
	case probe != nil && probe.GRPC != nil:
		return c.host.CheckHealth(ctx, uint16(probe.GRPC.Port))
	case len(c.spec.Ports) == 0:
		return nil
	}
	conn, err := (&net.Dialer{}).DialContext(ctx, "tcp", c.host.At(uint16(c.spec.Ports[0].ContainerPort)))
	if err != nil {
		return err
	}
	return conn.Close()
}

// get makes the request of a probe or a hook.
func (c *container) get(ctx context.Context, action *corev1.HTTPGetAction, agent string) error {
	scheme := strings.ToLower(string(cmp.Or(action.Scheme, corev1.URISchemeHTTP)))
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, scheme+"://"+c.host.At(c.port(action.Port))+action.Path, nil)
	if err != nil {
		return err
	}
	req.Header.Set("User-Agent", agent)
	for _, header := range action.HTTPHeaders {
		req.Header.Set(header.Name, header.Value)
	}
	req.Host = cmp.Or(req.Header.Get("Host"), req.Host)
	// A kubelet verifies no certificate either.
	resp, err := (&http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}).RoundTrip(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode >= http.StatusBadRequest {
		return fmt.Errorf("%s answered %s", req.URL, resp.Status)
	}
	return nil
}

func (c *container) port(nameOrNumber intstr.IntOrString) uint16 {
	for _, port := range c.spec.Ports {
		if nameOrNumber.Type == intstr.String && port.Name == nameOrNumber.StrVal {
			return uint16(port.ContainerPort)
		}
	}
	return uint16(nameOrNumber.IntVal)
}
