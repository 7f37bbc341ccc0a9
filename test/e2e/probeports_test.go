package e2e

import (
	"encoding/hex"
	"maps"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"knative.dev/networking/pkg/ingress"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

// Probes take the routes of ordinary requests, but the probe ports apply no access rule.
func TestProbePortsLetOnlyProbesThrough(t *testing.T) {
	onBothLayouts(t, rig.Options{Settings: settings{"enable-proxy-protocol": "true"}}, func(t *testing.T, in *rig.Installation) {
		var strays atomic.Int64
		pod := in.NewPlainPod(t, func(_ http.ResponseWriter, r *http.Request) {
			if r.Method != http.MethodGet || r.RequestURI != "/healthz" {
				strays.Add(1)
			}
		})
		in.Expose("app-1", pod.IP)
		app := annotate(in.Route("app", in.To("app-1")), settings{"allow-source-ranges": "192.0.2.0/24"})
		app.Spec.TLS = in.TLS("app", in.Host("app"))
		in.Apply(in.Secret("app", fixture.NewCertificate(in.Host("app"))))
		in.Serve(app) // Its handshake needs a PROXY header.
		// This host has no backend of its own to probe, and would send a probe on to the other's root.
		front := annotate(in.Route("front", in.To("absent")), settings{"paths": "/healthz=app", "strip-prefix": "true"})
		in.Apply(front)
		in.AwaitStatus(front, corev1.ConditionUnknown, "ServiceMissing")
		rig.AwaitSync(1, in.Controller)

		probe := headers{"K-Network-Probe": "probe"}
		for _, port := range []uint16{rig.Probe, rig.ProbeTLS} {
			for _, host := range []string{in.Host("app"), in.LocalHost("app")} {
				answer := in.Gateway.Expect(request{Port: port, Host: host, Path: "/healthz", Headers: probe}, http.StatusOK)
				fixture.Equal(t, "the length of the hash", len(answer.Header.Get("K-Network-Hash")), 64)
				for _, other := range []request{
					{Path: "/healthz"}, {Path: "/", Headers: probe}, {Path: "/healthz/../admin", Headers: probe},
					{Path: "/healthz?admin", Headers: probe}, {Path: "/healthz", Method: http.MethodPost, Headers: probe},
				} {
					other.Port, other.Host = port, host
					in.Gateway.Expect(other, http.StatusNotFound)
				}
			}
			in.Gateway.Expect(request{Port: port, Host: in.Host("front"), Path: "/healthz", Headers: probe}, http.StatusNotFound)
		}
		fixture.Equal(t, "other requests that reached the application", strays.Load(), 0)
	})
}

func TestATimeoutDoesNotCutAProbeShort(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		in.Expose("app-1", in.NewPlainPod(t, func(http.ResponseWriter, *http.Request) { time.Sleep(100 * time.Millisecond) }).IP)
		in.Serve(annotate(in.Route("app", in.To("app-1")), settings{"timeout": "1ms"}))
		in.Gateway.Expect(request{Host: in.Host("app")}, http.StatusGatewayTimeout)
	})
}

func TestOnlyOverrideIsReplacedByTheHash(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		in.Expose("plain", in.NewPlainPod(t, rig.ServeEcho).IP)
		hashes := map[string]string{}
		// With a letter in front, the first host is looked up in the second one's table.
		for host, domain := range map[string]string{"ne.example.com": "ne.example.com", "one.example.com": "one.example.com", "a.wild.test": "*.wild.test"} {
			ing := in.Ingress(host, fixture.Rule([]string{domain}, in.To("plain")))
			in.Serve(ing)
			sum := fixture.Must(ingress.ComputeHash(in.Stored(ing)))
			hashes[host] = hex.EncodeToString(sum[:])
		}

		for host, hash := range hashes {
			for _, c := range []struct{ sent, forwarded, answered string }{
				{"override", hash, hash}, {"overridden", "overridden", ""}, {"*", "*", ""}, {".", ".", ""}, {"", "", ""},
			} {
				for _, port := range []uint16{rig.Public, rig.Local} {
					r := request{Port: port, Host: host}
					if c.sent != "" {
						r.Headers = headers{"K-Network-Hash": c.sent}
					}
					resp := in.Gateway.Expect(r, http.StatusOK)
					fixture.Equal(t, "what "+host+" is sent for "+c.sent, strings.Join(resp.Echo().Header.Values("K-Network-Hash"), ","), c.forwarded)
					fixture.Equal(t, "what "+host+" answers to "+c.sent, resp.Header.Get("K-Network-Hash"), c.answered)
				}
			}
		}
	})
}

