package serving

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"knative.dev/pkg/apis"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

const claimsHeader = "X-Kourier-Claims"

// access has two Services that admit only the office, with a token.
type access struct {
	*serving
	key    *fixture.Signer
	office *rig.Host
	// shop has its rules as annotations. ledger gets its own by a label, and extends them to its cluster-local hosts.
	shop, ledger service
}

// The steps share their Services, since each costs seconds. Those that change the shop come after those that only call it.
func TestAccessRules(t *testing.T) {
	a := access{key: fixture.NewSigner("https://login.test"), office: cluster.NewHost(t)}
	a.serving = shareServing(t, settings{
		"jwt-issuers": fmt.Sprintf("- {name: login, issuer: '%s', jwks: %s}", a.key.Issuer, a.key.JWKS()),
		// It is enforced, so the shop's tokens would be refused if it covered the shop too.
		"policy-defaults": fmt.Sprintf("- {selector: kind=ledger, enforced: true, set: {allow-source-ranges: %s, jwt-issuer: login, jwt-audiences: ledger}}", a.office.IP),
	})
	a.ledger = service{
		Name: "ledger", Labels: map[string]string{"kind": "ledger"},
		Annotations: policies(settings{"protect-cluster-local": "true"}), Template: annotations{burstCapacity: string(direct)},
	}
	a.shop = service{
		Name: "shop", Template: steady(1, throughActivators), Traffic: []target{{Revision: "shop-00001", Tag: "blue", Percent: 100}},
		Annotations: policies(settings{
			"allow-source-ranges": a.office.IP.String(), "jwt-issuer": "login", "jwt-audiences": "shop", "jwt-claims": "groups=admin", "cors-allow-origins": "*",
		}),
	}
	// The ledger comes first, and scales to zero while the shop is tested.
	idleRevision := a.deploy(a.ledger)
	first := a.fromOffice("scoped", a.ledgerCall())
	fixture.NoError(t, first.Is(http.StatusOK))
	a.deploy(a.shop)
	a.mapDomain(domainMapping{Host: a.mappedHost("shop"), Service: "shop"})
	a.mapDomain(domainMapping{Host: a.mappedHost("ledger"), Service: "ledger"})

	a.onEachGateway(a.checkSourceRanges)
	a.onEachGateway(a.checkTokens)
	a.onEachGateway(a.checkPreflights)
	a.checkAMappingOnlyAdds()
	a.checkUnreadableRules()
	a.checkLimitPerClient()

	a.checkScaleFromZero(idleRevision, echoOf(first).Pod)
	a.onEachGateway(func(t *testing.T, g gateway) { a.checkLedger(t, g, idleRevision) })
	a.ledger.Template["example.com/edition"] = "2"
	nextRevision := a.deploy(a.ledger)
	a.onEachGateway(func(t *testing.T, g gateway) { a.checkLedger(t, g, nextRevision) })
}

// policies gives annotations their full names.
func policies(short settings) annotations {
	full := annotations{}
	for name, value := range short {
		full["kourier.knative.dev/"+name] = value
	}
	return full
}

func (a access) shopHosts() []string {
	return []string{a.Host("shop"), a.Host("blue-shop"), a.mappedHost("shop")}
}

// bearer has a token that the shop accepts, unless the changes spoil it.
func (a access) bearer(changes fixture.Claims) rig.Headers {
	claims := fixture.Claims{"aud": "shop", "groups": []string{"admin"}}
	maps.Copy(claims, changes)
	return rig.Headers{"Authorization": "Bearer " + a.key.Token(claims)}
}

// fromOffice sends a GET in plaintext. A gateway's own client calls from elsewhere.
func (a access) fromOffice(layout string, r request) rig.Response {
	transport := &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return a.office.Dial(ctx, network, a.gateways[layout].At(cmp.Or(r.Port, rig.Public)))
	}}
	req := fixture.Must(http.NewRequestWithContext(a.t.Context(), http.MethodGet, "http://"+r.Host, nil))
	for name, value := range r.Headers {
		req.Header.Set(name, value)
	}
	resp, err := (&http.Client{Transport: transport, Timeout: fixture.Patience}).Do(req)
	if err != nil {
		return rig.Response{Err: err}
	}
	return readWhole(resp)
}

// awaitShop waits until a caller who meets the shop's rules gets a status, on all its public hosts.
func (a access) awaitShop(status int) {
	a.t.Helper()
	sent := a.bearer(nil)
	for layout := range a.gateways {
		for _, host := range a.shopHosts() {
			fixture.Becomes(a.t, host+" on the "+layout+" gateway", func() int { return a.fromOffice(layout, request{Host: host, Headers: sent}).Status }, status)
		}
	}
}

func (a access) checkSourceRanges(t *testing.T, g gateway) {
	for _, host := range a.shopHosts() {
		r := request{Host: host, Headers: a.bearer(nil)}
		fixture.NoError(t, a.fromOffice(g.layout, r).Is(http.StatusOK))
		r.Headers["X-Forwarded-For"] = a.office.IP.String()
		g.Expect(r, http.StatusForbidden)
	}
	g.Expect(request{Port: rig.Local, Host: a.LocalHost("shop")}, http.StatusOK)
}

