package policy

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/pkg/envoy"
)

var (
	corsOrigins = Annotation{
		Name: "cors-allow-origins", Help: "Turns CORS on for these origins, comma-separated, such as https://app.example.com or https://*.example.com, or * for all.",
		item: regexp.MustCompile(`://`),
	}
	corsMethods       = Annotation{Name: "cors-allow-methods", Default: "GET, HEAD, POST, PUT, PATCH, DELETE", Help: "The methods that those origins may use."}
	corsHeaders       = Annotation{Name: "cors-allow-headers", Default: "*", Help: "The request headers that they may send; * allows those that the preflight asks for."}
	corsExposeHeaders = Annotation{Name: "cors-expose-headers", Help: "The response headers that they may read. With grpc-web, gRPC's status headers are added."}
	corsCredentials   = Annotation{Name: "cors-allow-credentials", Default: "false", Help: "Let them send cookies. Refused together with the origin *."}
	corsMaxAge        = Annotation{Name: "cors-max-age", Default: "600", Help: "How long a browser may remember a preflight, in seconds or as a duration."}
)

type cors envoy.CORS

func readCORS(r *reader) {
	var c cors
	readItems(r, corsOrigins, &c.Origins, ParseOrigins)
	read(r, corsMethods, &c.Methods, func(text string) ([]string, error) { return typed.Tokens(strings.ToUpper(text)) })
	read(r, corsHeaders, &c.Headers, typed.Tokens)
	read(r, corsExposeHeaders, &c.ExposeHeaders, typed.Tokens)
	read(r, corsCredentials, &c.Credentials, func(text string) (bool, error) {
		allow, err := typed.Bool(text)
		if allow && slices.Contains(c.Origins, "*") {
			return false, errors.New("credentials cannot be allowed for the origin *")
		}
		return allow, err
	})
	read(r, corsMaxAge, &c.MaxAge, func(text string) (time.Duration, error) { return typed.Duration(text, "s") })
	if r.fields.CORS != nil && !r.overrules("the CORS filter", corsOrigins, corsMethods, corsHeaders, corsExposeHeaders, corsCredentials, corsMaxAge) {
		c, r.borrowed = cors(*r.fields.CORS), nil
		c.ExposeHeaders = slices.Clip(c.ExposeHeaders)
	}
	if r.GRPCWeb {
		c.ExposeHeaders = append(c.ExposeHeaders, "grpc-status", "grpc-message")
	}
	if r.HasCORS = len(c.Origins) > 0; r.HasCORS {
		r.apply(envoy.WithCORS(envoy.CORS(c)), c.explain)
	}
}

func (c cors) explain(req *Request) Effect {
	effect := Effect{Summary: "cors: allows " + strings.Join(c.Origins, ", ")}
	preflight := req.Method == http.MethodOptions && req.Headers["origin"] != "" && req.Headers["access-control-request-method"] != ""
	if preflight {
		effect.Status, effect.Outcome = http.StatusOK, "the gateway answers this CORS preflight itself"
	}
	return effect
}

// Envoy matches a wildcard with an expression. It rejects a long one, and each takes some KiB for each host.
const maxWildcardOriginBytes, maxWildcardOrigins = 80, 20

// ParseOrigins returns the good ones of a list as a browser sends them, and what is wrong with the others.
func ParseOrigins(text string) (origins []string, faults []error) {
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
	case !typed.IsDNSName(strings.TrimPrefix(parsed.Hostname(), "*.")):
		return "", fmt.Errorf("%s is not an origin such as https://*.example.com, in which * is the whole first label", typed.Quote(written))
	case len(origin) > maxWildcardOriginBytes:
		return "", fmt.Errorf("%s is over the %d bytes that an origin with a wildcard may have", typed.Quote(written), maxWildcardOriginBytes)
	default:
		return origin, nil
	}
}