// The hash belongs to a host and not to its routes, so the gateway's own replies could carry it too.
func TestRefusalsAndPreflightsCarryNoHashUnasked(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		in.Expose("plain", in.NewPlainPod(t, rig.ServeEcho).IP)
		in.Serve(
			annotate(in.Route("closed", in.To("plain")), settings{"allow-source-ranges": nobody}),
			annotate(in.Ingress("wild", fixture.Rule([]string{"*.wild.test"}, in.To("plain"))), settings{"allow-source-ranges": nobody}),
			annotate(in.Route("cors", in.To("plain")), settings{"cors-allow-origins": "*"}))

		for _, sent := range []headers{{}, {"K-Network-Hash": "other"}} {
			preflight := headers{"Origin": "https://a.test", "Access-Control-Request-Method": "PUT"}
			maps.Copy(preflight, sent)
			for what, resp := range map[string]rig.Response{
				"a refusal":            in.Gateway.Expect(request{Host: in.Host("closed"), Headers: sent}, http.StatusForbidden),
				"a wildcard's refusal": in.Gateway.Expect(request{Host: "a.wild.test", Headers: sent}, http.StatusForbidden),
				"a preflight":          in.Gateway.Expect(request{Host: in.Host("cors"), Method: http.MethodOptions, Headers: preflight}, http.StatusOK),
			} {
				fixture.Equal(t, "the hash on "+what, resp.Header.Get("K-Network-Hash"), "")
			}
		}
	})
}

func TestAClusterLocalHostIsAPlain404OnThePublicPort(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		in.Expose("plain", in.NewPlainPod(t, rig.ServeEcho).IP)
		private, loop := in.Route("private", in.To("plain")), in.Route("loop", in.Path("/plain", "plain", 80), in.To("back"))
		private.Spec.Rules, loop.Spec.Rules = private.Spec.Rules[:1], loop.Spec.Rules[:1]
		in.Serve(private)
		in.Apply(in.ExternalName("back", in.LocalGateway()), loop)
		in.Gateway.Await(request{Port: rig.Local, Host: in.LocalHost("loop")}, http.StatusLoopDetected)

		asksForHash, claimsToLoop := headers{"K-Network-Hash": "override"}, headers{"X-Kourier-Hops": "++++++++"}
		in.Gateway.Await(request{Port: rig.Local, Host: in.LocalHost("loop"), Path: "/plain"}, http.StatusOK)
		in.Gateway.Expect(request{Port: rig.Local, Host: in.LocalHost("loop"), Path: "/plain", Headers: claimsToLoop}, http.StatusLoopDetected)
		sum := fixture.Must(ingress.ComputeHash(in.Stored(private)))
		resp := in.Gateway.Expect(request{Port: rig.Local, Host: in.LocalHost("private"), Headers: asksForHash}, http.StatusOK)
		fixture.Equal(t, "the hash on the cluster-local port", resp.Header.Get("K-Network-Hash"), hex.EncodeToString(sum[:]))

		for _, name := range []string{"private", "loop", "absent"} {
			for _, sent := range []headers{asksForHash, claimsToLoop} {
				resp := in.Gateway.Expect(request{Port: rig.Public, Host: in.LocalHost(name), Headers: sent}, http.StatusNotFound)
				fixture.Equal(t, "the hash of "+name+" on the public port", resp.Header.Get("K-Network-Hash"), "")
			}
		}
	})
}
