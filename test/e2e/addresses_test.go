package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

// editPublicService changes the Service kourier, and returns it.
func editPublicService(t *testing.T, in *rig.Installation, edit func(*corev1.ServiceSpec)) *corev1.Service {
	services := in.Kube.CoreV1().Services(string(in.GatewayNamespace))
	service := fixture.Must(services.Get(t.Context(), config.PublicService, metav1.GetOptions{}))
	edit(&service.Spec)
	return fixture.Must(services.Update(t.Context(), service, metav1.UpdateOptions{}))
}

func withPolicy(policy corev1.ServiceExternalTrafficPolicy) func(*corev1.ServiceSpec) {
	return func(spec *corev1.ServiceSpec) { spec.ExternalTrafficPolicy = policy }
}

// The test's requests come from a private address, as every outside client's do behind a Service with the policy Cluster.
func TestAServiceThatHidesClientsClosesPrivateRanges(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		g, inner := in.Gateway, request{Host: in.Host("inner")}
		in.Revision("app-1")
		ranged := func(name, ranges string) request {
			in.Serve(annotate(in.Route(name, in.To("app-1")), settings{"allow-source-ranges": ranges}))
			return request{Host: in.Host(name)}
		}
		everyone, wide := ranged("everyone", "0.0.0.0/0"), ranged("wide", "8.0.0.0/5")
		ing, mapping := annotate(in.Route("inner", in.To("app-1")), settings{"allow-source-ranges": "10.0.0.0/8, " + nobody}), mappingTo(in, "inner.test", "inner")
		in.Serve(ing, mapping)
		expect := func(what string, status int) {
			t.Helper()
			g.Await(inner, status)
			fixture.Becomes(t, what+": a notice", func() bool { return strings.Contains(noticeOf(in, ing), "ClientsHidden") }, status == http.StatusForbidden)
			fixture.Equal(t, what+": explain", cmp.Or(explained(t, in, inner).Status, http.StatusOK), status)
		}
		expect("as shipped", http.StatusOK)

		service := editPublicService(t, in, withPolicy(corev1.ServiceExternalTrafficPolicyCluster))
		expect("with Cluster", http.StatusForbidden)
		awaitDrained(t, in)
		contains(t, noticeOf(in, ing), string(in.GatewayNamespace)+"/kourier", "externalTrafficPolicy", config.TrustPrivateRangesKey, inner.Host)
		in.AwaitReady(ing)
		g.Expect(request{Host: "inner.test"}, http.StatusForbidden)
		g.Expect(wide, http.StatusForbidden)
		g.Expect(everyone, http.StatusOK)
		g.Expect(request{Port: rig.Local, Host: inner.Host}, http.StatusOK)

		in.Controller.Restart()
		later := in.StartGateway()
		later.Expect(inner, http.StatusForbidden)
		later.Stop()
		later.SetReady(false)

		for _, mend := range []settings{{config.TrustPrivateRangesKey: "true"}, {"trusted-hops-count": "1"}} {
			in.Configure(mend)
			expect(fmt.Sprint(mend), http.StatusOK)
			in.Configure(nil)
			expect("without it", http.StatusForbidden)
		}

		awaitDrained(t, in)
		fromNode := g.Open(rig.Public, "GET / HTTP/1.1\r\nHost: "+everyone.Host+"\r\n\r\n")
		fixture.NoError(t, rig.ReadResponse(fromNode).Is(http.StatusOK))
		editPublicService(t, in, withPolicy(corev1.ServiceExternalTrafficPolicyLocal))
		g.Await(inner, http.StatusOK)
		_, _ = io.WriteString(fromNode, "GET / HTTP/1.1\r\nHost: "+inner.Host+"\r\n\r\n") // The drain may have closed it.
		fixture.Equal(t, "a connection from before the change is admitted", rig.ReadResponse(fromNode).Status == http.StatusOK, false)
		expect("with Local", http.StatusOK)

		second := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: service.Namespace, Name: "own"}, Spec: corev1.ServiceSpec{
			Type: corev1.ServiceTypeNodePort, Selector: service.Spec.Selector, Ports: []corev1.ServicePort{{Port: 80, TargetPort: intstr.FromString("http2-external")}},
		}}
		in.Apply(second)
		expect("with a node port of the operator's own", http.StatusForbidden)
		in.Delete(second)
		expect("once that is deleted", http.StatusOK)

		editPublicService(t, in, withPolicy(corev1.ServiceExternalTrafficPolicyCluster))
		in.Delete(service)
		in.Revision("later-1") // It comes by the same watch, so the deletion has been seen once this Route is Ready.
		in.Serve(in.Route("later", in.To("later-1")))
		awaitDrained(t, in)
		expect("while the only Service is deleted", http.StatusForbidden)
		second.Spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyLocal
		in.Apply(second)
		expect("once another has taken its place", http.StatusOK)
	})
}

