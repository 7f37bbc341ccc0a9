package e2e

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

const (
	challengePath = "/.well-known/acme-challenge/token"
	// nobody is a range that no client of the rig is in.
	nobody = "192.0.2.0/24"
)

// statusFrom sends a request from a host of the rig, or with nil from the test's own, after some bytes such as a PROXY header.
func statusFrom(client *rig.Host, address, preamble, host, header string) int {
	conn, err := client.Dial(context.Background(), "tcp", address)
	if err != nil {
		return 0
	}
	defer conn.Close()
	_, _ = io.WriteString(conn, preamble)
	if _, port, _ := net.SplitHostPort(address); port == fmt.Sprint(rig.PublicTLS) {
		conn = tls.Client(conn, &tls.Config{ServerName: host, InsecureSkipVerify: true})
	}
	_, _ = fmt.Fprintf(conn, "GET / HTTP/1.1\r\nHost: %s\r\n%s\r\n", host, header)
	return rig.ReadResponse(conn).Status
}

// The ways in which a gateway can be told where a request comes from.
var addressSources = []struct {
	name     string
	settings settings
	// as returns the preamble and the header of a request that truly comes from a client, and claims to come from another.
	as func(client, claimed string) (preamble, header string)
}{
	{"one hop", settings{"trusted-hops-count": "1"}, behindHops("")},
	{"one hop and use-remote-address", settings{"trusted-hops-count": "1", "use-remote-address": "true"}, behindHops("")},
	{"two hops", settings{"trusted-hops-count": "2"}, behindHops(", 198.51.100.1")},
	{"PROXY", settings{"enable-proxy-protocol": "true"}, func(client, claimed string) (string, string) {
		if strings.Contains(client, ":") {
			return "PROXY TCP6 " + client + " ::1 1 2\r\n", "X-Forwarded-For: " + claimed + "\r\n"
		}
		return "PROXY TCP4 " + client + " 127.0.0.1 1 2\r\n", "X-Forwarded-For: " + claimed + "\r\n"
	}},
}

func behindHops(inner string) func(client, claimed string) (string, string) {
	return func(client, claimed string) (string, string) {
		return "", "X-Forwarded-For: " + claimed + ", " + client + inner + "\r\n"
	}
}

func TestTheClientsAddressDecides(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		g, office, guarded, limited := in.Gateway, in.NewHost(t), in.Host("guarded"), in.Host("limited")
		in.Revision("app-1")
		in.Apply(in.Secret("tls", fixture.NewCertificate(guarded)))
		ing := annotate(in.Route("guarded", in.To("app-1")), settings{"allow-source-ranges": office.IP.String() + "\r\n 192.0.2.77/24, 2001:DB8::/32, ::ffff:203.0.113.9"})
		ing.Spec.TLS = in.TLS("tls", guarded)
		in.Serve(ing, annotate(in.Route("limited", in.To("app-1")), settings{"rate-limit-per-client": "1/h"}))

		forged := "X-Forwarded-For: 192.0.2.1\r\nX-Kourier-Role: traffic/public/proxied/http\r\nX-Envoy-External-Address: 192.0.2.1\r\n"
		for _, port := range []uint16{rig.Public, rig.PublicTLS, rig.Local} {
			fixture.Equal(t, "from the office", statusFrom(office, g.At(port), "", guarded, "X-Forwarded-For: 198.51.100.1\r\n"), http.StatusOK)
			fixture.Equal(t, "from elsewhere", statusFrom(nil, g.At(port), "", guarded, forged), http.StatusForbidden)
		}
		g.Expect(request{Port: rig.Local, Host: in.LocalHost("guarded")}, http.StatusOK)
		fixture.Equal(t, "a first request", statusFrom(nil, g.At(rig.Public), "", limited, ""), http.StatusOK)
		fixture.Equal(t, "a second", statusFrom(nil, g.At(rig.Local), "", strings.ToUpper(limited), forged), http.StatusTooManyRequests)
		fixture.Equal(t, "another client's first", statusFrom(office, g.At(rig.Public), "", limited, ""), http.StatusOK)
		g.Expect(request{Port: rig.Local, Host: in.LocalHost("limited")}, http.StatusOK)

		for i, source := range addressSources {
			reloads := g.Stat(`listener_(modified|in_place_updated)`)
			in.Configure(source.settings)
			fixture.Becomes(t, "new listeners", func() bool { return g.Stat(`listener_(modified|in_place_updated)`) > reloads }, true)
			awaitDrained(t, in)
			status := func(port uint16, host, client, claimed string) int {
				preamble, header := source.as(client, claimed)
				return statusFrom(nil, g.At(port), preamble, host, header)
			}
			for client, want := range map[string]int{"192.0.2.1": 200, "2001:db8::1": 200, "203.0.113.9": 200, "::ffff:192.0.2.1": 200, "203.0.113.10": 403, "2001:db9::1": 403} {
				for _, port := range []uint16{rig.Public, rig.PublicTLS} {
					fixture.Equal(t, source.name+", "+client, status(port, guarded, client, "192.0.2.2"), want)
				}
			}
			// No balancer stands before the cluster-local port.
			_, header := source.as("192.0.2.1", "192.0.2.1")
			fixture.Equal(t, source.name+", on the cluster-local port", statusFrom(nil, g.At(rig.Local), "", guarded, header), http.StatusForbidden)

			first, second := fmt.Sprint("203.0.113.", i), fmt.Sprint("2001:db8:", i+1, "::1")
			got := []int{status(rig.Public, limited, first, "192.0.2.1"), status(rig.Public, limited, first, "192.0.2.2"), status(rig.Public, limited, second, first)}
			fixture.Equal(t, source.name+", limits", fmt.Sprint(got), "[200 429 200]")
		}
	})
}

