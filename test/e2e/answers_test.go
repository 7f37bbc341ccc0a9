package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

const allowedOrigin, callPath = "https://pr-7.app.test", "/grpc.health.v1.Health/Check"

// ownAnswer is one way in which the gateway answers by itself.
type ownAnswer struct {
	name        string
	annotations settings
	edit        func(*rig.Installation, *v1alpha1.Ingress)
	claims      fixture.Claims
	status      int
	code        codes.Code
	// words are in the body, and in a gRPC call's message. exposed is a header that a page needs.
	words, exposed string
}

func toPath(prefix, service string) func(*rig.Installation, *v1alpha1.Ingress) {
	return func(in *rig.Installation, ing *v1alpha1.Ingress) {
		ing.Spec.Rules[1].HTTP.Paths = []v1alpha1.HTTPIngressPath{in.Path(prefix, service, 80)}
	}
}

var ownAnswers = []ownAnswer{
	{name: "ranges", annotations: settings{"allow-source-ranges": nobody}, status: 403, code: codes.PermissionDenied, words: "allow-source-ranges"},
	{name: "closed", annotations: settings{"allow-source-ranges": "10/8"}, status: 403, code: codes.PermissionDenied, words: "an access rule is broken"},
	{name: "token", annotations: settings{"jwt-issuer": "login"}, status: 401, code: codes.Unauthenticated, words: "jwt-issuer", exposed: "www-authenticate"},
	{name: "audience", annotations: settings{"jwt-issuer": "login", "jwt-audiences": "a", "jwt-claims": "b=c"}, claims: fixture.Claims{"b": "c"}, status: 403, code: codes.PermissionDenied, words: "jwt-audiences"},
	{name: "claim", annotations: settings{"jwt-issuer": "login", "jwt-audiences": "a", "jwt-claims": "b=c"}, claims: fixture.Claims{"aud": "a"}, status: 403, code: codes.PermissionDenied, words: "jwt-claims"},
	{name: "limit", annotations: settings{"rate-limit": "1/h"}, status: 429, code: codes.ResourceExhausted, words: "too many requests for rate-limit", exposed: "retry-after"},
	{name: "client", annotations: settings{"rate-limit-per-client": "1/h"}, status: 429, code: codes.ResourceExhausted, words: "rate-limit-per-client", exposed: "retry-after"},
	{name: "body", annotations: settings{"max-request-body": "4"}, status: 413, code: codes.ResourceExhausted, words: "large"},
	{name: "slow", annotations: settings{"timeout": "20ms"}, edit: toPath("", "slow"), status: 504, code: codes.DeadlineExceeded, words: "timeout"},
	{name: "service", edit: toPath("", "absent"), status: 503, code: codes.Unavailable, words: "cannot be served"},
	{name: "prefix", annotations: settings{"paths": "/grpc.health.v1.Health=absent"}, status: 503, code: codes.Unavailable, words: "cannot be served"},
	{name: "pods", edit: toPath("", "empty"), status: 503, code: codes.Unavailable, words: "no healthy upstream"},
	{name: "path", edit: toPath("/other", "hello-1"), status: 404, code: codes.Unimplemented, words: "none of the host's paths"},
	{name: "moved", annotations: settings{"redirect-to": "https://new.test", "sticky-cookie": "c"}, status: 308, code: codes.FailedPrecondition},
	{name: "https", edit: func(_ *rig.Installation, ing *v1alpha1.Ingress) { ing.Spec.HTTPOption = v1alpha1.HTTPOptionRedirected }, status: 308, code: codes.FailedPrecondition},
}

func callStatus(t *testing.T, g *rig.Gateway, host string, sent headers) *status.Status {
	conn := fixture.Must(grpc.NewClient(g.At(rig.Public), grpc.WithAuthority(host), grpc.WithTransportCredentials(insecure.NewCredentials())))
	defer conn.Close()
	_, err := grpc_health_v1.NewHealthClient(conn).Check(metadata.NewOutgoingContext(t.Context(), metadata.New(sent)), &grpc_health_v1.HealthCheckRequest{})
	return status.Convert(err)
}

func cacheControl(resp rig.Response) string {
	return strings.Join(resp.Header.Values("Cache-Control"), ",")
}

