package e2e

import (
	"bufio"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"regexp"
	"testing"
	"time"

	authv3 "github.com/envoyproxy/go-control-plane/envoy/service/auth/v3"
	"google.golang.org/grpc"

	"github.com/kourier/kourier/internal/gatewayapi"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

// edits has a value for each key that changes what gateways are sent, given the keys before it.
func edits(t *testing.T, in *rig.Installation) settings {
	authorizer, rpc := &grpcAuthorizer{}, grpc.NewServer()
	authorizer.open.Store(true)
	authv3.RegisterAuthorizationServer(rpc, authorizer)
	server := fmt.Sprint(in.NewPlainPod(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == authv3.Authorization_Check_FullMethodName {
			rpc.ServeHTTP(w, r)
		}
	}).IP, ":", fixture.HTTPPort)
	return settings{
		retrySwitch: "true", "retry-on-knative-proxy-errors": "true", "retry-attempts": "2", "retry-max-body-bytes": "2Mi", "retry-non-idempotent-requests": "false",
		"enable-service-access-logging": "true", "service-access-log-format": "text", "service-access-log-template": "edited %REQ(:PATH)%",
		"service-access-log-errors-only": "true", "count-failed-requests": "false",
		"listen-ip-addresses": "0.0.0.0, ::", "enable-proxy-protocol": "true", "use-remote-address": "false", "trusted-hops-count": "1", "trust-private-source-ranges": "true",
		"stream-idle-timeout": "1h", "request-headers-timeout": "1m", "connection-idle-timeout": "2h", "backend-idle-timeout": "2m", "backend-silence-timeout": "5m",
		"max-requests-per-service": "500", "max-http2-streams": "100", "max-header-bytes": "256Ki", "connection-buffer-bytes": "64Ki",
		"http2-window-bytes": "2Mi", "backend-http2-window-bytes": "1Mi",
		"path-normalization": "merge-slashes", "drop-headers-with-underscores": "true", "disable-envoy-server-header": "true",
		"certs-secret-name": "second", "certs-secret-namespace": string(in.Namespace), "cluster-cert-secret": "second",
		"cipher-suites": "ECDHE-ECDSA-AES128-GCM-SHA256", "enable-cryptomb": "true",
		"extauthz-host": server, "extauthz-protocol": "http", "extauthz-failure-mode-allow": "true", "extauthz-max-request-body-bytes": "0", "extauthz-timeout": "9s",
		"extauthz-path-prefix": "/check", "extauthz-pack-as-bytes": "true", "extauthz-request-headers": "Cookie", "extauthz-upstream-headers": "X-User",
		"extauthz-allow-opt-out": "true", "jwt-issuers": inlineIssuer("login", signers().login), "policy-defaults": "- set: {rate-limit: 1000/s}",
		"enable-gateway-api": "true", "enable-ingress": "true", "hostless-ingress-namespaces": "edge", "trust-proxies-at-own-addresses": "true",
		"xds-allow-source-ranges": "192.0.2.0/24", "certificate-slots": "100",
		"tracing-protocol": "http/protobuf", "tracing-endpoint": server, "tracing-sampling-rate": "0.5", "tracing-service-name": "edited",
	}
}

// eventStream is a response that never ends. The pod sends a line for each that it gets.
type eventStream struct {
	to   io.Writer
	from *bufio.Reader
}

func openEventStream(t *testing.T, g *rig.Gateway, host string, port uint16) eventStream {
	transport := &http.Transport{DialContext: g.DialContext, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, Protocols: &http.Protocols{}}
	transport.Protocols.SetHTTP2(true)
	transport.Protocols.SetUnencryptedHTTP2(true)
	body, to := io.Pipe()
	scheme := map[bool]string{false: "http", true: "https"}[port == rig.PublicTLS || port == rig.LocalTLS]
	req := fixture.Must(http.NewRequestWithContext(t.Context(), http.MethodPost, fmt.Sprintf("%s://%s:%d/events", scheme, host, port), body))
	req.Header.Set("Content-Type", "application/grpc+text") // An authorizer would wait for any other body.
	resp, err := transport.RoundTrip(req)
	fixture.NoError(t, err)
	t.Cleanup(func() { _ = errors.Join(to.Close(), resp.Body.Close()) })
	return eventStream{to, bufio.NewReader(resp.Body)}
}

func (s eventStream) next() error {
	go func() { _, _ = io.WriteString(s.to, "event\n") }()
	_, err := s.from.ReadString('\n')
	return err
}

func serveEvents(w http.ResponseWriter, r *http.Request) {
	control := http.NewResponseController(w)
	_ = errors.Join(control.EnableFullDuplex(), control.Flush())
	for lines := bufio.NewScanner(r.Body); lines.Scan(); {
		_, _ = fmt.Fprintln(w, lines.Text())
		_ = control.Flush()
	}
}

