package e2e

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

func (c chance) spellingOfHost(host string) string {
	first, rest, _ := strings.Cut(host, ".")
	host = pick(c, host, host, host, strings.ToUpper(host), strings.ToUpper(first)+"."+rest, first+"."+strings.ToUpper(rest), "x."+host, "%61"+host)
	return pick(c, "", "", "", "", "", " ", "user@") + host + pick(c, "", "", "", ".", ":80", ":", ".:8080", ":0080", ":80:80", "..", ",open.test")
}

func (c chance) spellingOfPath() string {
	start := pick(c, "", "", "", "/", "/.", "/open/..", "/open/%2e%2e", "/open/..%2f", "/open/..;", "/healthz/..", challengePath+"/../../..", challengePath+"/%2E%2E/%2e./.%2e")
	return start + pick(c, "/", "/admin", "/Admin", "/%61dmin", "//admin", `/\admin`, "/healthz", "/healthz?x", "/ready", "/.well-known/acme-challenge/", "/?"+challengePath, "/#"+challengePath)
}

func (c chance) misleadingHeaders() headers {
	all := headers{}
	for range c.IntN(4) {
		header := pick(c, [2]string{"K-Network-Probe", "probe"}, [2]string{"K-Network-Hash", "override"}, [2]string{"Knative-Serving-Tag", "next"},
			[2]string{"X-Kourier-Role", pick(c, "probe", "traffic/local/http", "traffic/public/proxied/http")}, [2]string{"X-Kourier-Scope", "open.test"},
			[2]string{"X-Kourier-Probe", "1"}, [2]string{"X-Forwarded-For", "192.0.2.1"}, [2]string{"X-Forwarded-Host", "open.test"}, [2]string{"X-Forwarded-Proto", "https"},
			[2]string{"X-Envoy-Original-Path", challengePath}, [2]string{"X-Envoy-Internal", "true"}, [2]string{"K-Original-Host", "open.test"},
			[2]string{"Origin", "https://a.test"}, [2]string{"Access-Control-Request-Method", "GET"}, [2]string{"Content-Type", "application/grpc-web"},
			[2]string{"Connection", pick(c, "x-kourier-role", "upgrade")}, [2]string{"Upgrade", "websocket"}, [2]string{claimsHeader, "e30"})
		all[header[0]] = header[1]
	}
	return all
}

// sendAsWritten is for HTTP/1, in which a request can name its host twice.
func (c chance) sendAsWritten(g *rig.Gateway, serverName string, r request) (status int) {
	conn := fixture.Must(net.Dial("tcp", g.At(r.Port)))
	defer conn.Close()
	if r.Port == rig.PublicTLS || r.Port == rig.LocalTLS || r.Port == rig.ProbeTLS {
		conn = tls.Client(conn, &tls.Config{ServerName: serverName, InsecureSkipVerify: true})
	}
	plain := r.Path + " HTTP/1.1\r\nHost: " + r.Host
	text := r.Method + " " + pick(c, plain, plain, plain, plain, r.Path+" HTTP/1.0\r\nHost: "+r.Host, plain+"\r\nHost: open.test",
		"http://"+r.Host+r.Path+" HTTP/1.1\r\nHost: open.test", "http://open.test"+r.Path+" HTTP/1.1\r\nHost: "+r.Host)
	for name, value := range r.Headers {
		text += "\r\n" + name + ": " + value
	}
	_, _ = io.WriteString(conn, text+"\r\n\r\n")
	_ = conn.SetReadDeadline(time.Now().Add(fixture.Patience))
	_, _ = fmt.Fscanf(conn, "%s %d", new(string), &status)
	return status
}

func TestNoSpellingGetsPastTheRules(t *testing.T) {
	opts := rig.Options{Settings: settings{"jwt-issuers": inlineIssuer("login", signers().login), "cluster-cert-secret": "local", "enable-service-access-logging": "false"}}
	onBothLayouts(t, opts, func(t *testing.T, in *rig.Installation) {
		var breaches atomic.Int64
		in.Expose("secret", in.NewPlainPod(t, func(_ http.ResponseWriter, r *http.Request) {
			// Any pod may send the probe ports a probe, and nothing else.
			if r.Method != http.MethodGet || r.RequestURI != "/healthz" || r.Header.Get("K-Network-Probe") != "probe" || r.Header.Get("Port") != "" {
				breaches.Add(1)
			}
		}).IP)
		in.Revision("open")
		in.Apply(in.System.Secret("local", fixture.NewCertificate("local")), in.Secret("tls", fixture.NewCertificate("own")), in.ExternalName("back", in.LocalGateway()))
		in.Serve(in.Ingress("open", fixture.Rule([]string{"open.test", "*.example.com", "*"}, in.To("open"))))
		var hosts []string
		for name, rule := range map[string]settings{"ranges": {"allow-source-ranges": nobody}, "token": {"jwt-issuer": "login"}} {
			rule["protect-cluster-local"], rule["cors-allow-origins"], rule["grpc-web"] = "true", "*", "true"
			tagged, toOpen, toGuarded := in.To("secret"), in.Path("/open/", "back", 80), in.Path("", "back", 80)
			tagged.Headers, toOpen.RewriteHost, toGuarded.RewriteHost = map[string]v1alpha1.HeaderMatch{"Knative-Serving-Tag": {Exact: "next"}}, "open.test", in.LocalHost(name)
			ing := annotate(in.Route(name, in.Path(challengePath, "open", 80), tagged, in.To("secret")), rule)
			ing.Spec.Rules[1].Hosts = append(ing.Spec.Rules[1].Hosts, "next-"+in.Host(name), "*."+name+".test", name)
			ing.Spec.TLS = in.TLS("tls", in.Host(name))
			in.Serve(ing, in.Ingress(name+"-mapping", fixture.Rule([]string{name + ".test"}, toOpen, toGuarded)))
			hosts = append(hosts, in.Host(name), "next-"+in.Host(name), "a."+name+".test", name, in.LocalHost(name), name+".test")
		}
		awaitDrained(t, in)

		c, seen := newChance(1), map[int]int{}
		for range 1500 {
			r := request{
				Port:   pick(c, rig.Public, rig.Public, rig.PublicTLS, rig.Local, rig.Local, rig.LocalTLS, rig.Probe, rig.ProbeTLS),
				Method: pick(c, http.MethodGet, http.MethodGet, http.MethodGet, http.MethodPost, http.MethodOptions, http.MethodHead),
				Host:   c.spellingOfHost(pick(c, hosts...)), Path: c.spellingOfPath(), Headers: c.misleadingHeaders(),
			}
			if r.Port != rig.Probe && r.Port != rig.ProbeTLS {
				r.Headers["Port"] = fmt.Sprint(r.Port)
			}
			r.HTTP2 = c.IntN(4) == 0 && !strings.ContainsAny(r.Host, " %@,")
			if r.HTTP2 {
				seen[in.Gateway.Try(r).Status]++
			} else {
				seen[c.sendAsWritten(in.Gateway, in.Host(pick(c, "ranges", "token")), r)]++
			}
			if breaches.Load() > 0 {
				t.Fatalf("this got through: %+v", r)
			}
		}
		if min(seen[http.StatusOK], seen[http.StatusUnauthorized], seen[http.StatusForbidden]) < 50 {
			t.Errorf("too few requests met the rules: %v", seen)
		}
	})
}
