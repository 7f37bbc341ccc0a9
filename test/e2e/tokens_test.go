package e2e

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

const claimsHeader = "X-Kourier-Claims"

type keys struct{ login, partner, stranger, impostor *fixture.Signer }

var signers = sync.OnceValue(func() keys {
	return keys{fixture.NewSigner("https://login.test"), fixture.NewSigner("partner"), fixture.NewSigner("stranger"), fixture.NewSigner("https://login.test")}
})

// inlineIssuer returns an entry of jwt-issuers, which accepts any audience unless a host names one.
func inlineIssuer(name string, key *fixture.Signer) string {
	return fmt.Sprintf("- name: %s\n  issuer: %s\n  audiences: '*'\n  jwks: %s\n", name, key.Issuer, key.JWKS())
}

func bearer(token string) headers { return headers{"Authorization": "Bearer " + token} }

func TestTokens(t *testing.T) {
	type claims = fixture.Claims
	k := signers()
	issuers := inlineIssuer("alias", k.login) + inlineIssuer("login", k.login) + inlineIssuer("partner", k.partner) + inlineIssuer("stranger", k.stranger)
	onBothLayouts(t, rig.Options{Settings: settings{"jwt-issuers": issuers}}, func(t *testing.T, in *rig.Installation) {
		hello(in)
		for name, rule := range map[string]settings{
			"one": {"jwt-issuer": "Login"}, "two": {"jwt-issuer": "login, partner"}, "audience": {"jwt-issuer": "login", "jwt-audiences": "a, b"},
			"claims":   {"jwt-issuer": "login", "jwt-claims": "groups=admin or realm.roles=ops or scope=write, verified=true or level=3"},
			"keycloak": {"jwt-issuer": "login", "jwt-claims": "resource_access.shop.example.com.roles=clerk or admin=True or level=1.5"},
		} {
			in.Serve(annotate(in.Route(name, in.To("hello-1")), rule))
		}
		good := k.login.Token(claims{"sub": "ann"})
		unsigned := base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + strings.Split(good, ".")[1] + "."
		for i, c := range []struct {
			host, token string
			want        int
		}{
			{"one", good, 200}, {"one", "", 401}, {"one", "a.b.c", 401}, {"one", k.partner.Token(nil), 401},
			{"one", k.login.Token(claims{"exp": time.Now().Add(-time.Hour).Unix()}), 401},
			{"one", k.login.Token(claims{"nbf": time.Now().Add(time.Hour).Unix()}), 401},
			{"one", k.login.Token(claims{"exp": nil}), 401}, {"one", k.login.Token(claims{"exp": 0}), 401}, {"two", k.login.Token(claims{"exp": 0.5}), 401},
			{"one", k.login.Token(claims{"exp": -1}), 401}, {"one", k.login.Token(claims{"exp": "never"}), 401},
			{"keycloak", k.login.Token(claims{"resource_access": claims{"shop.example.com": claims{"roles": []string{"clerk"}}}}), 200},
			{"keycloak", k.login.Token(claims{"resource_access": claims{"blog.example.com": claims{"roles": []string{"clerk"}}}}), 403},
			{"keycloak", k.login.Token(claims{"admin": true}), 200}, {"keycloak", k.login.Token(claims{"level": 1.5}), 200},
			{"two", good, 200}, {"two", k.partner.Token(nil), 200}, {"two", k.stranger.Token(nil), 403}, {"two", "", 401},
			{"audience", good, 403}, {"audience", k.login.Token(claims{"aud": "b"}), 200},
			{"audience", k.login.Token(claims{"aud": []string{"c", "a"}}), 200}, {"audience", k.login.Token(claims{"aud": "ab"}), 403},
			{"claims", k.login.Token(claims{"groups": []string{"x", "admin"}, "verified": true}), 200},
			{"claims", k.login.Token(claims{"realm": claims{"roles": []string{"ops"}}, "level": 3}), 200},
			{"claims", k.login.Token(claims{"scope": "read write", "verified": "true"}), 200},
			{"claims", k.login.Token(claims{"groups": "admin", "verified": false, "level": 30}), 403},
			{"claims", k.login.Token(claims{"groups": []string{"Admin", "administrators"}, "verified": true}), 403},
		} {
			r := request{Host: in.Host(c.host), Method: http.MethodGet, Headers: bearer(c.token)}
			fixture.Equal(t, fmt.Sprint("the status of case ", i), in.Gateway.Try(r).Status, c.want)
			fixture.Equal(t, fmt.Sprint("the explanation of case ", i), max(explained(t, in, r).Status, http.StatusOK), c.want)
		}

		forged := k.impostor.Token(claims{"sub": "root"})
		for _, host := range []string{in.Host("one"), in.Host("two")} {
			contains(t, in.Gateway.Expect(request{Host: host, Path: "/?access_token=" + good}, http.StatusUnauthorized).Header.Get("WWW-Authenticate"), "Bearer")
			in.Gateway.Expect(request{Host: host, Headers: headers{"Authorization": "bearer " + good}}, http.StatusOK)
			// An application reads the first token, so it must be the one that was verified.
			for _, values := range [][]string{
				{"Bearer " + forged}, {"Bearer " + unsigned}, {"Basic root, Bearer " + good}, {"BEARER " + forged, "Bearer " + good},
				{"Bearer " + forged, "Bearer " + good}, {"bearer " + forged, "Bearer " + good}, {"Bearer " + forged, "bearer " + good},
				{"Bearer " + good, "Bearer " + forged}, {"Bearer " + good + " " + forged}, {"Bearer  " + forged + " bearer " + good},
			} {
				text := "GET / HTTP/1.1\r\nHost: " + host + "\r\nAuthorization: " + strings.Join(values, "\r\nAuthorization: ") + "\r\n\r\n"
				if resp := in.Gateway.Raw(rig.Public, text); resp.Status != http.StatusUnauthorized && resp.Status != http.StatusForbidden {
					t.Errorf("%s answers %d to %q", host, resp.Status, strings.NewReplacer(good, "GOOD", forged, "FORGED").Replace(text))
				}
			}
		}

		sent := headers{"Authorization": "Bearer " + good, claimsHeader: "forged", "X_Kourier_Claims": "forged"}
		for _, port := range []uint16{rig.Public, rig.Local} {
			for host, want := range map[string]string{in.Host("one"): strings.Split(good, ".")[1], in.Host("hello"): "", strings.ToUpper(in.Host("hello")): ""} {
				got := in.Gateway.Expect(request{Port: port, Host: host, Headers: sent}, http.StatusOK).Echo().Header
				fixture.Equal(t, "the token", got.Get("Authorization"), sent["Authorization"])
				fixture.Equal(t, "the claims", strings.Join(got.Values(claimsHeader), ",")+got.Get("X_Kourier_Claims"), want)
			}
		}
		got := in.Gateway.Expect(request{Host: strings.ToUpper(in.Host("hello")), Headers: bearer("its own")}, http.StatusOK)
		fixture.Equal(t, "a host's own Authorization", got.Echo().Header.Get("Authorization"), "Bearer its own")
	})
}