// openOwnPort serves a host on a Gateway with its own address too, while the public ports trust a proxy. It adds what that needs to the settings.
func openOwnPort(t *testing.T, in *rig.Installation, host string, chosen settings) uint16 {
	fixture.NoError(t, cluster.DefineGatewayAPI())
	in.GrantGatewayAPI()
	in.Apply(fixture.GatewayClass(in.Class, gatewayapi.Controller(config.Environment{IngressClass: in.Class})))
	maps.Copy(chosen, settings{"enable-gateway-api": "true", "trusted-hops-count": "1"})
	in.Configure(chosen)
	own := in.APIGateway("own", oneListener)
	in.Apply(own)
	service := in.ServiceOf(own)
	in.Attach(onGateway(in.HTTPRoute("own", "rules: [{backendRefs: [{group: serving.knative.dev, kind: Service, name: app}]}]"), "own"))
	port := uint16(service.Spec.Ports[0].TargetPort.IntVal)
	fixture.Eventually(t, func() error { return in.Gateway.Try(request{Host: host, Port: port, Close: true}).Err })
	awaitDrained(t, in)
	return port
}

// TestEditsDoWhatTheTableOfKeysSays makes the edits that spare connections one after another, under streams that stay open through them all.
// Each of the others must then end a stream, or the table would warn of it for nothing.
func TestEditsDoWhatTheTableOfKeysSays(t *testing.T) {
	t.Parallel()
	rows := regexp.MustCompile("(?m)^\\| `([a-z0-9-]+)` \\|[^|]*\\| (at once|new connections|drains) \\|").
		FindAllStringSubmatch(string(fixture.Must(os.ReadFile(rig.Repository("docs", "configuration.md")))), -1)
	first := settings{"enable-service-access-logging": "false", "service-access-log-format": "json", "certs-secret-name": "first", "cluster-cert-secret": "first"}
	install := func(t *testing.T) (in *rig.Installation, host string, values settings) {
		in = cluster.Install(t, rig.Options{Settings: first})
		certificate := fixture.NewCertificate("default")
		public := in.GatewayNamespace.Service("kourier")
		public.Spec.Type = "NodePort"
		in.Apply(in.System.Secret("first", certificate), in.System.Secret("second", certificate), in.Secret("first", certificate), public)
		host, values = streamsRoute(t, in, "app"), edits(t, in)
		fixture.Equal(t, "the keys in the table", len(rows), len(values))
		awaitDrained(t, in)
		return in, host, values
	}

	t.Run("spared", func(t *testing.T) {
		t.Parallel()
		in, host, values := install(t)
		in.ExpectRejections = true // This Envoy has no CryptoMB.
		chosen, sockets, streams := maps.Clone(first), []socket{}, []eventStream{}
		for i, row := range rows {
			if row[2] == "drains" {
				continue
			}
			for _, port := range []uint16{rig.Public, rig.PublicTLS} {
				sockets, streams = append(sockets, openWebsocket(t, in, host, port)), append(streams, openEventStream(t, in.Gateway, host, port))
			}
			chosen[row[1]] = values[row[1]]
			configureAndWait(t, in, chosen, i)
		}
		// Neither does another certificate or a restart end them.
		in.Controller.Restart()
		in.Serve(secured(in, "other", "app-1", nil))
		awaitDrained(t, in)
		for i := range sockets {
			sockets[i].echo()
			fixture.NoError(t, streams[i].next())
		}
		awaitLogged(t, in.Gateway, request{Host: "unknown", Path: "/last"}, "edited /last")
	})
	for _, row := range rows {
		if row[2] != "drains" {
			continue
		}
		t.Run(row[1], func(t *testing.T) {
			t.Parallel()
			in, host, values := install(t)
			port, chosen := rig.PublicTLS, maps.Clone(first)
			switch row[1] {
			case "cluster-cert-secret":
				port = rig.LocalTLS
			case "certificate-slots":
				in.Serve(secured(in, "own", "app-1", nil))
				host = in.Host("own")
			case "trust-proxies-at-own-addresses":
				port = openOwnPort(t, in, host, chosen)
			}
			websocket, stream := openWebsocket(t, in, host, port), openEventStream(t, in.Gateway, host, port)
			chosen[row[1]] = values[row[1]]
			in.Configure(chosen)
			fixture.NoError(t, websocket.SetReadDeadline(time.Now().Add(fixture.Patience)))
			_, _, err := websocket.ReadMessage()
			fixture.Equal(t, "the websocket is closed", err != nil && !os.IsTimeout(err), true)
			fixture.Becomes(t, "the stream has ended", func() bool { return stream.next() != nil }, true)
		})
	}
}

// configureAndWait returns once the gateway has some settings. An unknown key among them shows when the controller has read them.
func configureAndWait(t *testing.T, in *rig.Installation, chosen settings, turn int) {
	t.Helper()
	mark := fmt.Sprintf("turn-%d-", turn)
	marked := maps.Clone(chosen)
	marked[mark] = "true"
	in.Configure(marked)
	in.Controller.AwaitLog(t, mark)
	rig.AwaitSync(1, in.Controller)
}
