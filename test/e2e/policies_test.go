package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

func TestRetryAnnotations(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		app := faultyRoute(t, in)
		in.Serve(
			annotate(in.Route("always", in.To("app-1")), settings{retrySwitch: "true", "retry-non-idempotent-requests": "true"}),
			annotate(in.Route("never", in.To("app-1")), settings{retrySwitch: "false"}),
			annotate(in.Route("careful", in.To("app-1")), settings{retrySwitch: "true", "retry-non-idempotent-requests": "false"}),
		)
		outcomes := func(method string) func() string {
			return func() (all string) {
				for _, name := range []string{"app", "always", "never", "careful"} {
					all += app.outcome(in.Gateway, request{Host: in.Host(name), Method: method}, "RST")[:4]
				}
				return all
			}
		}
		fixture.Equal(t, "POST, with the switch off", outcomes(http.MethodPost)(), "503 200 503 503 ")
		in.Configure(settings{retrySwitch: "true", "retry-non-idempotent-requests": "false"})
		fixture.Becomes(t, "PUT, with the switch on", outcomes(http.MethodPut), "200 200 503 200 ")
		fixture.Equal(t, "POST, with the switch on", outcomes(http.MethodPost)(), "503 200 503 503 ")
	})
}

func TestCORS(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		ing, _ := hello(in)
		g := in.Gateway
		preflight := func(origin string) rig.Response {
			return g.Expect(request{Host: strings.ToUpper(in.Host("hello")), Method: http.MethodOptions, Headers: headers{
				"Origin": origin, "Access-Control-Request-Method": "PUT", "Access-Control-Request-Headers": "x-token",
			}}, http.StatusOK)
		}
		granted := func(resp rig.Response) (all string) {
			for _, name := range []string{"Allow-Origin", "Allow-Methods", "Allow-Headers", "Allow-Credentials", "Expose-Headers", "Max-Age"} {
				all += resp.Header.Get("Access-Control-"+name) + "|"
			}
			return all
		}
		fixture.Equal(t, "without the policy the pod sees", preflight("https://a.test").Echo().Method, http.MethodOptions)

		in.Apply(annotate(ing, settings{"cors-allow-origins": "*"}))
		fixture.Becomes(t, "the defaults", func() string { return granted(preflight("https://a.test")) }, "https://a.test|GET,HEAD,POST,PUT,PATCH,DELETE|x-token|||600|")
		in.Apply(annotate(ing, settings{"cors-allow-credentials": "true"}))
		contains(t, in.AwaitStatus(ing, "False", "InvalidAnnotation"), "cors-allow-credentials")

		in.Serve(annotate(ing, settings{
			"cors-allow-origins": "https://A.test/, https://b.test", "cors-allow-methods": "get, put", "cors-allow-headers": "X-Token",
			"cors-expose-headers": "X-Total", "cors-max-age": "1h",
		}))
		contains(t, granted(preflight("https://a.test")), "https://a.test|GET,PUT|X-Token|true|", "|3600|")
		stranger := preflight("https://c.test")
		fixture.Equal(t, "a stranger's preflight", stranger.Header.Get("Access-Control-Allow-Origin")+stranger.Body, "")
		fixture.Equal(t, "a response", granted(g.Expect(request{Host: in.Host("hello"), Headers: headers{"Origin": "https://b.test"}}, http.StatusOK)), "https://b.test|||true|X-Total||")
	})
}

func TestGRPCWeb(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		plain, on := streamsRoute(t, in, "app"), settings{"grpc-web": "true"}
		in.Apply(in.ExternalName("app", in.LocalGateway()))
		in.Serve(
			annotate(in.Ingress("web", fixture.Rule([]string{"web.test", "*.wild.test"}, in.Path("", "app-h2", 81))), on),
			annotate(in.DomainMapping("mapped.test", "app"), on),
		)
		call := func(host string) rig.Response {
			return in.Gateway.Expect(request{
				Host: host, Method: http.MethodPost, Path: "/grpc.health.v1.Health/Check",
				Headers: headers{"Content-Type": "application/grpc-web+proto"}, Body: "\x00\x00\x00\x00\x00",
			}, http.StatusOK)
		}
		const serving = "\x00\x00\x00\x00\x02\x08\x01"
		for _, host := range []string{"web.test", "WEB.test:80", "a.wild.test", "mapped.test"} {
			contains(t, call(host).Body, serving, "grpc-status:0")
		}
		for _, host := range []string{plain, strings.ToUpper(plain)} {
			fixture.Equal(t, "what a host without the policy gets", call(host).Echo().Header.Get("Content-Type"), "application/grpc-web+proto")
		}
		openWebsocket(t, in, "mapped.test", rig.Public)
	})
}

