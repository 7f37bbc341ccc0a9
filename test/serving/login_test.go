package serving

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
	"github.com/kourier/kourier/test/serving/echo"
)

const (
	userHeader  = "X-Auth-Request-User"
	goodbyePage = "https://www.example.com/goodbye"
)

var forgedIdentity = rig.Headers{userHeader: "root", "X-Auth-Request-Groups": "admins"}

// loginRecipe is the YAML of docs/login.md.
type loginRecipe struct {
	proxy     string
	kourier   corev1.ConfigMap
	protected metav1.PartialObjectMetadata
}

// readLoginRecipe changes only the namespace, the issuer, and the age at which a session is refreshed.
func (s *serving) readLoginRecipe(i *issuer) (recipe loginRecipe) {
	s.t.Helper()
	page := strings.NewReplacer(
		"namespace: login", "namespace: "+string(s.Namespace), ".login.svc", "."+string(s.Namespace)+".svc",
		"https://issuer.example.com", i.url(), "--cookie-refresh=5m", "--cookie-refresh=1s",
	).Replace(string(fixture.Must(os.ReadFile(rig.Repository("docs", "login.md")))))
	blocks := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(page, -1)
	if len(blocks) != 3 {
		s.t.Fatalf("the page has %d blocks of YAML, want 3", len(blocks))
	}
	recipe.proxy = blocks[0][1]
	fixture.NoError(s.t, yaml.UnmarshalStrict([]byte(blocks[1][1]), &recipe.kourier))
	fixture.NoError(s.t, yaml.UnmarshalStrict([]byte(blocks[2][1]), &recipe.protected))
	return recipe
}

func (s *serving) startOAuth2Proxy(manifest string) {
	s.t.Helper()
	s.Apply(&corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: string(s.Namespace), Name: "oauth2-proxy"},
		StringData: map[string]string{"client-secret": clientSecret, "cookie-secret": strings.Repeat("0f", 16)},
	})
	file := filepath.Join(s.t.TempDir(), "oauth2-proxy.yaml")
	fixture.NoError(s.t, os.WriteFile(file, []byte(manifest), 0o600))
	fixture.NoError(s.t, applyFiles(file))
	s.t.Cleanup(func() { fixture.NoError(s.t, kubectl("delete", "--wait=false", "--filename", file)) })
}

func TestLogin(t *testing.T) {
	s := shareServing(t, nil)
	i := startIssuer(t)
	recipe := s.readLoginRecipe(i)
	s.startOAuth2Proxy(recipe.proxy)
	own, mapped := s.Host("private"), s.mappedHost("shop")
	s.Apply(s.System.Secret("default", fixture.NewCertificate(own)), s.Secret("shop", fixture.NewCertificate(mapped)))
	s.Configure(settings{"certs-secret-name": "default"})
	s.deploy(service{Name: "private", Annotations: recipe.protected.Annotations})
	s.deploy(service{Name: "neighbour"})
	s.mapDomain(domainMapping{Host: mapped, Service: "private", Secret: "shop", Annotations: annotations{"networking.knative.dev/http-protocol": "redirected"}})

	// Turning the authorizer on, in one edit with its exemptions, costs the neighbour no request.
	load := s.loadOn(s.Host("neighbour"))
	recipe.kourier.Data["certs-secret-name"] = "default"
	s.Configure(recipe.kourier.Data)
	s.onEachGateway(func(_ *testing.T, g gateway) {
		g.Await(request{Port: rig.PublicTLS, Host: own}, http.StatusFound)
		// A login never starts in plaintext.
		for _, port := range []uint16{rig.Public, rig.Local} {
			g.Await(request{Port: port, Host: own}, http.StatusMovedPermanently)
		}
	})
	load.Stop()

	s.onEachGateway(func(t *testing.T, g gateway) {
		for host, other := range map[string]string{own: mapped, mapped: own} {
			stranger := g.Await(request{Port: rig.PublicTLS, Host: host, Headers: forgedIdentity}, http.StatusFound)
			fixture.Equal(t, "a stranger is sent to the issuer", strings.HasPrefix(stranger.Header.Get("Location"), i.url()+"/authorize?"), true)
			checkNoPathIsOpen(t, g, host)
			checkSession(t, newBrowser(t, g, host), i)
			checkSignOut(t, g, host, other)
		}
		for _, r := range []request{{Host: s.Host("neighbour")}, {Port: rig.Local, Host: s.LocalHost("private")}} {
			r.Headers = forgedIdentity
			fixture.Equal(t, "the identity at "+r.Host, identity(g.echo(r)), "[] [] []")
		}
	})
}

