package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

type explanation struct {
	Status                                int
	Outcome                               string
	Certificate, RewriteHost, RewritePath string
	Retried                               bool
	Splits                                []explainedSplit
	Policies                              []string
}

func (e explanation) mentions(text string) bool {
	return strings.Contains(strings.Join(e.Policies, "\n"), text)
}

// checkResponse compares what the policies are said to do to a response with what they did.
func (e explanation) checkResponse(t *testing.T, what string, resp rig.Response) {
	t.Helper()
	if resp.Status == http.StatusPermanentRedirect && !strings.Contains(e.Outcome, "to HTTPS") {
		fixture.Equal(t, what+"the location", slices.Contains(e.Policies, "redirect-to: "+resp.Header.Get("Location")), true)
	}
	if e.Status == 0 {
		fixture.Equal(t, what+"a cookie is set", resp.Header.Get("Set-Cookie") != "", e.mentions("given the cookie"))
	}
	if e.Status != http.StatusOK { // The answer to a preflight has only the headers of CORS.
		fixture.Equal(t, what+"a header is set", resp.Header.Get("X-Set") != "", e.mentions("sets x-set"))
		fixture.Equal(t, what+"HSTS is set", resp.Header.Get("Strict-Transport-Security") != "", e.mentions("sets strict-transport-security"))
	}
}

type explainedSplit struct {
	Pods    []string
	Headers map[string]string
}

func (s explainedSplit) describes(echo rig.Echo) bool {
	for name, value := range s.Headers {
		if echo.Header.Get(name) != value {
			return false
		}
	}
	return slices.Contains(s.Pods, netip.AddrPortFrom(echo.Pod, echo.Port).String())
}

func explained(t *testing.T, in *rig.Installation, r request) (e explanation) {
	scheme := "http"
	if r.Port == rig.PublicTLS || r.Port == rig.LocalTLS {
		scheme = "https"
	}
	args := []string{"explain", "-o", "json", scheme + "://" + r.Host + r.Path, "-X", r.Method, "--client", rig.NodeIP, fmt.Sprint("--cluster-local=", r.Port == rig.Local || r.Port == rig.LocalTLS)}
	for name, value := range r.Headers {
		args = append(args, "-H", name+": "+value)
	}
	if r.Body != "" {
		args = append(args, "-H", fmt.Sprint("Content-Length: ", len(r.Body)))
	}
	fixture.NoError(t, json.Unmarshal([]byte(fixture.Must(in.Controller.Kourier(args...))), &e))
	return e
}

// serveMounts serves the Routes whole and stripped, whose prefixes lead to others. It returns a cookie for one of their splits.
func serveMounts(in *rig.Installation, paths []v1alpha1.HTTPIngressPath) (cookie string) {
	in.Serve(annotate(in.Route("office", in.To("a")), settings{"allow-source-ranges": nobody}), annotate(in.Route("token", in.To("a")), settings{"jwt-issuer": "login"}))
	for name, strip := range (settings{"whole": "false", "stripped": "true"}) {
		in.Serve(annotate(in.Route(name, paths...), settings{
			"paths": "/api=app, /api/api=secure, /office=office, /token=token, /absent=absent", "strip-prefix": strip, "sticky-cookie": "c",
		}))
	}
	cookie, _, _ = strings.Cut(in.Gateway.Expect(request{Host: in.Host("whole"), Path: "/half"}, http.StatusOK).Header.Get("Set-Cookie"), ";")
	return cookie
}

