package issuer

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/kourier/kourier/internal/token"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/test/fixture"
)

// web answers each URL with a document. One that starts with an arrow is a redirect, and "hang" never comes.
type web struct {
	mu    sync.Mutex
	pages map[string]string
}

func (w *web) RoundTrip(req *http.Request) (*http.Response, error) {
	w.mu.Lock()
	page, found := w.pages[req.URL.String()]
	w.mu.Unlock()
	recorder := httptest.NewRecorder()
	switch target, redirects := strings.CutPrefix(page, "-> "); {
	case !found:
		http.NotFound(recorder, req)
	case redirects:
		http.Redirect(recorder, req, target, http.StatusFound)
	case page == "hang":
		<-req.Context().Done()
		return nil, req.Context().Err()
	default:
		_, _ = io.WriteString(recorder, page)
	}
	return recorder.Result(), nil
}

func (w *web) set(address, page string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pages[address] = page
}

func entry(id, keysURL string) config.Issuer {
	return config.Issuer{Issuer: token.Issuer{Name: "login", ID: id}, KeysURL: keysURL, Refresh: config.LongestRefresh}
}

func firstOutcome(t *testing.T, f *Fetcher, of config.Issuer) (first Outcome) {
	ctx, stop := context.WithCancel(t.Context())
	f.Follow(ctx, of, "", func(outcome Outcome) { first = outcome; stop() })
	stop()
	return first
}

var rsaKey = sync.OnceValue(func() string { return fixture.NewSigner("").JWK() })

func setOf(keys ...string) string { return `{"keys": [` + strings.Join(keys, ",") + "]}" }

func TestKeySetsAsIssuersPublishThem(t *testing.T) {
	keysOf := func(page string) Outcome {
		return firstOutcome(t, &Fetcher{transport: &web{pages: map[string]string{"https://a/keys": page}}}, entry("a", "https://a/keys"))
	}
	private := fixture.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	curved := string(fixture.Must(jose.JSONWebKey{Key: &private.PublicKey}.MarshalJSON()))
	with := func(members string) string { return "{" + members + "," + rsaKey()[1:] }
	modulus := regexp.MustCompile(`"n":"(.*?)"`).FindStringSubmatch(rsaKey())[1]
	signed := append([]byte{0, 0}, fixture.Must(base64.RawURLEncoding.DecodeString(modulus))...)

	want := keysOf(setOf(rsaKey(), curved)).Keys
	fixture.Equal(t, "the keys of a plain set", strings.Count(want, "kty"), 2)
	for name, page := range map[string]string{
		"in another order, and twice": setOf(curved, rsaKey(), curved),
		"with certificates":           setOf(with(`"x5c": ["no certificate"], "x5t": "0A:1B", "issuer": {"a": 1}, "key_ops": ["verify"]`), curved),
		"in padded, ordinary base64":  setOf(strings.Replace(rsaKey(), modulus, base64.StdEncoding.EncodeToString(signed[1:]), 1), curved),
		"with a number for a kid":     setOf(rsaKey(), `{"kid": 7,`+curved[1:]),
		"beside keys for encryption":  setOf(rsaKey(), curved, strings.NewReplacer(`"sig"`, `"enc"`, "RS256", "RSA-OAEP").Replace(rsaKey())),
		"beside unknown ones":         setOf(`{"kty": "AKP", "pub": "AA"}`, `{"kty": "EC", "crv": "secp256k1", "x": "AA", "y": "AA"}`, "null", rsaKey(), curved),
		"beside secret ones":          setOf(`{"kty": "oct", "k": "AA"}`, string(fixture.Must(jose.JSONWebKey{Key: private, KeyID: "p"}.MarshalJSON())), rsaKey(), curved),
	} {
		fixture.Equal(t, name, keysOf(page).Keys, want)
	}
	fixture.Equal(t, "what is passed over", keysOf(setOf(rsaKey(), `{"kty": "RSA", "kid": "weak", "n": "AQAB", "e": "AQAB"}`, `{"kty": "RSA", "use": "enc"}`)).PassedOver, `"weak"`)

	// The base point of P-521 has a first byte of zero.
	base := elliptic.P521().Params()
	number := base64.RawURLEncoding.EncodeToString
	fixture.Equal(t, "a short coordinate's failure", keysOf(setOf(fmt.Sprintf(`{"kty": "EC", "crv": "P-521", "x": %q, "y": %q}`, number(base.Gx.Bytes()), number(base.Gy.Bytes())))).Failure, nil)
}

