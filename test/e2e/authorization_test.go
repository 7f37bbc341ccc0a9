package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	authv3 "github.com/envoyproxy/go-control-plane/envoy/service/auth/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

// grpcAuthorizer admits everyone or nobody, and remembers the last check.
type grpcAuthorizer struct {
	authv3.UnimplementedAuthorizationServer
	open atomic.Bool
	last atomic.Pointer[authv3.AttributeContext]
}

func (a *grpcAuthorizer) Check(ctx context.Context, req *authv3.CheckRequest) (*authv3.CheckResponse, error) {
	a.last.Store(req.GetAttributes())
	if req.GetAttributes().GetRequest().GetHttp().GetPath() == "/hang" {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	if req.GetAttributes().GetRequest().GetHttp().GetPath() == "/slow" {
		time.Sleep(slowVerdict)
	}
	verdict := codes.PermissionDenied
	if a.open.Load() && fmt.Sprint(metadata.ValueFromIncomingContext(ctx, "client")) == "[kourier]" {
		verdict = codes.OK
	}
	return &authv3.CheckResponse{Status: status.New(verdict, "").Proto()}, nil
}

func startGRPCAuthorizer(t *testing.T) (*grpcAuthorizer, string) {
	authorizer, server := &grpcAuthorizer{}, grpc.NewServer()
	authv3.RegisterAuthorizationServer(server, authorizer)
	listener := rig.Listen(t, cluster.NewAddress(), 6000)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return authorizer, listener.Addr().String()
}

const slowVerdict = 500 * time.Millisecond

func TestAnAuthorizerHasItsWholeTimeout(t *testing.T) {
	overHTTP := cluster.NewPlainPod(t, func(http.ResponseWriter, *http.Request) { time.Sleep(slowVerdict) })
	authorizer, overGRPC := startGRPCAuthorizer(t)
	authorizer.open.Store(true)
	for protocol, address := range map[string]string{"http": fmt.Sprint(overHTTP.IP, ":", fixture.HTTPPort), "grpc": overGRPC} {
		t.Run(protocol, func(t *testing.T) {
			chosen := settings{"extauthz-host": address, "extauthz-protocol": protocol, "extauthz-timeout": "20s"}
			onLayouts(t, everyLayout(), rig.Options{Settings: chosen}, func(_ *testing.T, in *rig.Installation) {
				hello(in)
				in.Gateway.Expect(request{Host: in.Host("hello"), Path: "/slow"}, http.StatusOK)
			})
		})
	}
}

func TestGRPCAuthorizer(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		authorizer, address := startGRPCAuthorizer(t)
		chosen := settings{"extauthz-host": address, "extauthz-max-request-body-bytes": "4"}
		in.Configure(chosen)
		g, host := in.Gateway, streamsRoute(t, in, "app")
		labelled := in.Route("labelled", in.Path("/.well-known/acme-challenge/", "app-1", 80), in.To("app-1"))
		labelled.Labels = map[string]string{"team": "a", "client": "forged", "visibility": "forged"}
		in.Apply(in.ExternalName("app", in.LocalGateway()))
		in.Serve(labelled, in.DomainMapping("shop.test", "app"), annotate(in.Route("open", in.To("app-1")), settings{"extauthz": "disabled"}))
		awaitDrained(t, in)
		g.Reconnect()

		probe := headers{"K-Network-Probe": "probe", "K-Network-Hash": "override", "X-Kourier-Role": "probe"}
		for _, denied := range []string{host, strings.ToUpper(host), "shop.test", in.Host("open")} {
			g.Expect(request{Host: denied, Path: "/healthz", Headers: probe}, http.StatusForbidden)
			g.Expect(request{Port: rig.Local, Host: denied, Path: "/healthz", Headers: probe}, http.StatusForbidden)
		}
		fixture.NoError(t, g.Healthy())
		g.Expect(request{Host: in.Host("labelled"), Path: "/.well-known/acme-challenge/x"}, http.StatusOK)

		authorizer.open.Store(true)
		g.Expect(request{Host: in.Host("labelled"), Method: http.MethodPost, Body: "abcd"}, http.StatusOK)
		fixture.Equal(t, "the body", authorizer.last.Load().GetRequest().GetHttp().GetBody(), "abcd")
		fixture.Equal(t, "the context", fmt.Sprint(authorizer.last.Load().GetContextExtensions()), "map[client:kourier team:a visibility:ExternalIP]")
		g.Expect(request{Port: rig.Local, Host: in.LocalHost("labelled"), Method: http.MethodPost, Body: "longer than the limit"}, http.StatusOK)
		fixture.Equal(t, "the visibility", authorizer.last.Load().GetContextExtensions()["visibility"], "ClusterLocal")
		converse(t, g, "shop.test")
		openWebsocket(t, in, host, rig.Public)
		g.Expect(request{Host: host, Path: "/hang"}, http.StatusServiceUnavailable)

		authorizer.open.Store(false)
		g.Expect(request{Host: host, Headers: headers{"Content-Type": "application/grpc"}, HTTP2: true, Method: http.MethodPost}, http.StatusOK)
		fixture.Equal(t, "a gRPC call is checked", authorizer.last.Load().GetRequest().GetHttp().GetHeaders()["content-type"], "application/grpc")
		maps.Copy(chosen, settings{"extauthz-pack-as-byte": "true", "extauthz-failure-mode-allow": "true", "extauthz-timeout": "1500", "extauthz-allow-opt-out": "true"})
		in.Configure(chosen)
		g.Await(request{Host: host, Path: "/hang"}, http.StatusOK)
		g.Await(request{Host: in.Host("open")}, http.StatusOK)
		g.Expect(request{Host: host, Method: http.MethodPost, Body: "\xff\x00"}, http.StatusForbidden)
		fixture.Equal(t, "the raw body", string(authorizer.last.Load().GetRequest().GetHttp().GetRawBody()), "\xff\x00")
	})
}