func identity(seen echo.Echo) string {
	return fmt.Sprint(seen.Header[userHeader], seen.Header["X-Auth-Request-Email"], seen.Header["X-Auth-Request-Groups"])
}

// checkNoPathIsOpen tries the paths that oauth2-proxy answers itself, where a 200 would admit a request with no login.
func checkNoPathIsOpen(t *testing.T, g gateway, host string) {
	for path, want := range map[string]int{
		"/robots.txt": 302, "/ping": 302, "/ready": 302, "/../robots.txt": 302, "/%2e%2e/robots.txt": 302, "/..%2frobots.txt": 400, "//robots.txt": 301,
		"/oauth2/sign_in": 302, "/oauth2/start": 302, "/oauth2/auth": 401, "/oauth2/userinfo": 401, "/oauth2/callback": 503,
		"/oauth2/static/": 404, "/oauth2/static/css/bulma.min.css": 404, "/oauth2/static/..%2f": 400,
		"/check/oauth2/static/": 302, "/%7Bany%7D/oauth2/static/": 302, "/../%7Bany%7D/oauth2/static/": 302, "/..%2f%7Bany%7D/oauth2/static/": 400,
	} {
		for _, method := range []string{http.MethodGet, http.MethodPost} {
			fixture.Equal(t, method+" "+path, g.Try(request{Port: rig.PublicTLS, Host: host, Method: method, Path: path}).Status, want)
		}
	}
}

func checkSession(t *testing.T, b browser, i *issuer) {
	const page = "/cart/a%20b?c=1&d=2"
	first := echoOf(b.visit(request{Path: page, Headers: forgedIdentity}))
	user := first.Header.Get(userHeader)
	fixture.Equal(t, "where the login ends", first.Path, page)
	want := fmt.Sprintf("[%s] [%s@example.com] []", user, user)
	fixture.Equal(t, "the identity", identity(first), want)

	cookies, refreshes := b.cookies(), i.refreshes(user)
	fixture.Eventually(t, func() error {
		seen := echoOf(b.visit(request{Headers: forgedIdentity}))
		fixture.Equal(t, "the identity", identity(seen), want)
		fixture.Equal(t, "Set-Cookie at the application", seen.Header.Get("Set-Cookie"), "")
		return fixture.Differs("refreshed", i.refreshes(user) > refreshes, true)
	})
	fixture.Equal(t, "the browser has new cookies", b.cookies() != cookies, true)
	// Had one of them been lost, this would be another login, and so another user's.
	fixture.Equal(t, "the identity after the refresh", identity(echoOf(b.visit(request{}))), want)
}

func checkSignOut(t *testing.T, g gateway, host, otherHost string) {
	b := newBrowser(t, g, host)
	b.visit(request{})
	copied := b.cookies()
	b.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	fixture.Equal(t, "where a sign-out leads", b.try(request{Path: "/oauth2/sign_out?rd=" + goodbyePage}).Header.Get("Location"), goodbyePage)
	fixture.Equal(t, "the status after it", b.try(request{}).Status, http.StatusFound)

	// The page warns of both.
	fixture.Equal(t, "where it leads without rd", b.try(request{Path: "/oauth2/sign_out"}).Header.Get("Location"), "/oauth2/sign_out")
	g.Expect(request{Port: rig.PublicTLS, Host: otherHost, Headers: rig.Headers{"Cookie": copied}}, http.StatusOK)
}