func TestWhatTheApplicationIsToldOfTheClient(t *testing.T) {
	names := []string{"X-Forwarded-For", "X-Real-Ip", "X-Forwarded-Proto", "X-Forwarded-Host", "X-Forwarded-Port", "X-Forwarded-Prefix", "X-Forwarded-Ssl", "Forwarded"}
	const forged = "X-Forwarded-For: 192.0.2.1\r\nX-Forwarded-For: 192.0.2.2\r\nX-Real-IP: 192.0.2.3\r\nX-Forwarded-Proto: https\r\nX-Forwarded-Host: h\r\n" +
		"X-Forwarded-Port: 1\r\nX-Forwarded-Prefix: /p\r\nX-Forwarded-Ssl: on\r\nForwarded: for=f\r\nX-Request-Id: own\r\n" +
		"Knative-Serving-Default-Route: forged\r\nK-Proxy-Request: forged\r\nK-Original-Host: forged\r\nKnative-Serving-Revision: forged\r\nKnative-Serving-Namespace: forged\r\n" +
		"Knative-Serving-Tag: next\r\nK-Network-Own: kept\r\n"
	const (
		replaced  = rig.NodeIP + "|" + rig.NodeIP + "|http||||||"
		asWritten = "https|h|1|/p|on|for=f|"
		proxy     = "PROXY TCP4 203.0.113.7 192.0.2.8 1111 80\r\n"
	)
	onLayouts(t, everyLayout(), rig.Options{}, func(t *testing.T, in *rig.Installation) {
		in.Revision("app-1")
		path := in.To("app-1")
		path.Splits[0].AppendHeaders = nil
		in.Serve(in.Route("app", path))
		send := func(port uint16, preamble, header string) http.Header {
			return in.Gateway.Raw(port, preamble+"GET / HTTP/1.1\r\nHost: "+in.Host("app")+"\r\n"+header+"\r\n").Echo().Header
		}
		told := func(seen http.Header) (all string) {
			for _, name := range names {
				all += strings.Join(seen.Values(name), ",") + "|"
			}
			return all + fmt.Sprint(seen.Get("X-Request-Id") == "own")
		}
		fixture.Equal(t, "an honest client", told(send(rig.Public, "", "")), replaced+"false")
		fixture.Equal(t, "the cluster-local port", told(send(rig.Local, "", forged)), "192.0.2.1,192.0.2.2|192.0.2.3|"+asWritten+"true")

		for _, c := range []struct {
			settings       settings
			preamble, want string
		}{
			{nil, "", replaced + "true"},
			{settings{"use-remote-address": "true"}, "", replaced + "false"},
			{settings{"enable-proxy-protocol": "true"}, proxy, "203.0.113.7|203.0.113.7|http||||||false"},
			{settings{"use-remote-address": "false"}, "", "192.0.2.1,192.0.2.2|192.0.2.3|" + asWritten + "true"},
			{settings{"use-remote-address": "false", "enable-proxy-protocol": "true"}, proxy, "192.0.2.1,192.0.2.2,203.0.113.7|203.0.113.7|http|h|1|/p|on|for=f|false"},
			{settings{"trusted-hops-count": "1"}, "", "192.0.2.1,192.0.2.2|192.0.2.2|" + asWritten + "true"},
			{settings{"trusted-hops-count": "2", "use-remote-address": "true"}, "", "192.0.2.1,192.0.2.2," + rig.NodeIP + "|192.0.2.1|" + asWritten + "false"},
		} {
			in.Configure(c.settings)
			var seen http.Header
			fixture.Becomes(t, fmt.Sprint(c.settings), func() string { seen = send(rig.Public, c.preamble, forged); return told(seen) }, c.want)
			all := string(fixture.Must(json.Marshal(seen)))
			fixture.Equal(t, fmt.Sprint(c.settings, ": a forgery or a header of the gateway's in ", all), strings.Contains(all, "forged") || strings.Contains(all, "X-Kourier"), false)
			fixture.Equal(t, "Knative's other headers", seen.Get("Knative-Serving-Tag")+" "+seen.Get("K-Network-Own"), "next kept")
		}
	})
}

