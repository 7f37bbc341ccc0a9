package main

import (
	"crypto/ed25519"
	"encoding/json"
	"io"
	"net/http"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

// serveIssuer publishes a new key, and signs a token for anyone, with the audience and the groups that the query names.
func serveIssuer(mux *http.ServeMux) error {
	public, private, _ := ed25519.GenerateKey(nil) // The system's source of randomness does not fail.
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.EdDSA, Key: private}, nil)
	mux.HandleFunc("/issuer/keys", func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{{Key: public}}})
	})
	mux.HandleFunc("/issuer/token", func(w http.ResponseWriter, r *http.Request) {
		token, _ := jwt.Signed(signer).Claims(struct {
			jwt.Claims
			Groups []string `json:"groups"`
		}{
			jwt.Claims{Issuer: "https://issuer.example.com", Audience: r.URL.Query()["aud"], Expiry: jwt.NewNumericDate(time.Now().Add(time.Hour))},
			r.URL.Query()["groups"],
		}).Serialize()
		_, _ = io.WriteString(w, token)
	})
	return err
}
