package serving

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"sync"
	"testing"

	"github.com/kourier/kourier/test/fixture"
)

const (
	clientID     = "knative"
	clientSecret = "known to the issuer and its client"
)

// issuer is an OpenID Connect provider with one client. It asks for no password, and each login is a new user's.
type issuer struct {
	address netip.AddrPort
	signer  *fixture.Signer

	mu sync.Mutex
	// logins are found by a code or a refresh token, each of which works once.
	logins map[string]*login
	byUser map[string]*login
}

type login struct {
	user, redirectURL, challenge string
	refreshes                    int
}

func startIssuer(t *testing.T) *issuer {
	routes := http.NewServeMux()
	i := &issuer{logins: map[string]*login{}, byUser: map[string]*login{}}
	i.address = netip.AddrPortFrom(cluster.NewPlainPod(t, routes.ServeHTTP).IP, fixture.HTTPPort)
	i.signer = fixture.NewSigner(i.url())
	routes.HandleFunc("GET /.well-known/openid-configuration", i.describe)
	routes.HandleFunc("GET /keys", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, i.signer.JWKS()) })
	routes.HandleFunc("GET /authorize", i.authorize)
	routes.HandleFunc("POST /token", i.grant)
	return i
}

func (i *issuer) url() string { return "http://" + i.address.String() }

// refreshes counts the refresh grants that a user has had.
func (i *issuer) refreshes(user string) int {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.byUser[user].refreshes
}

func (i *issuer) describe(w http.ResponseWriter, _ *http.Request) {
	_ = json.NewEncoder(w).Encode(map[string]string{
		"issuer": i.url(), "authorization_endpoint": i.url() + "/authorize", "token_endpoint": i.url() + "/token", "jwks_uri": i.url() + "/keys",
	})
}

func (i *issuer) authorize(w http.ResponseWriter, r *http.Request) {
	i.mu.Lock()
	defer i.mu.Unlock()
	code := rand.Text()
	l := &login{user: fmt.Sprint("user-", len(i.byUser)), redirectURL: r.FormValue("redirect_uri"), challenge: r.FormValue("code_challenge")}
	i.logins[code], i.byUser[l.user] = l, l
	http.Redirect(w, r, l.redirectURL+"?"+url.Values{"code": {code}, "state": {r.FormValue("state")}}.Encode(), http.StatusFound)
}

func (i *issuer) grant(w http.ResponseWriter, r *http.Request) {
	i.mu.Lock()
	defer i.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	l := i.redeem(r)
	if l == nil {
		w.WriteHeader(http.StatusBadRequest)
		_, _ = io.WriteString(w, `{"error":"invalid_grant"}`)
		return
	}
	// So large a token makes oauth2-proxy split the session over several cookies.
	accessToken, refreshToken := make([]byte, 3000), rand.Text()
	_, _ = rand.Read(accessToken)
	i.logins[refreshToken] = l
	_, _ = fmt.Fprintf(w, `{"token_type":"Bearer","expires_in":3600,"access_token":"%x","refresh_token":%q,"id_token":%q}`,
		accessToken, refreshToken, i.signer.Token(fixture.Claims{"aud": clientID, "sub": l.user, "email": l.user + "@example.com"}))
}

// redeem returns the login that a request for tokens continues, or nil if it is to be refused.
func (i *issuer) redeem(r *http.Request) *login {
	if r.FormValue("client_id") != clientID || r.FormValue("client_secret") != clientSecret {
		return nil
	}
	ticket := r.FormValue("code") + r.FormValue("refresh_token")
	l := i.logins[ticket]
	delete(i.logins, ticket)
	if l == nil {
		return nil
	}
	if r.FormValue("grant_type") == "refresh_token" {
		l.refreshes++
		return l
	}
	proof := sha256.Sum256([]byte(r.FormValue("code_verifier")))
	if r.FormValue("redirect_uri") != l.redirectURL || base64.RawURLEncoding.EncodeToString(proof[:]) != l.challenge {
		return nil
	}
	return l
}
