// Package keyset takes from a JSON Web Key Set the keys that a gateway can verify tokens with.
package keyset

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"encoding/base64"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/go-jose/go-jose/v4"

	"github.com/kourier/kourier/internal/typed"
)

// Set is a key set as an issuer publishes it, in JSON, or as an operator pastes it, in YAML.
type Set struct {
	Keys []Key `json:"keys"`
}

// Key has only the members that matter here. The library would refuse a good key for a certificate or a thumbprint that it dislikes.
type Key struct {
	Kty string `json:"kty"`
	Kid string `json:"kid,omitempty"`
	Alg string `json:"alg,omitempty"`
	Use string `json:"use,omitempty"`
	Crv string `json:"crv,omitempty"`
	N   string `json:"n,omitempty"`
	E   string `json:"e,omitempty"`
	X   string `json:"x,omitempty"`
	Y   string `json:"y,omitempty"`
	D   string `json:"d,omitempty"`
	K   string `json:"k,omitempty"`
}

// IsSecret reports whether whoever can read the key could sign with it.
func (k Key) IsSecret() bool { return k.D != "" || k.K != "" }

// ForGateways returns a set, in JSON, of the keys that can verify a token. The same keys in any order give the same text.
// passedOver has the quoted kid of each other key that is not for encryption.
func (s Set) ForGateways() (keys string, passedOver []string, err error) {
	var usable []string
	for _, key := range s.Keys {
		if encoded, ok := key.forGateways(); ok {
			usable = append(usable, encoded)
		} else if key.Use != "enc" && key.Kty != "" {
			passedOver = append(passedOver, typed.Quote(key.Kid))
		}
	}
	if len(usable) == 0 {
		return "", nil, errors.New("has no signing key: want RSA of 2,048 to 8,192 bits, ECDSA or Ed25519")
	}
	slices.Sort(usable)
	slices.Sort(passedOver)
	return `{"keys":[` + strings.Join(slices.Compact(usable), ",") + "]}", passedOver, nil
}

// toBase64URL mends the numbers of the issuers that publish them in ordinary base64.
var toBase64URL = strings.NewReplacer("+", "-", "/", "_", "=", "")

func (k Key) forGateways() (encoded string, ok bool) {
	if k.IsSecret() || k.Use == "enc" {
		return "", false
	}
	k.Use = ""
	for _, number := range []*string{&k.N, &k.E, &k.X, &k.Y} {
		*number = toBase64URL.Replace(*number)
	}
	// Some libraries publish a curve's coordinates as numbers, without their leading zeros or with one for the sign.
	if size := map[string]int{"P-256": 32, "P-384": 48, "P-521": 66}[k.Crv]; size > 0 {
		k.X, k.Y = inBytes(k.X, size), inBytes(k.Y, size)
	}
	var key jose.JSONWebKey
	asJSON, _ := json.Marshal(k) // Texts can be encoded.
	if key.UnmarshalJSON(asJSON) != nil || !verifiesInEnvoy(key) {
		return "", false
	}
	asJSON, err := key.MarshalJSON()
	return string(asJSON), err == nil
}

func inBytes(number string, size int) string {
	decoded, err := base64.RawURLEncoding.DecodeString(number)
	if decoded = bytes.TrimLeft(decoded, "\x00"); err != nil || len(decoded) > size {
		return number
	}
	return base64.RawURLEncoding.EncodeToString(append(make([]byte, size-len(decoded)), decoded...))
}

// verifiesInEnvoy matters because Envoy rejects all issuers together if one has no key that it can use.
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