// likeOAuth2Proxy sends strangers to log in, and names those with a cookie.
func likeOAuth2Proxy(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	user, err := r.Cookie("user")
	if err != nil || !strings.HasPrefix(r.URL.Path, "/check/") || r.Header.Get("Client") != "kourier" {
		w.Header().Set("Set-Cookie", "state=1")
		http.Redirect(w, r, "https://login.test/", http.StatusFound)
		return
	}
	w.Header().Set("X-User", user.Value)
}

func TestHTTPAuthorizer(t *testing.T) {
	systemCA, bundledCA := fixture.NewCertificate("system CA"), fixture.NewCertificate("bundled CA")
	roots := filepath.Join(t.TempDir(), "roots.pem")
	fixture.NoError(t, os.WriteFile(roots, systemCA.PEM, 0o600))

	onBothLayouts(t, rig.Options{Env: []string{"SSL_CERT_FILE=" + roots}}, func(_ *testing.T, in *rig.Installation) {
		hello(in)
		g, stranger := in.Gateway, request{Host: in.Host("hello")}
		ann := request{Host: in.Host("hello"), Headers: headers{"Cookie": "user=ann", "X-User": "root", "X-Groups": "admins"}}
		use := func(name, protocol string, port uint16, certificate *fixture.Certificate) {
			pod := in.NewPlainPod(t, likeOAuth2Proxy)
			pod.ServeTLS(t, certificate)
			name += "." + string(in.Namespace)
			in.Name(pod.IP, name)
			in.Configure(settings{
				"extauthz-host": fmt.Sprint(name, ":", port), "extauthz-protocol": protocol, "extauthz-path-prefix": "/check",
				"extauthz-request-headers": "Cookie", "extauthz-upstream-headers": "X-User, X-Groups",
			})
		}
		admits := func() {
			t.Helper()
			resp := g.Await(stranger, http.StatusFound)
			fixture.Equal(t, "the redirect", resp.Header.Get("Location")+" "+resp.Header.Get("Set-Cookie"), "https://login.test/ state=1")
			sent := g.Expect(ann, http.StatusOK).Echo().Header
			fixture.Equal(t, "the identity", fmt.Sprint(sent.Values("X-User"), sent.Values("X-Groups")), "[ann] []")
		}
		refuses := func(statistic string) {
			t.Helper()
			fixture.Becomes(t, statistic, func() bool {
				return g.Try(ann).Status == http.StatusServiceUnavailable && g.Stat(`extAuthz\.ssl\.`+statistic) > 0
			}, true)
		}
		issue := func(ca *fixture.Certificate, name string) *fixture.Certificate {
			return ca.Issue(name + "." + string(in.Namespace))
		}

		use("plain", "HTTP", fixture.HTTPPort, systemCA)
		admits()
		use("impostor", "https", fixture.HTTPSPort, issue(systemCA, "another"))
		refuses("fail_verify_san")
		use("public", "https", fixture.HTTPSPort, issue(systemCA, "public"))
		admits()
		use("private", "https", fixture.HTTPSPort, issue(bundledCA, "private"))
		refuses("fail_verify_error")
		trust(in, bundledCA)
		admits()
	})
}