func (a access) checkTokens(t *testing.T, g gateway) {
	for _, host := range a.shopHosts() {
		status := func(sent rig.Headers) int { return a.fromOffice(g.layout, request{Host: host, Headers: sent}).Status }
		fixture.Equal(t, host+" with no token", status(nil), http.StatusUnauthorized)
		fixture.Equal(t, host+" with an expired one", status(a.bearer(fixture.Claims{"exp": 1})), http.StatusUnauthorized)
		fixture.Equal(t, host+" with another audience", status(a.bearer(fixture.Claims{"aud": "bank"})), http.StatusForbidden)
		fixture.Equal(t, host+" with another group", status(a.bearer(fixture.Claims{"groups": "guest"})), http.StatusForbidden)

		sent := a.bearer(nil)
		sent[claimsHeader] = "forged"
		seen := echoOf(a.fromOffice(g.layout, request{Host: host, Headers: sent})).Header
		fixture.Equal(t, "the token at "+host, seen.Get("Authorization"), sent["Authorization"])
		fixture.Equal(t, "the claims at "+host, strings.Join(seen[claimsHeader], ","), strings.Split(sent["Authorization"], ".")[1])
	}
}

func (a access) checkPreflights(t *testing.T, g gateway) {
	const origin = "https://app.test"
	for _, host := range a.shopHosts() {
		r := request{Host: host, Method: http.MethodOptions, Headers: rig.Headers{"Origin": origin}}
		g.Expect(r, http.StatusForbidden)
		r.Headers["Access-Control-Request-Method"] = http.MethodPut
		resp := g.Expect(r, http.StatusOK)
		fixture.Equal(t, "the allowed origin at "+host, resp.Header.Get("Access-Control-Allow-Origin"), origin)
		fixture.Equal(t, "the preflight's body at "+host, resp.Body, "")
	}
}

func (a access) checkAMappingOnlyAdds() {
	host := a.mappedHost("members")
	a.mapDomain(domainMapping{Host: host, Service: "shop", Annotations: policies(settings{
		"allow-source-ranges": "0.0.0.0/0", "jwt-issuer": "login", "jwt-audiences": "shop, bank", "jwt-claims": "plan=paid",
	})})
	a.onEachGateway(func(t *testing.T, g gateway) {
		status := func(claims fixture.Claims) int {
			return a.fromOffice(g.layout, request{Host: host, Headers: a.bearer(claims)}).Status
		}
		fixture.Equal(t, "with what both ask for", status(fixture.Claims{"plan": "paid"}), http.StatusOK)
		fixture.Equal(t, "without the mapping's claim", status(nil), http.StatusForbidden)
		fixture.Equal(t, "without the target's claim", status(fixture.Claims{"plan": "paid", "groups": "guest"}), http.StatusForbidden)
		fixture.Equal(t, "without the target's audience", status(fixture.Claims{"plan": "paid", "aud": "bank"}), http.StatusForbidden)
		g.Expect(request{Host: host, Headers: a.bearer(fixture.Claims{"plan": "paid"})}, http.StatusForbidden)
	})
}

func (a access) checkUnreadableRules() {
	for name, c := range map[string]struct{ value, why string }{
		"allow-source-ranges": {"10/8", `"10/8" is not an address or a CIDR`},
		"allow-source-range":  {"0.0.0.0/0", "looks like kourier.knative.dev/allow-source-ranges"},
	} {
		broken := a.serviceObject(a.shop)
		maps.Copy(broken.Metadata.Annotations, policies(settings{name: c.value}))
		fixture.NoError(a.t, a.applyRequest(broken).Do(a.t.Context()).Error())
		fixture.Eventually(a.t, func() error {
			stored := a.stored(broken)
			ready := stored.Status.GetCondition(apis.ConditionReady)
			if !ready.IsFalse() || ready.Reason != "InvalidAnnotation" || !strings.Contains(ready.Message, c.why) {
				return fmt.Errorf("the Service's condition is %+v, want InvalidAnnotation with %q", ready, c.why)
			}
			return nil
		})
		a.awaitShop(http.StatusForbidden)
		a.deploy(a.shop)
		a.awaitShop(http.StatusOK)
	}
}

func (a access) checkLimitPerClient() {
	limited := a.shop
	limited.Annotations = policies(settings{"rate-limit-per-client": "1/h"})
	a.deploy(limited)
	a.onEachGateway(func(t *testing.T, g gateway) {
		for _, host := range a.shopHosts() {
			g.Await(request{Host: host}, http.StatusTooManyRequests)
			fixture.Equal(t, "another client's first request to "+host, a.fromOffice(g.layout, request{Host: host}).Status, http.StatusOK)
		}
	})
}

func (a access) ledgerCall() request {
	return request{Port: rig.Local, Host: a.LocalHost("ledger"), Headers: a.bearer(fixture.Claims{"aud": "ledger"})}
}

// checkScaleFromZero calls through both gateways at once, since only the first requests find no pod.
func (a access) checkScaleFromZero(revision string, firstPod netip.Addr) {
	call := a.ledgerCall()
	// The activator may still send a request to the pod that is leaving. That must succeed too, but is no cold start.
	fixture.Eventually(a.t, func() (err error) {
		a.pods(revision, 0)
		responses := make(chan rig.Response, len(a.gateways))
		for layout := range a.gateways {
			go func() { responses <- a.fromOffice(layout, call) }()
		}
		for range a.gateways {
			resp := <-responses
			fixture.NoError(a.t, resp.Is(http.StatusOK))
			err = cmp.Or(err, fixture.Differs("answered by the pod from before", echoOf(resp).Pod == firstPod, false))
		}
		return err
	})
}

func (a access) checkLedger(t *testing.T, g gateway, revision string) {
	for _, r := range []request{{Host: a.Host("ledger")}, {Host: a.mappedHost("ledger")}, {Port: rig.Local, Host: a.LocalHost("ledger")}} {
		fixture.Equal(t, r.Host+" with no token", a.fromOffice(g.layout, r).Status, http.StatusUnauthorized)
		r.Headers = a.bearer(fixture.Claims{"aud": "ledger"})
		fixture.Equal(t, "the revision at "+r.Host, echoOf(a.fromOffice(g.layout, r)).Revision, revision)
		g.Expect(r, http.StatusForbidden)
	}
}
