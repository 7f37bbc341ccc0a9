package generator

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"

	"github.com/kourier/kourier/internal/policy"
	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/pkg/envoy"
)

func corsPolicy(p *policies) {
	var cors envoy.CORS
	parseMethods := func(text string) ([]string, error) { return typed.Tokens(strings.ToUpper(text)) }
	parseAge := func(text string) (time.Duration, error) { return typed.Duration(text, "s") }
	parseCredentials := func(text string) (bool, error) {
		allow, err := typed.Bool(text)
		if allow && slices.Contains(cors.Origins, "*") {
			return false, errors.New("credentials cannot be allowed for the origin *")
		}
		return allow, err
	}
	read(p, &cors.Origins, parseOrigins, annotation{"cors-allow-origins", "", "Turns CORS on for these origins, comma-separated, or * for all."})
	read(p, &cors.Methods, parseMethods, annotation{"cors-allow-methods", "GET, HEAD, POST, PUT, PATCH, DELETE", "The methods that those origins may use."})
	read(p, &cors.Headers, typed.Tokens, annotation{"cors-allow-headers", "*", "The request headers that they may send; * allows those that the preflight asks for."})
	read(p, &cors.ExposeHeaders, typed.Tokens, annotation{"cors-expose-headers", "", "The response headers that they may read. With grpc-web, gRPC's status headers are added."})
	read(p, &cors.Credentials, parseCredentials, annotation{"cors-allow-credentials", "false", "Let them send cookies. Refused together with the origin *."})
	read(p, &cors.MaxAge, parseAge, annotation{"cors-max-age", "600", "How long a browser may remember a preflight, in seconds or as a duration."})
	if len(cors.Origins) == 0 {
		return
	}
	if p.grpcWeb {
		cors.ExposeHeaders = append(cors.ExposeHeaders, "grpc-status", "grpc-message")
	}
	p.apply(envoy.WithCORS(cors), func(headers map[string]string, route *routev3.Route) policy.Effect {
		effect := policy.Effect{Summary: "cors: allows " + strings.Join(cors.Origins, ", ")}
		preflight := headers[":method"] == http.MethodOptions && headers["origin"] != "" && headers["access-control-request-method"] != ""
		// Envoy's filter does nothing on a route that redirects, or that the gateway answers itself.
		if preflight && route.GetRoute() != nil {
			effect.Status, effect.Outcome = http.StatusOK, "the gateway answers this CORS preflight itself"
		}
		return effect
	})
}

func parseOrigins(text string) ([]string, error) {
	origins := typed.List(strings.ToLower(text))
	if len(origins) == 0 {
		return nil, errors.New("want an origin such as https://app.example.com")
	}
	for i, origin := range origins {
		if origin == "*" {
			return []string{"*"}, nil
		}
		origins[i] = strings.TrimSuffix(origin, "/")
		parsed, err := url.Parse(origins[i])
		if err != nil || parsed.Host == "" || strings.Contains(origin, "*") || origins[i] != parsed.Scheme+"://"+parsed.Host {
			return nil, fmt.Errorf("%s is not an origin such as https://app.example.com", typed.Quote(origin))
		}
		// Browsers leave out the usual port.
		if usual := parsed.Scheme + ":" + parsed.Port(); usual == "https:443" || usual == "http:80" {
			origins[i] = strings.TrimSuffix(origins[i], ":"+parsed.Port())
		}
	}
	return origins, nil
}