func TestHTTPAuthorizerSpeaksToTheClient(t *testing.T) {
	authorizer := cluster.NewPlainPod(t, func(w http.ResponseWriter, r *http.Request) {
		maps.Copy(w.Header(), http.Header{"Set-Cookie": {"part0=a", "part1=b"}, "Location": {"/login"}, "Www-Authenticate": {"Bearer"}, "X-User": {"ann"}})
		if r.URL.Path == "/refused" {
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	loginHeaders := func(h http.Header) string {
		return fmt.Sprint(slices.Sorted(slices.Values(h["Set-Cookie"])), h["Location"], h["Www-Authenticate"])
	}
	for listed, forApplication := range map[string]string{"": "[] [] []", "X-User": "[] [] []", "Location": "[] [/login] []"} {
		t.Run("upstream headers "+listed, func(t *testing.T) {
			onBothLayouts(t, rig.Options{Settings: settings{
				"extauthz-host": netip.AddrPortFrom(authorizer.IP, fixture.HTTPPort).String(), "extauthz-protocol": "http", "extauthz-upstream-headers": listed,
			}}, func(t *testing.T, in *rig.Installation) {
				in.Expose("app-1", in.NewPod(t, func(w http.ResponseWriter, r *http.Request) {
					w.Header().Set("Set-Cookie", "cart=1")
					rig.ServeEcho(w, r)
				}).IP)
				in.Serve(in.Route("app", in.To("app-1")))

				refused := in.Gateway.Expect(request{Host: in.Host("app"), Path: "/refused"}, http.StatusUnauthorized)
				fixture.Equal(t, "a refusal", loginHeaders(refused.Header), "[part0=a part1=b] [/login] [Bearer]")
				admitted := in.Gateway.Expect(request{Host: in.Host("app")}, http.StatusOK)
				fixture.Equal(t, "what the client gets", loginHeaders(admitted.Header), "[cart=1 part0=a part1=b] [] []")
				fixture.Equal(t, "what the application gets", loginHeaders(admitted.Echo().Header), forApplication)
			})
		})
	}
}

func TestAnAuthorizerBehindAPrefixIsToldThePath(t *testing.T) {
	authorizer := cluster.NewPlainPod(t, func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusUnauthorized)
		_, _ = fmt.Fprint(w, r.RequestURI, " ", r.Header.Values("X-Forwarded-Uri"))
	})
	onBothLayouts(t, rig.Options{Settings: settings{
		"extauthz-host": netip.AddrPortFrom(authorizer.IP, fixture.HTTPPort).String(), "extauthz-protocol": "http",
		"extauthz-path-prefix": "/check", "extauthz-request-headers": "X-Forwarded-Uri",
	}}, func(t *testing.T, in *rig.Installation) {
		hello(in)
		for _, sent := range []headers{nil, {"X-Forwarded-Uri": "/forged"}} {
			refused := in.Gateway.Expect(request{Host: in.Host("hello"), Path: "/a%20b?c=d", Headers: sent}, http.StatusUnauthorized)
			fixture.Equal(t, "what the authorizer gets", refused.Body, "/check/a%20b?c=d [/a%20b?c=d]")
		}
	})
}

func TestAuthorizerVariablesWin(t *testing.T) {
	pod := cluster.NewPlainPod(t, likeOAuth2Proxy)
	onBothLayouts(t, rig.Options{Settings: settings{"extauthz-host": "ignored:1", "extauthz-request-headers": "cookie"}, Env: []string{
		"KOURIER_EXTAUTHZ_HOST=" + netip.AddrPortFrom(pod.IP, fixture.HTTPPort).String(), "KOURIER_EXTAUTHZ_PROTOCOL=http", "KOURIER_EXTAUTHZ_PATHPREFIX=/check",
		"KOURIER_EXTAUTHZ_FAILUREMODEALLOW=false", "KOURIER_EXTAUTHZ_MAXREQUESTBYTES=16", "KOURIER_EXTAUTHZ_TIMEOUT=30000", "KOURIER_EXTAUTHZ_PACKASBYTES=false",
	}}, func(_ *testing.T, in *rig.Installation) {
		hello(in)
		in.Gateway.Expect(request{Host: in.Host("hello")}, http.StatusFound)
		in.Gateway.Expect(request{Host: in.Host("hello"), Headers: headers{"Cookie": "user=ann"}}, http.StatusOK)
	})
}

func TestBrokenAuthorizerSettingRefuses(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(_ *testing.T, in *rig.Installation) {
		hello(in)
		in.Configure(settings{"extauthz-host": "no port", "extauthz-failure-mode-allow": "true"})
		in.Gateway.Await(request{Host: in.Host("hello")}, http.StatusServiceUnavailable)
		in.Configure(nil)
		in.Gateway.Await(request{Host: in.Host("hello")}, http.StatusOK)
	})
}