func TestEntriesOfXForwardedFor(t *testing.T) {
	onLayouts(t, everyLayout(), rig.Options{}, func(t *testing.T, in *rig.Installation) {
		in.Revision("app-1")
		in.Serve(in.Route("open", in.To("app-1")), annotate(in.Route("guarded", in.To("app-1")), settings{"allow-source-ranges": "10.0.0.0/8, 192.0.2.0/24, 2001:db8::/32"}))
		for _, hops := range []int{1, 2, 8} {
			in.Configure(settings{"trusted-hops-count": fmt.Sprint(hops)})
			from := func(name, entry string) request {
				return request{Host: in.Host(name), Close: true, Headers: headers{"X-Forwarded-For": "10.0.0.1:1, " + entry + strings.Repeat(", 10.0.0.2:2", hops-1)}}
			}
			client := func(r request) string { return in.Gateway.Try(r).Echo().Header.Get("X-Real-Ip") }
			fixture.Becomes(t, "the new listeners", func() string { return client(from("open", "192.0.2.200")) }, "192.0.2.200")
			awaitDrained(t, in)
			for entry, want := range map[string]string{
				"198.51.100.9:50123": "198.51.100.9", "192.0.2.1:50123": "192.0.2.1", "[2001:db8::1]:50123": "2001:db8::1", "[2001:db8::1]": "2001:db8::1", "2001:db8::1": "2001:db8::1",
				"[2001:db9::1]:1": "2001:db9::1", "unknown": "0.0.0.0", "": "0.0.0.0", "999.0.0.1:1": "0.0.0.0", "x192.0.2.1:1": "0.0.0.0", "192.0.2.1:": "0.0.0.0",
			} {
				what, status := fmt.Sprintf("%q, behind %d", entry, hops), http.StatusForbidden
				if want == "192.0.2.1" || want == "2001:db8::1" {
					status = http.StatusOK
				}
				fixture.Equal(t, what+": the client", client(from("open", entry)), want)
				fixture.Equal(t, what, in.Gateway.Try(from("guarded", entry)).Status, status)
				fixture.Equal(t, what+": explain", cmp.Or(explained(t, in, from("guarded", entry)).Status, http.StatusOK), status)
			}
			fixture.Equal(t, "a client that passed no proxy", client(request{Host: in.Host("open"), Headers: headers{"X-Real-IP": "192.0.2.1"}}), rig.NodeIP)
		}
		// The nearest proxy has been reached by another way than the outer ones.
		in.Gateway.Expect(request{Host: in.Host("guarded"), Headers: headers{"X-Forwarded-For": "198.51.100.9", "X-Real-IP": "10.0.0.1"}}, http.StatusForbidden)
	})
}

func TestABalancersHealthCheck(t *testing.T) {
	const localCommand = "\r\n\r\n\x00\r\nQUIT\n\x20\x00\x00\x00" // What version 2 of the PROXY protocol has for a balancer's own requests.
	_, chosen := countingAuthorizer(t)
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		g := in.Gateway
		hello(in)
		in.Serve(annotate(in.Ingress("all", fixture.Rule([]string{"*", g.IP.String()}, in.To("hello-1"))), settings{"allow-source-ranges": nobody}))
		check := func(preamble string, status int) {
			t.Helper()
			for _, rest := range []string{"1.1\r\nHost: " + g.IP.String(), "1.1\r\nHost: " + g.At(rig.Public), "1.1\r\nHost: [2001:db8::1]:8080", "1.0"} {
				fixture.Becomes(t, rest, func() int { return g.Raw(rig.Public, preamble+"GET /ready HTTP/"+rest+"\r\n\r\n").Status }, status)
			}
		}
		check("", http.StatusOK)
		fixture.Equal(t, "an application's own", g.Expect(request{Host: in.Host("hello"), Path: "/ready"}, http.StatusOK).Echo().Path, "/ready")
		g.Expect(request{Host: g.IP.String(), Path: "/"}, http.StatusForbidden)

		in.Apply(in.System.Secret("default", fixture.NewCertificate("default")))
		in.Configure(settings{"certs-secret-name": "default", "extauthz-host": chosen["extauthz-host"], "extauthz-protocol": "http"})
		g.Await(request{Port: rig.PublicTLS, Host: g.IP.String(), Path: "/ready"}, http.StatusOK)

		in.Configure(settings{"enable-proxy-protocol": "true"})
		for _, preamble := range []string{localCommand, "PROXY UNKNOWN\r\n", "PROXY TCP4 192.0.2.7 192.0.2.8 1111 80\r\n"} {
			check(preamble, http.StatusOK)
		}
		g.StartStopHook(30)
		check(localCommand, http.StatusServiceUnavailable)
	})
}
