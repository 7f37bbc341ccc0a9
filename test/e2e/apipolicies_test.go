package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

// flakyApp fails the first request with each Id as its Fault header says.
func flakyApp(t *testing.T, in *rig.Installation, name string) {
	app := newFaultyApp()
	in.Expose(name, in.NewPod(t, func(w http.ResponseWriter, r *http.Request) {
		switch fault := app.arrive(r.Header.Get("Id"), r.Header.Get("Fault")); fault {
		case "":
			w.Header().Set("X-App", "app")
			rig.ServeEcho(w, r)
		case "reset":
			rig.Reset(r)
		case "hang":
			<-r.Context().Done()
		default:
			w.WriteHeader(fixture.Must(strconv.Atoi(fault)))
		}
	}).IP)
}

func TestARouteRetriesAStatusOnlyWhereItNamesIt(t *testing.T) {
	in, _, _ := withRoutes(t, nil)
	flakyApp(t, in, "flaky")
	const rules = `
		rules:
		- {matches: [{path: {value: /plain}}], backendRefs: &flaky [{name: flaky, port: 80}], timeouts: {backendRequest: 1s}}
		- {matches: [{path: {value: /codes}}], backendRefs: *flaky, retry: {codes: [503], attempts: 2, backoff: 10ms}, timeouts: {backendRequest: 1s}}
		- {matches: [{path: {value: /bare}}], backendRefs: *flaky, retry: {}}`
	withHost := func(name string, annotations settings) *gatewayv1.HTTPRoute {
		return annotated(in.HTTPRoute(name, "\t\thostnames: ["+name+".test]"+rules), annotations)
	}
	in.Attach(withHost("off", nil), withHost("on", settings{retrySwitch: "true"}), withHost("cautious", settings{"retry-non-idempotent-requests": "false"}))
	for i, c := range []struct {
		host, path, fault string
		want              int
	}{
		{"off", "/plain", "reset", 503}, {"on", "/plain", "reset", 200}, {"on", "/plain", "503", 503}, {"on", "/plain", "hang", 504},
		{"off", "/codes", "503", 200}, {"off", "/codes", "500", 500}, {"off", "/codes", "reset", 200}, {"off", "/codes", "hang", 200},
		{"off", "/bare", "reset", 200}, {"on", "/bare", "503", 503}, {"cautious", "/codes", "503", 503}, {"cautious", "/codes", "hang", 504},
	} {
		in.Gateway.Expect(request{Host: c.host + ".test", Path: c.path, Method: http.MethodPost, Body: "order", Headers: headers{"Id": fmt.Sprint(i), "Fault": c.fault}}, c.want)
	}
	in.Configure(settings{retrySwitch: "true"})
	attempts := 0
	fixture.Eventually(t, func() error {
		attempts++
		return in.Gateway.Try(request{Host: "off.test", Path: "/plain", Method: http.MethodPost, Headers: headers{"Id": fmt.Sprint("switch", attempts), "Fault": "reset"}}).Is(http.StatusOK)
	})
}

