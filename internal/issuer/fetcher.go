// Package issuer fetches the keys of the issuers in jwt-issuers, again and again.
package issuer

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"math"
	"net/http"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kourier/kourier/internal/keyset"
	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/pkg/config"
)

const (
	discoveryPath = "/.well-known/openid-configuration"
	// clusterKeysPath is on the API server. Its discovery document may name a public address instead, which a pod need not reach.
	clusterKeysPath = "/openid/v1/jwks"
	// maxKeysBytes is room for some 150 RSA keys. A gateway has a copy for each certificate.
	maxKeysBytes = 64 << 10
	maxRedirects = 5
)

// Fetcher is safe for concurrent use.
type Fetcher struct {
	// Cluster is the API server, with the controller's credentials, or nil. Those go nowhere else.
	Cluster *Server
	// transport stands in for the network in tests.
	transport http.RoundTripper
}

// Outcome is how one fetch ended: with Keys, which are a set for gateways, or else with a Failure.
type Outcome struct {
	Keys string
	// PassedOver names some of the signing keys that are not among them.
	PassedOver string
	Failure    *Failure
}

// Follow fetches an issuer's keys at once, and then at each refresh, until the context ends.
// roots are the certificates, in PEM, that servers are verified against.
func (f *Fetcher) Follow(ctx context.Context, issuer config.Issuer, roots string, report func(Outcome)) {
	web := Server{Client: f.clientTrusting(roots)}
	afterSuccess := wait.Backoff{Duration: time.Second, Factor: 2, Jitter: 0.1, Steps: math.MaxInt, Cap: config.LongestRefresh}
	for backoff := afterSuccess; ; {
		outcome, err := f.fetch(ctx, web, issuer)
		if ctx.Err() != nil {
			return
		}
		pause := issuer.Refresh
		if err == nil {
			backoff = afterSuccess
			report(outcome)
		} else {
			pause = backoff.Step()
			report(Outcome{Failure: failureOf(err)})
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

func (f *Fetcher) clientTrusting(roots string) *http.Client {
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM([]byte(roots))
	// A new connection each time follows DNS, and cannot be one that has died in silence.
	var transport http.RoundTripper = &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{RootCAs: pool}, DisableKeepAlives: true}
	return &http.Client{Transport: cmp.Or(f.transport, transport), CheckRedirect: func(next *http.Request, earlier []*http.Request) error {
		switch {
		case len(earlier) > maxRedirects:
			return failing(BadAnswer, "it redirects more than %d times", maxRedirects)
		case earlier[len(earlier)-1].URL.Scheme == "https" && next.URL.Scheme != "https":
			return failing(Untrusted, "it is a redirect from https to plaintext")
		default:
			return nil
		}
	}}
}

func (f *Fetcher) fetch(ctx context.Context, web Server, issuer config.Issuer) (Outcome, error) {
	if issuer.KeysURL != "" {
		return keysAt(ctx, web, issuer.KeysURL)
	}
	var clusterErr error
	if f.Cluster != nil {
		var own discovery
		if own, clusterErr = get[discovery](ctx, *f.Cluster, discoveryPath); clusterErr == nil && own.Issuer == issuer.ID {
			return keysAt(ctx, *f.Cluster, clusterKeysPath)
		}
	}
	address, err := discover(ctx, web, issuer.ID)
	if err != nil && clusterErr != nil {
		return Outcome{}, fmt.Errorf("%w; nor can the API server say whether it is the cluster's own issuer: %s", err, clusterErr.Error())
	} else if err != nil {
		return Outcome{}, err
	}
	return keysAt(ctx, web, address)
}

// discovery is an OpenID provider's description of itself.
type discovery struct {
	Issuer  string `json:"issuer"`
	KeysURL string `json:"jwks_uri"`
}

// discover returns the address of an issuer's keys.
func discover(ctx context.Context, web Server, id string) (string, error) {
	address := strings.TrimSuffix(id, "/") + discoveryPath
	switch found, err := get[discovery](ctx, web, address); {
	case err != nil:
		return "", err
	case found.KeysURL == "":
		return "", failing(BadAnswer, "%s has no jwks_uri", address)
	case found.Issuer != id:
		return "", failing(WrongIssuer, "%s says that the issuer is %s, and its tokens will say the same; the entry has %s", address, typed.Quote(found.Issuer), typed.Quote(id))
	case isHTTPS(id) && !isHTTPS(found.KeysURL):
		return "", failing(Untrusted, "%s has the jwks_uri %s, which is not https", address, typed.Quote(found.KeysURL))
	default:
		return found.KeysURL, nil
	}
}

func isHTTPS(address string) bool { return strings.HasPrefix(strings.ToLower(address), "https://") }

func keysAt(ctx context.Context, server Server, address string) (Outcome, error) {
	set, err := get[keyset.Set](ctx, server, address)
	if err != nil {
		return Outcome{}, err
	}
	switch keys, passedOver, err := set.ForGateways(); {
	case set.Keys == nil:
		return Outcome{}, failing(BadAnswer, `%s is not a JSON Web Key Set, such as {"keys": [...]}`, address)
	case err != nil:
		return Outcome{}, failing(BadAnswer, "%s %w", address, err)
	case len(keys) > maxKeysBytes:
		return Outcome{}, failing(BadAnswer, "%s has more than %d KiB of keys", address, maxKeysBytes>>10)
	default:
		return Outcome{Keys: keys, PassedOver: typed.FirstFew(passedOver, 5)}, nil
	}
}
