package config

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kourier/kourier/internal/typed"
)

// maxIssuers bounds what every filter chain of the listeners repeats.
const maxIssuers = 64

// Issuer is an entry of jwt-issuers.
type Issuer struct {
	// Name is what annotations call it, and ID is the iss claim of its tokens.
	Name, ID string
	// Keys is a JSON Web Key Set with public keys alone. If it is empty, one is fetched from Server.
	Keys          string
	Server        Server
	CacheDuration time.Duration
}

// loadIssuers lets a bad entry cost only itself. It keeps the last good one of its name.
func (l *Loader) loadIssuers(cfg *Config) (problems []Problem) {
	entries, _ := readList(l.inUse[issuersKey]) // Only a list is ever in use.
	for i := range entries {
		if isEmpty(&entries[i]) {
			continue
		}
		issuer, err := readIssuer(&entries[i])
		sameName := func(other Issuer) bool { return other.Name == issuer.Name }
		usable, instead := err == nil, "it is left out"
		switch last := slices.IndexFunc(l.issuers, sameName); {
		case slices.ContainsFunc(cfg.Issuers, sameName):
			usable, err = false, errors.New("an earlier entry has its name")
		case len(cfg.Issuers) == maxIssuers:
			usable, err = false, fmt.Errorf("the limit is %d issuers", maxIssuers)
		case err != nil && last >= 0:
			issuer, usable, instead = l.issuers[last], true, "keeping its last good value"
		case err != nil:
			l.guess(issuersKey, someHosts)
		}
		if usable {
			cfg.Issuers = append(cfg.Issuers, issuer)
		}
		if err != nil {
			problems = append(problems, Problem{issuersKey, fmt.Sprintf("%s entry %d, %s: %v; %s", issuersKey, i+1, typed.Quote(issuer.Name), err, instead)})
		}
	}
	l.issuers = cfg.Issuers
	return problems
}

// readIssuer returns the name even of a bad entry, if it has one.
func readIssuer(node *yaml.Node) (issuer Issuer, err error) {
	entry, err := fieldsOf(node)
	if err != nil {
		return issuer, err
	}
	name, nameErr := entry.text("name")
	id, idErr := entry.text("issuer")
	uri, uriErr := entry.text("jwks-uri")
	cache, cacheErr := entry.text("cache-duration")
	issuer.Name, issuer.ID = strings.ToLower(name), id

	switch err := cmp.Or(entry.only("name", "issuer", "jwks-uri", "jwks", "cache-duration"), nameErr, idErr, uriErr, cacheErr); {
	case err != nil:
		return issuer, err
	case len(validation.IsDNS1123Subdomain(issuer.Name)) > 0 || issuer.Name == "none":
		return issuer, errors.New("want a name of letters, digits and hyphens, other than none")
	case id == "" || strings.ContainsFunc(id, func(r rune) bool { return r < ' ' || r > '~' }):
		return issuer, errors.New("want an issuer, which is the iss claim of its tokens")
	case (uri == "") == (entry["jwks"] == nil):
		return issuer, errors.New("want either jwks-uri or jwks")
	case uri == "":
		return issuer, typed.Into(&issuer.Keys)(publicKeys(entry["jwks"]))
	}
	if issuer.CacheDuration, err = parseTimeout(cmp.Or(cache, "5m")); err != nil {
		return issuer, fmt.Errorf("cache-duration: %w", err)
	}
	return issuer, typed.Into(&issuer.Server)(keyServer(uri))
}

func keyServer(uri string) (server Server, err error) {
	invalid := errors.New("jwks-uri is not an https or http URL, with no user name")
	parsed, err := url.Parse(uri)
	if err != nil || (parsed.Scheme != "https" && parsed.Scheme != "http") || parsed.User != nil {
		return server, invalid
	}
	server.TLS = parsed.Scheme == "https"
	usualPort := "80"
	if server.TLS {
		usualPort = "443"
	}
	server.Path, err = parsePath(parsed.RequestURI())
	if err != nil || server.setAddress(net.JoinHostPort(parsed.Hostname(), cmp.Or(parsed.Port(), usualPort))) != nil {
		return server, invalid
	}
	return server, nil
}

// publicKeys encodes anew the keys of a set that can verify a token. Its errors quote nothing, since a key may be private.
func publicKeys(node *yaml.Node) (string, error) {
	var written struct{ Keys []map[string]yaml.Node }
	var text string
	err := node.Decode(&written) // JSON that is pasted without quotes is a YAML mapping.
	if node.Decode(&text) == nil {
		err = yaml.Unmarshal([]byte(text), &written)
	}
	if err != nil {
		return "", errors.New(`jwks is not a JSON Web Key Set, such as {"keys": [{"kty": "RSA", ...}]}`)
	}
	var usable jose.JSONWebKeySet
	for _, members := range written.Keys {
		if members["d"].Kind != 0 || members["k"].Kind != 0 {
			return "", errors.New("jwks has a private or a shared key, which anyone who reads this ConfigMap could sign with")
		}
		public := map[string]string{}
		for _, name := range []string{"kty", "kid", "alg", "crv", "n", "e", "x", "y"} {
			if value := members[name].Value; value != "" {
				public[name] = value
			}
		}
		var key jose.JSONWebKey
		asJSON, _ := json.Marshal(public) // Texts can be encoded.
		if members["use"].Value != "enc" && key.UnmarshalJSON(asJSON) == nil && verifiesInEnvoy(key) {
			usable.Keys = append(usable.Keys, key)
		}
	}
	encoded, err := json.Marshal(usable)
	if err != nil || len(usable.Keys) == 0 {
		return "", errors.New("jwks has no signing key: want RSA of 2,048 to 8,192 bits, ECDSA or Ed25519")
	}
	return string(encoded), nil
}

// verifiesInEnvoy matters because Envoy rejects a listener whose key set has no key that it can use.
func verifiesInEnvoy(key jose.JSONWebKey) bool {
	var algorithms []string
	switch public := key.Key.(type) {
	case *rsa.PublicKey:
		if bits := public.N.BitLen(); bits >= 2048 && bits <= 8192 && public.N.Bit(0) == 1 && (public.E == 3 || public.E == 65537) {
			algorithms = []string{"", "RS256", "RS384", "RS512", "PS256", "PS384", "PS512"}
		}
	case *ecdsa.PublicKey:
		algorithms = []string{"", map[string]string{"P-256": "ES256", "P-384": "ES384", "P-521": "ES512"}[public.Params().Name]}
	case ed25519.PublicKey:
		algorithms = []string{"", "EdDSA"}
	}
	return slices.Contains(algorithms, key.Algorithm)
}