func TestARoutesOwnFieldsWinUnlessAPolicyIsEnforced(t *testing.T) {
	const set = `{timeout: 1h, cors-allow-origins: "https://operator.test", response-headers: "X-Both: operator\nX-Only: operator\nX-Gone:", ` + retrySwitch + `: "false"}`
	in, _, _ := withRoutes(t, settings{"policy-defaults": "- {set: " + set + "}\n- {selector: strict, enforced: true, set: " + set + "}"})
	flakyApp(t, in, "flaky")
	for name, c := range map[string]struct {
		winner, timeout, gone string
		retried               int
	}{"lax": {"route", "2000", "route", 200}, "strict": {"operator", "3600000", "", 503}} {
		r := annotated(in.HTTPRoute(name, `
			hostnames: [`+name+`.test]
			rules:
			- matches: [{method: PUT}]
			  timeouts: {request: 2s}
			  retry: {codes: [503]}
			  backendRefs: [{name: flaky, port: 80}]
			  filters:
			  - {type: CORS, cors: {allowOrigins: ["https://route.test"], allowMethods: [PUT]}}
			  - {type: ResponseHeaderModifier, responseHeaderModifier: {set: [{name: X-Both, value: route}, {name: X-Gone, value: route}], remove: [X-App]}}
			- {matches: [{path: {value: /other}}], backendRefs: [{name: flaky, port: 80}]}`), settings{"paths": "/api=a", "redirect-to": "https://moved.test"})
		r.Labels = settings{name: "yes"}
		in.Attach(r)
		origin := "https://" + c.winner + ".test"
		put := request{Host: name + ".test", Method: http.MethodPut, Headers: headers{"Origin": origin}}
		resp := in.Gateway.Expect(put, http.StatusOK)
		wantHeaders(t, put, resp, headers{"X-Both": c.winner, "X-Only": "operator", "X-Gone": c.gone, "X-App": "", "Access-Control-Allow-Origin": origin})
		fixture.Equal(t, "the timeout", resp.Echo().Header.Get("X-Envoy-Expected-Rq-Timeout-Ms"), c.timeout)
		other := request{Host: put.Host, Path: "/other"}
		wantHeaders(t, other, in.Gateway.Expect(other, http.StatusOK), headers{"X-Both": "operator", "X-App": "app"})
		preflight := request{Host: put.Host, Method: http.MethodOptions, Headers: headers{"Origin": origin, "Access-Control-Request-Method": "PUT"}}
		wantHeaders(t, preflight, in.Gateway.Expect(preflight, http.StatusOK), headers{"Access-Control-Allow-Origin": origin})
		put.Headers = headers{"Id": name, "Fault": "503"}
		in.Gateway.Expect(put, c.retried)
	}
	contains(t, said(in, "status"), "paths does nothing on a route", "redirect-to does nothing on a route", "timeouts.request is not honoured", "retry is not honoured")
}

func TestRoutesOnOneHostKeepTheirOwnPolicies(t *testing.T) {
	asked, chosen := countingAuthorizer(t)
	chosen["jwt-issuers"] = inlineIssuer("login", signers().login)
	in, _, _ := withRoutes(t, chosen)
	for name, annotations := range map[string]settings{
		"open": {"extauthz": "disabled"}, "asked": nil, "token": {"jwt-issuer": "login"}, "small": {"max-request-body": "4"},
		"limited": {"rate-limit": "1/h"}, "each": {"rate-limit-per-client": "1/h"}, "slip": {"allow-source-rnages": rig.NodeIP},
	} {
		in.Attach(annotated(routeTo(in.Namespace, name, "shop.test", "/"+name, "a"), annotations), annotated(routeTo(in.Namespace, name+"-all", "", "/all/"+name, "a"), annotations))
	}
	// The second spelling is found at the second try, and a wildcard's routes at the third.
	for _, prefix := range []string{"/", "/all/"} {
		for round, host := range []string{"shop.test", "SHOP.test"} {
			limited := []int{http.StatusOK, http.StatusTooManyRequests}[round]
			for name, status := range map[string]int{"open": 200, "asked": 200, "token": 401, "small": 413, "limited": limited, "each": limited, "slip": 403} {
				before := asked.Load()
				seen := in.Gateway.Expect(request{Host: host, Path: prefix + name, Method: http.MethodPost, Body: "fives", Headers: headers{"X-User": "forged"}}, status).Echo()
				fixture.Equal(t, "the authorizer is asked about "+prefix+name, asked.Load() > before, status == http.StatusOK && name != "open")
				fixture.Equal(t, "the forged header gets through", seen.Header.Get("X-User") == "forged", false)
			}
		}
	}
}