func TestOnlyAForwardedRequestSucceeds(t *testing.T) {
	onLayouts(t, everyLayout(), rig.Options{}, func(t *testing.T, in *rig.Installation) {
		authorizer := in.NewPlainPod(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("X-User", "ann")
			w.WriteHeader(fixture.Must(strconv.Atoi(r.URL.Path[1:])))
			_, _ = io.WriteString(w, "Authenticated")
		})
		hello(in)
		in.Configure(settings{"extauthz-host": fmt.Sprint(authorizer.IP, ":", fixture.HTTPPort), "extauthz-protocol": "http", "extauthz-upstream-headers": "X-User"})
		post := func(verdict int) request {
			return request{Host: in.Host("hello"), Method: http.MethodPost, Path: fmt.Sprint("/", verdict), Body: "order"}
		}
		in.Gateway.Await(post(http.StatusUnauthorized), http.StatusUnauthorized)
		fixture.Equal(t, "whom the application sees", in.Gateway.Expect(post(http.StatusOK), http.StatusOK).Echo().Header.Get("X-User"), "ann")
		for _, verdict := range []int{http.StatusCreated, http.StatusAccepted, http.StatusNoContent} {
			contains(t, in.Gateway.Expect(post(verdict), http.StatusBadGateway).Body, "must answer 200")
		}
		for _, verdict := range []int{http.StatusFound, http.StatusForbidden} {
			fixture.Equal(t, "the refusal", in.Gateway.Expect(post(verdict), verdict).Body, "Authenticated")
		}

		const words = "the external authorizer gave no verdict"
		fixture.Equal(t, "after its error", in.Gateway.Expect(post(http.StatusInternalServerError), http.StatusServiceUnavailable).Body, words)
		authorizer.Kill()
		fixture.Equal(t, "while it is down", in.Gateway.Expect(post(http.StatusOK), http.StatusServiceUnavailable).Body, words)
		fixture.Equal(t, "a gRPC call's code", callStatus(t, in.Gateway, in.Host("hello"), nil).Code(), codes.Unavailable)
		contains(t, in.Gateway.Fetch(rig.Admin, "/stats/prometheus"), "\nenvoy_cluster_ext_authz_error{")
	})
}