func TestRulesThatCannotBeReadRefuse(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		hello(in)
		g, good := in.Gateway, in.Route("app", in.To("hello-1"))
		in.Apply(in.ExternalName("app", in.LocalGateway()))
		mapping := in.DomainMapping("mapped.test", "app")
		for name, value := range (settings{"allow-source-ranges": "10/8", "jwt-issuer": "unknown", "jwt-claims": "a=b", "allow-source-range": "0.0.0.0/0", "jwt-audiences": ""}) {
			in.Serve(good, mapping)
			in.Apply(annotate(good.DeepCopy(), settings{name: value}))
			contains(t, in.AwaitStatus(good, "False", "InvalidAnnotation"), name, "all requests are refused", in.Host("app"))
			contains(t, in.AwaitStatus(mapping, "Unknown", "TargetMissing"), "/app", "all requests are refused", "mapped.test")
			g.Await(request{Host: in.Host("app")}, http.StatusForbidden)
			g.Await(request{Host: "mapped.test"}, http.StatusForbidden)
			g.Expect(request{Host: in.Host("hello")}, http.StatusOK)
			g.Expect(request{Port: rig.Local, Host: in.LocalHost("app")}, http.StatusOK)
		}
	})
}

func TestPolicyDefaults(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		plain, _ := hello(in)
		model := in.Route("model", in.To("hello-1"))
		own := annotate(in.Route("own", in.To("hello-1")), settings{"allow-source-ranges": rig.NodeIP})
		model.Labels, own.Labels = settings{"kind": "model"}, settings{"kind": "model"}
		in.Serve(model, own)
		await := func(what, want string) {
			t.Helper()
			fixture.Becomes(t, what, func() (all string) {
				for _, name := range []string{"hello", "model", "own"} {
					all += fmt.Sprint(in.Gateway.Try(request{Host: in.Host(name)}).Status, " ")
				}
				return all
			}, want)
		}
		entry := func(ranges, more string) settings {
			return settings{"policy-defaults": fmt.Sprintf("- namespaces: [%s]\n  selector: kind=model\n  set: {allow-source-ranges: %s}\n%s", in.Namespace, ranges, more)}
		}

		in.Configure(entry("10/8", ""))
		await("with a bad entry", "200 403 403 ")
		contains(t, in.AwaitStatus(own, "False", "InvalidAnnotation"), "policy-defaults entry 1", "10/8")
		in.Configure(entry(nobody, ""))
		await("with a good one", "200 403 200 ")
		in.Configure(entry("10/8", ""))
		fixture.Becomes(t, "complaints", func() bool { return strings.Contains(fmt.Sprint(in.Controller.Status().InvalidSettings), "last good") }, true)
		await("with its last good value", "200 403 200 ")

		in.Configure(entry(nobody, "  enforced: true"))
		await("when it is enforced", "200 403 403 ")
		fixture.Becomes(t, "the notice", func() bool {
			return strings.Contains(in.Stored(own).Status.GetCondition(v1alpha1.IngressConditionNetworkConfigured).Message, "policy-defaults entry 1 enforces")
		}, true)
		contains(t, fixture.Must(in.Controller.Kourier("explain", in.Host("own"), "--client", rig.NodeIP)), "403, the client's address", "(from policy-defaults entry 1, enforced)")
		plain.Labels = model.Labels
		in.Apply(plain)
		await("after a change of labels", "403 403 403 ")
		in.Configure(entry(nobody, "  enforced: true\n- {enforced: true, set: {allow-source-ranges: 0.0.0.0/0}}"))
		await("with a later entry that is enforced too", "200 200 200 ")
	})
}