func TestAHostNeedsAnAudience(t *testing.T) {
	k := signers()
	entry := func(name string, key *fixture.Signer, audiences string) string {
		return strings.Replace(inlineIssuer(name, key), "audiences: '*'", audiences, 1)
	}
	chosen := settings{
		"jwt-issuers":     entry("login", k.login, "audiences: [web, shop]") + entry("partner", k.partner, "audiences: b2b") + entry("bare", k.stranger, ""),
		"policy-defaults": "- {selector: team=a, set: {jwt-audiences: team}}",
	}
	onBothLayouts(t, rig.Options{Settings: chosen}, func(t *testing.T, in *rig.Installation) {
		hello(in)
		route := func(name string, rule settings) *v1alpha1.Ingress {
			return annotate(in.Route(name, in.To("hello-1")), rule)
		}
		covered := route("default", settings{"jwt-issuer": "bare"})
		covered.Labels = settings{"team": "a"}
		in.Serve(covered, route("entry", settings{"jwt-issuer": "login, partner"}),
			route("own", settings{"jwt-issuer": "login", "jwt-audiences": "own"}), route("any", settings{"jwt-issuer": "bare", "jwt-audiences": "*"}))
		for name, c := range map[string]struct{ annotation, value, words string }{
			"none": {"jwt-issuer", "bare", "needs kourier.knative.dev/jwt-audiences"}, "semicolon": {"jwt-audiences", "web;shop", "not an audience"},
			"quoted": {"jwt-claims", `"groups=admin"`, "quotes go around a value alone"}, "bar": {"jwt-claims", "groups=ops|admin", "not one value"},
			"star": {"jwt-claims", "groups=*", "no wildcards"},
		} {
			closed := annotate(route(name, settings{"jwt-issuer": "login"}), settings{c.annotation: c.value})
			in.Apply(closed)
			fixture.Becomes(t, "the status says "+c.words, func() bool {
				return in.Stored(closed).Status.ObservedGeneration > 0 && strings.Contains(noticeOf(in, closed), c.words)
			}, true)
			in.Gateway.Await(request{Host: in.Host(name), Headers: bearer(k.stranger.Token(fixture.Claims{"aud": "web"}))}, http.StatusForbidden)
		}
		for _, c := range []struct {
			host     string
			key      *fixture.Signer
			audience string
			want     int
		}{
			{"default", k.stranger, "team", 200}, {"default", k.stranger, "web", 403}, {"any", k.stranger, "web", 200},
			{"own", k.login, "own", 200}, {"own", k.login, "web", 403},
			{"entry", k.login, "shop", 200}, {"entry", k.login, "b2b", 403}, {"entry", k.partner, "b2b", 200}, {"entry", k.partner, "shop", 403},
		} {
			r := request{Host: in.Host(c.host), Method: http.MethodGet, Headers: bearer(c.key.Token(fixture.Claims{"aud": c.audience}))}
			if resp := in.Gateway.Expect(r, c.want); c.want == http.StatusForbidden {
				contains(t, resp.Body, "jwt-audiences")
			}
			fixture.Equal(t, fmt.Sprint("the explanation of ", c), max(explained(t, in, r).Status, http.StatusOK), c.want)
		}
	})
}