func TestWhereKeysAreFoundAndWhyNot(t *testing.T) {
	described := func(id, keys string) string { return fmt.Sprintf(`{"issuer": %q, "jwks_uri": %q}`, id, keys) }
	var many []string
	for i := range 200 {
		many = append(many, strings.Replace(rsaKey(), `"kid":"`, fmt.Sprint(`"kid":"`, i), 1))
	}
	network := &web{pages: map[string]string{
		"https://a/keys": setOf(rsaKey()), "https://a/moved": "-> /keys", "https://a/loop": "-> /loop", "https://a/plain": "-> http://a/keys", "http://a/keys": setOf(rsaKey()),
		"https://a/html": "<html>hidden", "https://a/empty": setOf(), "https://a/huge": strings.Repeat(" ", 2<<20), "https://a/many": setOf(many...), "https://a/slow": "hang",
		"https://a" + discoveryPath: described("https://a/", "https://a/moved"), "https://b" + discoveryPath: described("https://b", "http://a/keys"), "https://c" + discoveryPath: "{}",
	}}
	cluster := &Server{URL: "https://api", Client: &http.Client{Transport: &web{pages: map[string]string{
		"https://api" + discoveryPath: described("https://cluster", "https://unreachable/"), "https://api" + clusterKeysPath: setOf(rsaKey()),
	}}}}
	for _, c := range []struct {
		id, keysURL string
		cause       Cause
		words       string
	}{
		{id: "https://a/"}, {id: "https://cluster"}, {id: "a", keysURL: "https://a/moved"}, {id: "a", keysURL: "http://a/keys"},
		{"https://a", "", WrongIssuer, `says that the issuer is "https://a/"`},
		{"https://b", "", Untrusted, "not https"},
		{"https://c", "", BadAnswer, "no jwks_uri"},
		{"a", "https://a/kyes?key=hidden", BadStatus, "https://a/kyes?... answers 404"},
		{"a", "https://a/loop", BadAnswer, "redirects more than"},
		{"a", "https://a/plain", Untrusted, "to plaintext"},
		{"a", "https://a/html", BadAnswer, "not JSON"},
		{"a", "https://a" + discoveryPath, BadAnswer, "not a JSON Web Key Set"},
		{"a", "https://a/empty", BadAnswer, "no signing key"},
		{"a", "https://a/huge", BadAnswer, "larger than 1 MiB"},
		{"a", "https://a/many", BadAnswer, "more than 64 KiB"},
		{"a", "https://a/slow", Unreachable, "deadline exceeded"},
	} {
		synctest.Test(t, func(t *testing.T) {
			got := firstOutcome(t, &Fetcher{Cluster: cluster, transport: network}, entry(c.id, c.keysURL))
			if failed := got.Failure; (failed == nil) != (c.cause == "") || (failed == nil) == (got.Keys == "") ||
				(failed != nil && (failed.Cause != c.cause || !strings.Contains(failed.Message, c.words) || strings.Contains(failed.Message, "hidden"))) {
				t.Errorf("%+v gives %+v", c, failed)
			}
		})
	}
}

func TestFailedFetchesBackOffAndANewKeyComesWithinHalfAMinute(t *testing.T) {
	const address = "https://a/keys"
	next := setOf(fixture.NewSigner("").JWK())
	synctest.Test(t, func(t *testing.T) {
		network, outcomes := &web{pages: map[string]string{}}, make(chan Outcome, 1000)
		go (&Fetcher{transport: network}).Follow(t.Context(), entry("a", address), "", func(outcome Outcome) { outcomes <- outcome })
		time.Sleep(time.Minute)
		if tries := len(outcomes); tries < 7 || tries > 8 {
			t.Errorf("%d fetches failed in a minute", tries)
		}

		// At worst a key is published just after a fetch, and the next one hangs.
		network.set(address, setOf(rsaKey()))
		for (<-outcomes).Failure != nil {
			continue
		}
		published := time.Now()
		network.set(address, "hang")
		fixture.Equal(t, "the cause", (<-outcomes).Failure.Cause, Unreachable)
		network.set(address, next)
		if got := <-outcomes; got.Failure != nil || time.Since(published) > 30*time.Second {
			t.Errorf("after %s: %+v", time.Since(published), got)
		}
	})
}