func TestTheAuthorizerByChoice(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		_, chosen := countingAuthorizer(t)
		hello(in)
		in.Apply(in.ExternalName("app", in.LocalGateway()))
		in.Serve(annotate(in.Route("app", in.To("hello-1")), settings{"extauthz": "public"}), annotate(in.DomainMapping("mapped.test", "app"), settings{"extauthz": "disabled"}))
		asked := func() (hosts string) {
			for _, r := range []request{{Host: in.Host("hello")}, {Host: in.Host("app")}, {Host: in.Host("app"), Port: rig.Local}, {Host: in.LocalHost("app"), Port: rig.Local}, {Host: "mapped.test"}} {
				r.Close = true
				hosts += fmt.Sprint(in.Gateway.Try(r).Echo().Header.Get("X-User") != "", " ")
			}
			return hosts
		}
		in.Configure(chosen)
		fixture.Becomes(t, "with opt-outs", asked, "true true true false true ")
		chosen["extauthz-allow-opt-out"] = "false"
		in.Configure(chosen)
		fixture.Becomes(t, "without", asked, "true true true true true ")
		chosen["policy-defaults"] = "- set: {extauthz: disabled}"
		in.Configure(chosen)
		fixture.Becomes(t, "by opt-in", asked, "false true true false true ")
	})
}

func TestChallengesAndPreflightsAreExempt(t *testing.T) {
	onBothLayouts(t, rig.Options{Settings: settings{"jwt-issuers": inlineIssuer("login", signers().login)}}, func(t *testing.T, in *rig.Installation) {
		in.Revision("app-1")
		solver := in.Revision("solver")
		in.Apply(in.ExternalName("back", in.LocalGateway()))
		in.Serve(in.Route("target", in.To("app-1")))
		rules := map[string]settings{
			"ranges": {"allow-source-ranges": nobody}, "token": {"jwt-issuer": "login"}, "broken": {"jwt-issuer": "unknown"},
			"limit": {"rate-limit": "1/h"}, "client": {"rate-limit-per-client": "1/h"},
		}
		for name, rule := range rules {
			rule["cors-allow-origins"] = "*"
			challenge, elsewhere := in.Path(challengePath, "solver", 80), in.Path("/elsewhere", "back", 80)
			elsewhere.RewriteHost = in.LocalHost("target")
			// The second has policies on each route, since its paths differ in them.
			ing := annotate(in.Ingress(name,
				fixture.Rule([]string{name + ".test"}, challenge, in.To("app-1")), fixture.Rule([]string{"*." + name + ".test"}, challenge, elsewhere, in.To("app-1")),
			), rule)
			in.Apply(ing)
			// A later change to the table would start the counts again.
			if name == "broken" {
				in.AwaitStatus(ing, "False", "InvalidAnnotation")
			} else {
				in.AwaitReady(ing)
			}
		}
		awaitDrained(t, in)
		for name, refusal := range map[string]int{"ranges": 403, "token": 401, "broken": 403, "limit": 429, "client": 429} {
			for _, host := range []string{name + ".test", strings.ToUpper(name) + ".test", "a." + name + ".test"} {
				in.Gateway.Await(request{Host: host}, refusal)
				for range 2 {
					renewal := request{Host: host, Path: challengePath, Method: http.MethodGet}
					fixture.Equal(t, "who answers for "+host, in.Gateway.Expect(renewal, http.StatusOK).Echo().Pod, solver.IP)
					fixture.Equal(t, "what explain says", explained(t, in, renewal).Status, 0)
					preflight := request{Host: host, Method: http.MethodOptions, Headers: headers{"Origin": "https://a.test", "Access-Control-Request-Method": "PUT"}}
					fixture.Equal(t, "the preflight's body", in.Gateway.Expect(preflight, http.StatusOK).Body, "")
				}
				in.Gateway.Expect(request{Host: host, Method: http.MethodOptions}, refusal)
			}
		}
	})
}