func TestRateLimit(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		in.Revision("app-1")
		ing := annotate(in.Route("app", in.To("app-1")), settings{"rate-limit": "2/h"})
		ing.Spec.Rules[1].Hosts = []string{"a.test", "a.test.example.com"}
		in.Serve(ing)
		for _, host := range ing.Spec.Rules[1].Hosts {
			in.Gateway.Expect(request{Host: host}, http.StatusOK)
			in.Gateway.Expect(request{Host: strings.ToUpper(host)}, http.StatusOK)
			fixture.Equal(t, "Retry-After", in.Gateway.Expect(request{Host: host}, http.StatusTooManyRequests).Header.Get("Retry-After"), "1800")
			in.Gateway.Expect(request{Port: rig.Probe, Host: host, Path: "/healthz", Headers: headers{"K-Network-Probe": "probe"}}, http.StatusOK)
		}
		for range 3 {
			in.Gateway.Expect(request{Port: rig.Local, Host: in.LocalHost("app")}, http.StatusOK)
		}
	})
}

func TestPoliciesTouchOnlyTheirIngress(t *testing.T) {
	onBothLayouts(t, rig.Options{Settings: settings{"jwt-issuers": inlineIssuer("login", signers().login)}}, func(t *testing.T, in *rig.Installation) {
		g, neighbour := in.Gateway, streamsRoute(t, in, "neighbour")
		route := in.Route("app", in.To("neighbour-1"))
		in.Serve(route)
		sockets := []socket{openWebsocket(t, in, neighbour, rig.Public), openWebsocket(t, in, in.Host("app"), rig.Public)}
		const others = `listener_(modified|in_place_updated)|cluster_(added|modified)|rds\.neighbour\..*config_reload$`
		before := g.Stat(others)
		allowed := func() string {
			return g.Expect(request{Host: in.Host("app"), Headers: headers{"Origin": "https://a.test"}}, http.StatusOK).Header.Get("Access-Control-Allow-Origin")
		}

		in.Apply(annotate(route.DeepCopy(), settings{"cors-allow-origins": "*", "grpc-web": "true", "rate-limit": "1000/s", retrySwitch: "true", "extauthz": "disabled"}))
		fixture.Becomes(t, "with the policies", allowed, "https://a.test")
		in.Apply(annotate(route.DeepCopy(), settings{
			"redirect-to": "https://new.test", "timeout": "1ms", "max-request-body": "1", "compression": "gzip", "response-headers": "Strict-Transport-Security: max-age=1",
		}))
		g.Await(request{Host: in.Host("app")}, http.StatusPermanentRedirect)
		in.Apply(annotate(route.DeepCopy(), settings{"redirect-to": "https://new.test", "jwt-issuer": "login"}))
		g.Await(request{Host: in.Host("app")}, http.StatusUnauthorized)
		in.Apply(annotate(route.DeepCopy(), settings{"redirect-to": "https://new.test", "allow-source-ranges": "192.0.2.1"}))
		g.Await(request{Host: in.Host("app")}, http.StatusForbidden)
		in.Apply(annotate(route.DeepCopy(), settings{"allow-source-ranges": rig.NodeIP, "rate-limit-per-client": "1000/s", "jwt-issuer": "login", "jwt-claims": "a=b", "paths": "/n=neighbour", "sticky-cookie": "c"}))
		g.Await(request{Host: in.Host("app")}, http.StatusUnauthorized)
		in.Apply(route)
		g.Await(request{Host: in.Host("app")}, http.StatusOK)
		fixture.Becomes(t, "without them", allowed, "")
		awaitDrained(t, in)
		for _, s := range sockets {
			s.echo()
		}
		fixture.Equal(t, "changes to anything else", g.Stat(others), before)
		fixture.Equal(t, "the generation", in.Stored(route).Generation, 1)
	})
}