func TestOneEditTurnsOnTheAuthorizerAndItsExemptions(t *testing.T) {
	authorizer := cluster.NewPlainPod(t, likeOAuth2Proxy)
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		g := in.Gateway
		in.Revision("app-1")
		open := make([]*v1alpha1.Ingress, 200) // Enough for the change to go in several chunks.
		for i := range open {
			open[i] = in.Route(fmt.Sprint("open", i), in.To("app-1"))
		}
		in.Serve(append(open, secured(in, "guarded", "app-1", settings{"extauthz": "public"}))...)
		in.Serve(secured(in, "other", "app-1", nil))
		awaitDrained(t, in)
		guarded := request{Port: rig.PublicTLS, Host: in.Host("guarded"), Headers: headers{"X-Groups": "forged"}}
		g.Expect(guarded, http.StatusOK)

		var turn atomic.Int64
		load := rig.StartLoad(t, 4, time.Millisecond, func() error {
			host := in.Host(fmt.Sprint("open", turn.Add(1)%int64(len(open))))
			// In capitals, a host is found only at the second try, which runs every filter.
			return errors.Join(g.Try(request{Host: host}).Is(http.StatusOK), g.Try(request{Host: strings.ToUpper(host)}).Is(http.StatusOK))
		})
		opened := g.Stat(`^listener\..*_8443\.downstream_cx_total$`)
		in.Configure(settings{
			"policy-defaults": "- set: {extauthz: disabled}", "extauthz-host": fmt.Sprint(authorizer.IP, ":", fixture.HTTPPort), "extauthz-protocol": "http",
			"extauthz-path-prefix": "/check", "extauthz-request-headers": "Cookie", "extauthz-upstream-headers": "X-User, X-Groups",
		})
		fixture.Becomes(t, "the status on an open connection", func() int { return g.Try(guarded).Status }, http.StatusFound)
		guarded.Headers["Cookie"] = "user=ann"
		sent := g.Expect(guarded, http.StatusOK).Echo().Header
		fixture.Equal(t, "the identity", fmt.Sprint(sent.Values("X-User"), sent.Values("X-Groups")), "[ann] []")
		fixture.Equal(t, "the connections so far", g.Stat(`^listener\..*_8443\.downstream_cx_total$`), opened)
		g.Expect(request{Host: strings.ToUpper(in.Host("guarded"))}, http.StatusFound)
		rig.AwaitSync(1, in.Controller)

		in.Configure(nil)
		g.Await(request{Host: in.Host("guarded")}, http.StatusOK)
		rig.AwaitSync(1, in.Controller)
		load.Stop()

		// Nor is any host open for a moment when one edit replaces the authorizer by another guard, even if no controller runs at the time.
		for _, meanwhile := range []func(){func() {}, func() { in.Controller.End(syscall.SIGTERM) }} {
			in.Configure(settings{"extauthz-host": fmt.Sprint(authorizer.IP, ":", fixture.HTTPPort), "extauthz-protocol": "http"})
			for _, ing := range open {
				g.Await(request{Host: in.Host(ing.Name)}, http.StatusFound)
			}
			strangers := rig.StartLoad(t, 4, time.Millisecond, func() error {
				// An inherited gateway that reconnects loses the authorizer's cluster at once, and answers 503 until it has the new tables.
				got := g.Try(request{Host: in.Host(fmt.Sprint("open", turn.Add(1)%int64(len(open))))})
				if got.Status == http.StatusFound || (g.StateOfTheWorld && got.Status == http.StatusServiceUnavailable) {
					return nil
				}
				return got.Is(http.StatusForbidden)
			})
			meanwhile()
			in.Configure(settings{"policy-defaults": "- set: {allow-source-ranges: " + nobody + "}"})
			if in.Controller.Healthy() != nil {
				in.Controller.Restart()
			}
			fixture.Becomes(t, "the gateway has the authorizer", func() bool {
				return strings.Contains(g.Fetch(rig.Admin, "/config_dump?resource=ecds_filters"), "extAuthz")
			}, false)
			strangers.Stop()
		}
	})
}

func TestSettingsAndADelayedEditDoNotWaitForEachOther(t *testing.T) {
	authorizer := cluster.NewPlainPod(t, likeOAuth2Proxy)
	onBothLayouts(t, rig.Options{Empty: true}, func(t *testing.T, in *rig.Installation) {
		api := in.NewAPIProxy()
		in.Controller = in.StartControllerBehind(api)
		in.Gateway = in.StartGateway()
		ing, _ := hello(in)
		api.Break("secrets/late")
		ing.Spec.TLS = in.TLS("late", in.Host("hello"))
		in.Apply(annotate(ing, settings{"response-headers": "X-Edit: served"}))
		in.Controller.AwaitLog(t, "late")
		configureAndWait(t, in, settings{"extauthz-host": fmt.Sprint(authorizer.IP, ":", fixture.HTTPPort), "extauthz-protocol": "http"}, 0)
		fixture.Equal(t, "the edit", in.Gateway.Expect(request{Host: in.Host("hello")}, http.StatusFound).Header.Get("X-Edit"), "served")
	})
}