func TestOwnAnswersToACacheAPageAndAGRPCClient(t *testing.T) {
	onLayouts(t, everyLayout(), rig.Options{Settings: settings{"jwt-issuers": inlineIssuer("login", signers().login)}}, func(t *testing.T, in *rig.Installation) {
		g := in.Gateway
		hello(in)
		in.Expose("empty")
		in.Expose("slow", in.NewPod(t, func(_ http.ResponseWriter, r *http.Request) { _ = r.Body.Close(); <-r.Context().Done() }).IP)
		for _, a := range ownAnswers {
			ing := annotate(annotate(in.Route(a.name, in.To("hello-1")), a.annotations), settings{
				"cors-allow-origins": "https://b.test, https://*.app.test", "cors-allow-credentials": "true", "cors-expose-headers": "x-total",
				"response-headers": "Cache-Control: public, max-age=600",
			})
			if a.edit != nil {
				a.edit(in, ing)
			}
			in.Apply(ing)
		}
		for _, a := range ownAnswers {
			sent := headers{}
			if a.claims != nil {
				sent = bearer(signers().login.Token(a.claims))
			}
			// The second is found only at the second lookup.
			for _, host := range []string{in.Host(a.name), strings.ToUpper(in.Host(a.name))} {
				sent["Origin"] = allowedOrigin
				post := request{Host: host, Method: http.MethodPost, Path: callPath, Body: "fives", Headers: sent}
				fixture.Eventually(t, func() error {
					resp := g.Try(post)
					return errors.Join(resp.Is(a.status), fixture.Differs(a.name+" is explained by "+resp.Body, strings.Contains(resp.Body, a.words), true))
				})
				resp := g.Expect(post, a.status)
				fixture.Equal(t, a.name+", to a cache", cacheControl(resp)+resp.Header.Get("Set-Cookie")+" "+resp.Header.Get("Vary"), "no-store Origin")
				fixture.Equal(t, a.name+", to a page", resp.Header.Get("Access-Control-Allow-Origin")+" "+resp.Header.Get("Access-Control-Allow-Credentials"), allowedOrigin+" true")
				contains(t, strings.Join(resp.Header.Values("Access-Control-Expose-Headers"), ","), a.exposed)
				sent["Origin"] = "https://stranger.test"
				fixture.Equal(t, a.name+", to a stranger's page", g.Expect(post, a.status).Header.Get("Access-Control-Allow-Origin"), "")

				for origin, want := range map[string]string{allowedOrigin: allowedOrigin, "https://stranger.test": ""} {
					preflight := request{Host: host, Method: http.MethodOptions, Path: callPath, Headers: headers{"Origin": origin, "Access-Control-Request-Method": "POST"}}
					fixture.Equal(t, a.name+", a preflight from "+origin, g.Expect(preflight, http.StatusOK).Header.Get("Access-Control-Allow-Origin"), want)
				}
			}
			if a.name == "body" && g.OldEnvoy() { // It cannot count a body, so the call has to declare its length.
				sent["content-length"] = "5"
			}
			call := callStatus(t, g, in.Host(a.name), sent)
			fixture.Equal(t, fmt.Sprintf("%s, to a gRPC client (%s)", a.name, call.Message()), call.Code(), a.code)
			contains(t, call.Message(), a.words)
		}

		contains(t, callStatus(t, g, in.Host("moved"), nil).Message(), "moved to https://new.test"+callPath)
		fixture.Equal(t, "a redirect that a cache may keep", cacheControl(g.Expect(request{Host: in.Host("https")}, http.StatusMovedPermanently)), "public, max-age=600,private")
		in.Serve(annotate(in.Route("old", in.To("hello-1")), settings{"redirect-to": "https://new.test"}))
		fixture.Equal(t, "one with no headers of the host's", cacheControl(g.Expect(request{Host: in.Host("old")}, http.StatusPermanentRedirect)), "max-age=3600,private")
		unknown, local := g.Expect(request{Host: "unknown.test"}, http.StatusNotFound), g.Expect(request{Host: in.LocalHost("ranges")}, http.StatusNotFound)
		fixture.Equal(t, "an unknown host", cacheControl(unknown)+" "+unknown.Body, "no-store nothing is served at this host and path")
		fixture.Equal(t, "a cluster-local host from outside", local.Body+local.Header.Get("Vary"), unknown.Body)
	})
}

