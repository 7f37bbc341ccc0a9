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
	readItems(p, &cors.Origins, parseOrigins, annotation{"cors-allow-origins", "", "Turns CORS on for these origins, comma-separated, such as https://app.example.com or https://*.example.com, or * for all."})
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

// Envoy matches a wildcard with an expression. It rejects a long one, and each takes some KiB for each host.
const maxWildcardOriginBytes, maxWildcardOrigins = 80, 20

func parseOrigins(text string) (origins []string, faults []error) {
	wildcards := 0
	for _, written := range typed.List(strings.ToLower(text)) {
		origin, err := parseOrigin(written)
		wildcard := strings.Contains(origin, "*.")
		if wildcard {
			wildcards++
		}
		switch {
		case err != nil:
			faults = append(faults, err)
		case wildcard && wildcards > maxWildcardOrigins:
			faults = append(faults, fmt.Errorf("%s is past the limit of %d origins with a wildcard", typed.Quote(written), maxWildcardOrigins))
		default:
			origins = append(origins, origin)
		}
	}
	switch {
	case slices.Contains(origins, "*"):
		return []string{"*"}, faults
	case len(origins)+len(faults) == 0:
		return nil, []error{errors.New("want an origin such as https://app.example.com")}
	default:
		return origins, faults
	}
}

// parseOrigin returns an origin as a browser sends it.
func parseOrigin(written string) (string, error) {
	if written == "*" {
		return written, nil
	}
	origin := strings.TrimSuffix(written, "/")
	parsed, err := url.Parse(origin)
	if err != nil || parsed.Host == "" || origin != parsed.Scheme+"://"+parsed.Host {
		return "", fmt.Errorf("%s is not an origin such as https://app.example.com", typed.Quote(written))
	}
	if usual := parsed.Scheme + ":" + parsed.Port(); usual == "https:443" || usual == "http:80" {
		origin = strings.TrimSuffix(origin, ":"+parsed.Port())
	}
	switch {
	case !strings.Contains(origin, "*"):
		return origin, nil
	case !isDNSName(strings.TrimPrefix(parsed.Hostname(), "*.")):
		return "", fmt.Errorf("%s is not an origin such as https://*.example.com, in which * is the whole first label", typed.Quote(written))
	case len(origin) > maxWildcardOriginBytes:
		return "", fmt.Errorf("%s is over the %d bytes that an origin with a wildcard may have", typed.Quote(written), maxWildcardOriginBytes)
	default:
		return origin, nil
	}
}