func TestAMappingLiftsNoRule(t *testing.T) {
	key := signers().login
	onBothLayouts(t, rig.Options{Settings: settings{"jwt-issuers": inlineIssuer("login", key), "trusted-hops-count": "1"}}, func(t *testing.T, in *rig.Installation) {
		in.Revision("app-1")
		in.Apply(in.ExternalName("back", in.LocalGateway()))
		to := func(prefix, route string) v1alpha1.HTTPIngressPath {
			path := in.Path(prefix, "back", 80)
			path.RewriteHost = in.LocalHost(route)
			return path
		}
		shares := to("", "guarded")
		shares.Splits = []v1alpha1.IngressBackendSplit{in.Split("back", 50), in.Split("back", 50)}
		ways := map[string][]v1alpha1.HTTPIngressPath{
			"direct": {to("", "guarded")}, "mixed": {to("/open", "open"), to("", "guarded")}, "chain": {to("", "link")}, "shares": {shares},
		}
		in.Serve(in.Route("open", in.To("app-1")), annotate(in.Route("guarded", in.To("app-1")),
			settings{"allow-source-ranges": "192.0.2.0/25", "jwt-issuer": "login", "jwt-audiences": "shop", "rate-limit-per-client": "4/h"}))
		in.Serve(in.Route("link", to("", "guarded")))
		for name, paths := range ways {
			in.Serve(annotate(in.Ingress(name, fixture.Rule([]string{name + ".test"}, paths...)),
				settings{"allow-source-ranges": "192.0.2.64/26, 192.0.2.128/25", "jwt-issuer": "none", "rate-limit-per-client": "100/s"}))
		}
		awaitDrained(t, in)

		for name := range ways {
			status := func(client, audience string) int {
				r := request{Host: name + ".test", Method: http.MethodGet, Headers: headers{"X-Forwarded-For": client}}
				if audience != "" {
					r.Headers["Authorization"] = "Bearer " + key.Token(fixture.Claims{"aud": audience})
				}
				return in.Gateway.Try(r).Status
			}
			got := []int{status("192.0.2.1", "shop"), status("192.0.2.200", "shop"), status("192.0.2.65", ""), status("192.0.2.65", "bank")}
			for range 3 {
				got = append(got, status("192.0.2.65", "shop"))
			}
			fixture.Equal(t, name, fmt.Sprint(got), "[403 403 401 403 200 200 429]")
		}
		in.Gateway.Expect(request{Host: "mixed.test", Path: "/open", Headers: headers{"X-Forwarded-For": "192.0.2.200"}}, http.StatusOK)
	})
}

func TestNoRequestSlipsThroughAMappingWhileItsTargetComes(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		in.Revision("app-1")
		in.Apply(mappingTo(in, "shop.test", "app"))
		load := rig.StartLoad(t, 4, time.Millisecond, func() error {
			return fixture.Differs("served", in.Gateway.Try(request{Host: "shop.test"}).Status == http.StatusOK, false)
		})
		guarded := annotate(in.Route("app", in.To("app-1")), settings{"allow-source-ranges": nobody})
		for range 10 {
			in.Apply(guarded)
			in.Gateway.Await(request{Host: "shop.test"}, http.StatusForbidden)
			in.Delete(guarded)
			in.Gateway.Await(request{Host: "shop.test"}, http.StatusNotFound)
		}
		load.Stop()
	})
}
