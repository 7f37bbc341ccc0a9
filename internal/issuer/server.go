package issuer

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"k8s.io/client-go/rest"

	"github.com/kourier/kourier/internal/keyset"
)

const (
	requestTimeout = 5 * time.Second
	maxBodyBytes   = 1 << 20
)

// Server is where documents are got from.
type Server struct {
	Client *http.Client
	// URL comes before each address. It is empty for the web at large.
	URL string
}

// APIServer returns the Server of the cluster's own issuer. Every ServiceAccount may read its two documents.
func APIServer(restConfig *rest.Config) (*Server, error) {
	address, _, err := rest.DefaultServerUrlFor(restConfig)
	if err != nil {
		return nil, err
	}
	client, err := rest.HTTPClientFor(restConfig)
	return &Server{client, strings.TrimSuffix(address.String(), "/")}, err
}

// get reads a JSON document, whatever its Content-Type. Its errors quote none of it, since a key may be private.
func get[T discovery | keyset.Set](ctx context.Context, server Server, address string) (document T, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, server.URL+address, http.NoBody)
	if err != nil {
		return document, failing(BadAnswer, "%w", err)
	}
	req.Header.Set("User-Agent", "kourier")
	req.Header.Set("Accept", "application/json, application/jwk-set+json, */*")
	resp, err := server.Client.Do(req)
	if err != nil {
		return document, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return document, failing(BadStatus, "%s answers %d", address, resp.StatusCode)
	}
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxBodyBytes+1))
	switch {
	case err != nil:
		return document, failing(Unreachable, "%s: %w", address, err)
	case len(body) > maxBodyBytes:
		return document, failing(BadAnswer, "%s is larger than %d MiB", address, maxBodyBytes>>20)
	}
	// A member of another type than is usual, such as a kid that is a number, is left out. The rest is read.
	var odd *json.UnmarshalTypeError
	if err := json.Unmarshal(body, &document); err != nil && !errors.As(err, &odd) {
		return document, failing(BadAnswer, "%s is not JSON", address)
	}
	return document, nil
}