// publicApp lets any cache keep its answers, and any page read them. It gives the status that a request asks for.
func publicApp(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "public, max-age=600")
	w.Header().Set("CDN-Cache-Control", "max-age=600")
	w.Header().Set("Access-Control-Allow-Origin", r.Header.Get("Origin"))
	w.Header().Set("Access-Control-Allow-Credentials", "true")
	if code := 0; r.URL.RawQuery != "" {
		_, _ = fmt.Sscan(r.URL.RawQuery, &code)
		w.WriteHeader(code)
	}
	rig.ServeEcho(w, r)
}

func TestTheListOfOriginsDecides(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		in.Expose("app-1", in.NewPod(t, publicApp).IP)
		in.Serve(in.Route("own", in.To("app-1")), annotate(in.Route("listed", in.To("app-1")), settings{"cors-allow-origins": allowedOrigin, "paths": "/own=own"}))
		granted := func(name, path, origin string) string {
			header := in.Gateway.Expect(request{Host: in.Host(name), Path: path, Headers: headers{"Origin": origin}}, http.StatusOK).Header
			return fmt.Sprint(header.Values("Access-Control-Allow-Origin"), header.Values("Access-Control-Allow-Credentials"))
		}
		for _, path := range []string{"/", "/own"} {
			fixture.Equal(t, "a stranger", granted("listed", path, "https://stranger.test"), "[] []")
			fixture.Equal(t, "a listed origin", granted("listed", path, allowedOrigin), "["+allowedOrigin+"] []")
		}
		fixture.Equal(t, "with no list", granted("own", "/", "https://stranger.test"), "[https://stranger.test] [true]")
	})
}

func TestNoSharedCacheKeepsACookieOfTheGateways(t *testing.T) {
	authorizer := cluster.NewPlainPod(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/renewed":
			w.Header().Set("Set-Cookie", "session=new")
		case "/login":
			http.Redirect(w, r, "https://login.test", http.StatusMovedPermanently)
		case "/down":
			rig.Reset(r)
		}
	})
	chosen := settings{"extauthz-host": fmt.Sprint(authorizer.IP, ":", fixture.HTTPPort), "extauthz-protocol": "http"}
	onLayouts(t, everyLayout(), rig.Options{Settings: chosen}, func(t *testing.T, in *rig.Installation) {
		g, pod := in.Gateway, in.NewPod(t, publicApp)
		in.Expose("a", pod.IP)
		in.Expose("b", pod.IP)
		halves := in.To("a")
		halves.Splits = []v1alpha1.IngressBackendSplit{in.Split("a", 50), in.Split("b", 50)}
		in.Serve(in.Route("plain", halves), annotate(in.Route("split", halves), settings{"sticky-cookie": "c"}),
			annotate(in.Route("whole", in.To("a")), settings{"sticky-cookie": "c", "response-headers": "Cache-Control: public, max-age=600", "paths": "/x=plain"}))
		caching := func(resp rig.Response) string {
			return fmt.Sprint(cacheControl(resp), " ", resp.Header.Get("CDN-Cache-Control"), " ", resp.Header.Get("Set-Cookie") != "")
		}
		const shared, private = "public, max-age=600 max-age=600 false", "public, max-age=600,private  true"
		for _, host := range []string{in.Host("split"), strings.ToUpper(in.Host("split")), in.Host("whole")} {
			first := g.Expect(request{Host: host}, http.StatusOK)
			fixture.Equal(t, "a new visitor of "+host, caching(first), private)
			cookie, _, _ := strings.Cut(first.Header.Get("Set-Cookie"), ";")
			fixture.Equal(t, "one with the cookie", caching(g.Expect(request{Host: host, Headers: headers{"Cookie": cookie}}, http.StatusOK)), shared)
		}

		host := in.Host("plain")
		fixture.Equal(t, "with the authorizer's cookie", caching(g.Expect(request{Host: host, Path: "/renewed"}, http.StatusOK)), private)
		for _, code := range []int{200, 301, 401, 404, 413, 503} {
			fixture.Equal(t, "an application's own answer", caching(g.Expect(request{Host: host, Method: http.MethodPost, Path: fmt.Sprint("/?", code)}, code)), shared)
		}
		fixture.Equal(t, "the authorizer's redirect", cacheControl(g.Expect(request{Host: host, Method: http.MethodPost, Path: "/login"}, http.StatusMovedPermanently)), "no-store")
		fixture.Equal(t, "no verdict", cacheControl(g.Expect(request{Host: host, Path: "/down"}, http.StatusServiceUnavailable)), "no-store")
	})
}