func TestExplainAgreesWithEnvoy(t *testing.T) {
	onBothLayouts(t, rig.Options{Settings: settings{"cluster-cert-secret": "local", "jwt-issuers": inlineIssuer("login", signers().login)}}, func(t *testing.T, in *rig.Installation) {
		resets := newFaultyApp()
		for _, name := range []string{"a", "b"} {
			in.Expose(name, in.NewPod(t, func(w http.ResponseWriter, r *http.Request) {
				if resets.arrive(r.Header.Get("Id"), r.Header.Get("Fault")) != "" {
					rig.Reset(r)
				}
				if r.Header.Get("Accept-Encoding") != "" {
					_, _ = w.Write([]byte(strings.Repeat(" ", 1024)))
				}
				rig.ServeEcho(w, r)
			}).IP)
		}
		in.Expose("empty")
		own, local := fixture.NewCertificate("own"), fixture.NewCertificate("local")
		certificates := map[string]*fixture.Certificate{string(in.Namespace) + "/own": own, string(in.System) + "/local": local}
		in.Apply(in.Secret("own", own), in.System.Secret("local", local))

		tagged, halves := in.Path("/api", "b", 80), in.Path("/half", "a", 80)
		tagged.Headers, tagged.RewriteHost = map[string]v1alpha1.HeaderMatch{"Tag": {Exact: "next"}}, "inner.test"
		halves.Splits, halves.AppendHeaders = []v1alpha1.IngressBackendSplit{in.Split("a", 50), in.Split("b", 50)}, settings{"Share": "50%"}
		paths := []v1alpha1.HTTPIngressPath{tagged, halves, in.Path("/api", "a", 80), in.Path("/.well-known/acme-challenge/", "b", 80)}
		app := annotate(in.Route("app", append(paths, in.To("a"))...), settings{retrySwitch: "true", "cors-allow-origins": "*"})
		secure, wild := in.Route("secure", paths...), in.Ingress("wild", fixture.Rule([]string{"*.example.com"}, paths...))
		secure.Spec.HTTPOption, secure.Spec.TLS, wild.Spec.TLS = v1alpha1.HTTPOptionRedirected, in.TLS("own", in.Host("secure")), in.TLS("own")
		in.Apply(in.Route("broken", in.Path("/api", "absent", 80), in.Path("/half", "empty", 80), in.To("b")))
		const edits = "X-Set: 1\nStrict-Transport-Security: max-age=1"
		annotate(app, settings{"max-request-body": "4", "compression": "gzip", "timeout": "1h", "response-headers": edits})
		moved := annotate(in.Route("moved", append(paths, in.To("a"))...), settings{"redirect-to": "https://new.test/base", "response-headers": edits})
		in.Serve(app, secure, moved, annotate(wild, settings{"redirect-to": "https://" + in.Host("other")}))
		cookie := serveMounts(in, paths)
		awaitDrained(t, in)

		c, seen := newChance(1), map[int]bool{}
		for i := range 260 {
			name := pick(c, "app", "secure", "broken", "other", "another", "moved", "whole", "stripped", "whole", "stripped")
			r := request{
				Port:    pick(c, rig.Public, rig.PublicTLS, rig.Local, rig.LocalTLS),
				Host:    pick(c, in.Host(name), strings.ToUpper(in.Host(name)), in.Host(name)+":99", in.LocalHost(name)),
				Path:    pick(c, "/", "/api", "/apiary?x=1", "/API", "/half", "/.well-known/acme-challenge/t"),
				Method:  pick(c, http.MethodGet, http.MethodPost, http.MethodOptions),
				Headers: pick(c, headers{}, headers{"Tag": "next"}, headers{"Tag": "Next"}, headers{"Origin": "https://a.test", "Access-Control-Request-Method": "PUT"}),
				Body:    pick(c, "", "four", "fives"),
			}
			if name == "whole" || name == "stripped" {
				r.Path = pick(c, "/api", "/half", "/api/half", "/api/api", "/apiary", "/office", "/token", "/absent") + pick(c, "", "/", "?x=1", "/x")
				r.Headers["Cookie"], r.Headers["Authorization"] = pick(c, cookie, "c=stale"), pick(c, "", "Bearer "+signers().login.Token(nil))
			}
			e, resp, what := explained(t, in, r), in.Gateway.Try(r), fmt.Sprintf("%+v: ", r)
			seen[e.Status] = true
			if resp.TLS != nil {
				fixture.Equal(t, what+"the certificate", resp.TLS.PeerCertificates[0].Equal(certificates[e.Certificate].Leaf), true)
			}
			e.checkResponse(t, what, resp)
			if e.Status != 0 || len(e.Splits) == 0 {
				fixture.Equal(t, what+"the status", resp.Status, e.Status)
				fixture.Equal(t, what+"the pod", resp.Echo().Pod, netip.Addr{})
				continue
			}
			echo := resp.Echo()
			fixture.Equal(t, what+"a split describes it", slices.ContainsFunc(e.Splits, func(s explainedSplit) bool { return s.describes(echo) }), true)
			fixture.Equal(t, what+"the rewritten host", echo.Host != r.Host, e.RewriteHost != "")
			fixture.Equal(t, what+"the path", echo.Path, cmp.Or(e.RewritePath, r.Path))
			fixture.Equal(t, what+"the timeout", echo.Header.Get("X-Envoy-Expected-Rq-Timeout-Ms") != "", e.mentions("timeout: 1h"))
			r.Headers["Accept-Encoding"] = "gzip"
			fixture.Equal(t, what+"compressed", in.Gateway.Try(r).Header.Get("Content-Encoding") == "gzip", e.mentions("compression: gzip"))
			r.Headers["Id"], r.Headers["Fault"] = fmt.Sprint(i), "RST"
			fixture.Equal(t, what+"retried", in.Gateway.Try(r).Status == http.StatusOK, e.Retried)
		}
		fixture.Equal(t, "kinds of outcome", fmt.Sprint(seen), "map[0:true 200:true 301:true 308:true 401:true 403:true 404:true 413:true 503:true]")
	})
}
