package e2e

import (
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"knative.dev/networking/pkg/apis/networking"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

const claimsHeader = "X-Kourier-Claims"

type keys struct{ login, partner, stranger, impostor *fixture.Signer }

var signers = sync.OnceValue(func() keys {
	return keys{fixture.NewSigner("https://login.test"), fixture.NewSigner("partner"), fixture.NewSigner("stranger"), fixture.NewSigner("https://login.test")}
})

// inlineIssuer returns an entry of jwt-issuers.
func inlineIssuer(name string, key *fixture.Signer) string {
	return fmt.Sprintf("- name: %s\n  issuer: %s\n  jwks: %s\n", name, key.Issuer, key.JWKS())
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
			"claims": {"jwt-issuer": "login", "jwt-claims": "groups=admin or realm.roles=ops or scope=write, verified=true or level=3"},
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

func TestKeysAreFetchedAndRefreshed(t *testing.T) {
	k := signers()
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		var current atomic.Pointer[fixture.Signer]
		current.Store(k.login)
		server := in.NewPlainPod(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.RequestURI() == "/keys?v=1" {
				_, _ = io.WriteString(w, current.Load().JWKS())
			}
		})
		name, authority := "keys."+string(in.Namespace)+".test", fixture.NewCertificate("authority")
		in.Name(server.IP, name)
		server.Serve(tls.NewListener(rig.Listen(t, server.IP, 443), &tls.Config{Certificates: authority.Issue(name).Pair()}))
		silent := rig.Listen(t, in.NewAddress(), 80).Addr()
		in.Configure(settings{"jwt-issuers": fmt.Sprintf(`
- {name: login, issuer: '%s', jwks-uri: 'https://%s/keys?v=1', cache-duration: 1s}
- {name: down, issuer: partner, jwks-uri: 'http://%s/'}
- {name: lost, issuer: stranger, jwks-uri: 'http://keys.slow/'}`, k.login.Issuer, name, silent)})

		hello(in)
		in.Apply(in.Secret("tls", fixture.NewCertificate(in.Host("app"))))
		app := annotate(in.Route("app", in.To("hello-1")), settings{"jwt-issuer": "down, lost, login"})
		app.Spec.TLS = in.TLS("tls", in.Host("app"))
		in.Serve(app)
		await := func(key *fixture.Signer, status int) {
			t.Helper()
			for _, port := range []uint16{rig.Public, rig.PublicTLS} {
				in.Gateway.Await(request{Port: port, Host: in.Host("app"), Headers: bearer(key.Token(nil))}, status)
			}
		}
		await(k.login, http.StatusUnauthorized) // Nobody vouches for the server yet.
		bundle := in.System.ConfigMap("bundle", settings{"ca.pem": string(authority.PEM)})
		bundle.Labels = settings{networking.TrustBundleLabelKey: "true"}
		in.Apply(bundle)
		await(k.login, http.StatusOK)
		await(k.stranger, http.StatusUnauthorized)

		current.Store(k.impostor)
		await(k.impostor, http.StatusOK)
		await(k.login, http.StatusUnauthorized)
		in.Gateway.Expect(request{Host: in.Host("hello")}, http.StatusOK)
	})
}

func TestServicesCallEachOtherWithServiceAccountTokens(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		jwks := fixture.Must(in.Kube.Discovery().RESTClient().Get().AbsPath("/openid/v1/jwks").DoRaw(t.Context()))
		in.Configure(settings{"jwt-issuers": "- name: cluster\n  issuer: " + rig.TokenIssuer + "\n  jwks: " + string(jwks)})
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