func TestAHostChoosesWhatItIsSentOfAToken(t *testing.T) {
	key := signers().login
	onBothLayouts(t, rig.Options{Settings: settings{"jwt-issuers": inlineIssuer("login", key)}}, func(t *testing.T, in *rig.Installation) {
		hello(in)
		sent := func(r request) string {
			r.Headers = bearer(key.Token(nil))
			got := in.Gateway.Expect(r, http.StatusOK).Echo().Header
			return fmt.Sprint(got.Get("Authorization") != "", got.Get(claimsHeader) != "")
		}
		in.Serve(annotate(in.Route("api", in.To("hello-1")), settings{"jwt-forward": "token"}))
		for i, c := range [][2]string{{"Token", "true false"}, {"claims", "false true"}, {"none", "false false"}, {"claims, token", "true true"}} {
			name := fmt.Sprint("app", i)
			in.Serve(annotate(in.Route(name, in.To("hello-1")), settings{"jwt-issuer": "login", "jwt-forward": c[0], "paths": "/api=api"}))
			fixture.Equal(t, "the token and the claims with "+c[0], sent(request{Host: in.Host(name)}), c[1])
			fixture.Equal(t, "under a prefix", sent(request{Host: in.Host(name), Path: "/api"}), "true false")
			fixture.Equal(t, "where no token is verified", sent(request{Host: in.LocalHost(name), Port: rig.Local}), "true false")
		}
	})
}

func TestServicesCallEachOtherWithServiceAccountTokens(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		in.Configure(settings{"jwt-issuers": "- name: cluster\n  issuer: " + rig.TokenIssuer})
		tokenOf := func(account, audience string) string {
			accounts := in.Kube.CoreV1().ServiceAccounts(string(in.Namespace))
			_, _ = accounts.Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: account}}, metav1.CreateOptions{})
			wanted := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{Audiences: []string{audience}}}
			return fixture.Must(accounts.CreateToken(t.Context(), account, wanted, metav1.CreateOptions{})).Status.Token
		}
		in.Revision("ledger-1")
		ledger := annotate(in.Route("ledger", in.To("ledger-1")), settings{
			"protect-cluster-local": "true", "jwt-issuer": "cluster", "jwt-audiences": "ledger",
			"jwt-claims": "kubernetes.io.namespace=" + string(in.Namespace) + ", kubernetes.io.serviceaccount.name=shop",
		})
		in.Serve(ledger)
		call := func(token string) request {
			return request{Port: rig.Local, Host: in.LocalHost("ledger"), Headers: bearer(token)}
		}
		in.Gateway.Await(call(tokenOf("shop", "ledger")), http.StatusOK)
		in.Gateway.Reconnect()
		in.Gateway.Expect(call(""), http.StatusUnauthorized)
		in.Gateway.Expect(call(tokenOf("shop", "bank")), http.StatusForbidden)
		in.Gateway.Expect(call(tokenOf("blog", "ledger")), http.StatusForbidden)
		in.Apply(annotate(ledger, settings{"allow-source-ranges": nobody}))
		in.Gateway.Await(call(tokenOf("shop", "ledger")), http.StatusForbidden)
	})
}