func TestExplainAgreesWithEnvoyOnRoutes(t *testing.T) {
	in, _, _ := withRoutes(t, nil)
	in.Apply(in.Secret("all", fixture.NewCertificate("*.test")))
	targets := in.Open(in.APIGateway("own", `listeners: [{name: http, protocol: HTTP, port: 8000}, {name: exact, protocol: HTTP, port: 8000, hostname: b.test},
		{name: https, protocol: HTTPS, port: 443, tls: &tls {certificateRefs: [{name: all}]}}, {name: wild, protocol: HTTPS, port: 443, hostname: "*.b.test", tls: *tls}]`))
	in.Serve(in.Route("app", tagged(in.To("b"), "next"), in.To("a")), in.Ingress("knative", fixture.Rule([]string{"*.knative.test"}, in.Path("/api", "b", 80))))
	for name, hostnames := range (settings{"exact": "[a.test, b.test, a.knative.test]", "wild": "['*.test']", "none": "[]"}) {
		r := in.HTTPRoute(name, strings.ReplaceAll(`
			hostnames: `+hostnames+`
			rules:
			- {matches: [{path: {type: Exact, value: /NAME}}, {path: {value: /api}, method: POST}], backendRefs: [{name: a, port: 80}]}
			- {matches: [{path: {value: /api/}, queryParams: [{name: v, value: NAME}]}], backendRefs: [{name: b, port: 80}]}
			- matches: [{path: {value: /NAME}, headers: [{name: Tag, value: next}]}]
			  filters: [{type: URLRewrite, urlRewrite: {hostname: inner.test, path: {type: ReplacePrefixMatch, replacePrefixMatch: /}}}]
			  backendRefs: [{name: b, port: 80}]
			- {matches: [{path: {value: /NAME/app}}], backendRefs: [{group: serving.knative.dev, kind: Service, name: app}], filters: [{type: URLRewrite, urlRewrite: {path: {type: ReplaceFullPath, replaceFullPath: /whole}}}]}
			- {matches: [{path: {value: /NAME/moved}}], filters: [{type: RequestRedirect, requestRedirect: {statusCode: 307, path: {type: ReplacePrefixMatch, replacePrefixMatch: /new/}}}]}
			- {matches: [{path: {value: /NAME/secure}}], filters: [{type: RequestRedirect, requestRedirect: {scheme: https}}]}
			- {matches: [{path: {value: /NAME/empty}}]}`, "NAME", name))
		r.Spec.ParentRefs = []gatewayv1.ParentReference{in.Shared(), {Name: "own"}}
		in.Attach(r)
	}

	c, seen := newChance(1), map[int]bool{}
	for range 300 {
		name := pick(c, "exact", "wild", "none")
		r := request{
			Host: pick(c, "a.test", "b.test", "c.test", "x.b.test", "other", "a.knative.test", "b.knative.test"), Method: pick(c, http.MethodGet, http.MethodPost),
			Path:    pick(c, "/api", "/"+name, "/"+name+"/app", "/"+name+"/moved", "/"+name+"/secure", "/"+name+"/empty") + pick(c, "", "", "/x", "?v="+name),
			Headers: pick(c, headers{}, headers{"Tag": "next"}, headers{"Knative-Serving-Tag": "next"}),
		}
		url, args := "http://"+r.Host, []string{"explain", "-o", "json", "-X", r.Method}
		switch own := []string{"--gateway", string(in.Namespace) + "/own"}; c.IntN(3) {
		case 0:
			r.Host, r.Port = r.Host+":8000", targets[8000]
			url, args = "http://"+r.Host, append(args, own...)
		case 1:
			r.ServerName, r.Port = pick(c, r.Host, r.Host, "y.b.test"), targets[443]
			url, args = "https://"+r.ServerName, append(append(args, own...), "-H", "Host: "+r.Host)
		}
		for header, value := range r.Headers {
			args = append(args, "-H", header+": "+value)
		}
		var e explanation
		fixture.NoError(t, json.Unmarshal([]byte(said(in, append(args, url+r.Path)...)), &e))
		resp, what := in.Gateway.Try(r), fmt.Sprintf("%+v: ", r)
		seen[e.Status] = true
		fixture.Equal(t, what+"the status", resp.Status, cmp.Or(e.Status, http.StatusOK))
		if location := resp.Header.Get("Location"); location != "" {
			fixture.Equal(t, what+"the outcome", e.Outcome, "redirected to "+location)
		}
		if echo := resp.Echo(); e.Status == 0 {
			fixture.Equal(t, what+"a split describes it", slices.ContainsFunc(e.Splits, func(s explainedSplit) bool { return s.describes(echo) }), true)
			fixture.Equal(t, what+"the host and the path", echo.Host+echo.Path, cmp.Or(e.RewriteHost, r.Host)+cmp.Or(e.RewritePath, r.Path))
			fixture.Equal(t, what+"the gateway's own header", echo.Header.Get("X-Kourier-Server-Name"), "")
		}
	}
	fixture.Equal(t, "kinds of outcome", fmt.Sprint(seen), "map[0:true 302:true 307:true 404:true 421:true 500:true]")
	contains(t, said(in, "explain", "http://a.test/wild"), "Gateway:", string(in.GatewayNamespace)+"/kourier", "Listener:", "HTTPRoute "+string(in.Namespace)+"/wild", "rules[0]")
}
