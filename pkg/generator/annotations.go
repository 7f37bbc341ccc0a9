package generator

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/kourier/kourier/internal/protocol"
	"github.com/kourier/kourier/internal/typed"
)

const annotationPrefix = protocol.AnnotationPrefix

// annotation declares one policy of an Ingress. The reference page is generated from these.
type annotation struct {
	name    string
	initial string
	help    string
	// set parses a value that is not empty.
	set func(p *policies, value string) error
}

var annotations = []annotation{{
	name: "retry-on-upstream-transient-failures",
	help: "true or false: overrides the ConfigMap's key for this Ingress.",
	set:  func(p *policies, v string) error { return typed.Into(&p.retry.Enabled)(typed.Bool(v)) },
}, {
	name: "retry-non-idempotent-requests",
	help: "true or false: overrides the ConfigMap's key for this Ingress.",
	set:  func(p *policies, v string) error { return typed.Into(&p.retry.NonIdempotent)(typed.Bool(v)) },
}, {
	name: "disable-http2", initial: "false",
	help: "Speak HTTP/1.1 to the backends, whatever their ports say.",
	set:  func(p *policies, v string) error { return typed.Into(&p.disableHTTP2)(typed.Bool(v)) },
}, {
	name: "cors-allow-origins",
	help: "Turns CORS on for these origins, comma-separated, or * for all.",
	set:  func(p *policies, v string) error { return typed.Into(&p.cors.Origins)(parseOrigins(v)) },
}, {
	name: "cors-allow-methods", initial: "GET, HEAD, POST, PUT, PATCH, DELETE",
	help: "The methods that those origins may use.",
	set: func(p *policies, v string) error {
		return typed.Into(&p.cors.Methods)(typed.Tokens(strings.ToUpper(v)))
	},
}, {
	name: "cors-allow-headers", initial: "*",
	help: "The request headers that they may send; * allows those that the preflight asks for.",
	set:  func(p *policies, v string) error { return typed.Into(&p.cors.Headers)(typed.Tokens(v)) },
}, {
	name: "cors-expose-headers",
	help: "The response headers that they may read. With grpc-web, gRPC's status headers are added.",
	set:  func(p *policies, v string) error { return typed.Into(&p.cors.ExposeHeaders)(typed.Tokens(v)) },
}, {
	// After cors-allow-origins, which it checks.
	name: "cors-allow-credentials", initial: "false",
	help: "Let them send cookies. Refused together with the origin *.",
	set:  (*policies).setCredentials,
}, {
	name: "cors-max-age", initial: "600",
	help: "How long a browser may remember a preflight, in seconds or as a duration.",
	set:  func(p *policies, v string) error { return typed.Into(&p.cors.MaxAge)(typed.Duration(v, "s")) },
}, {
	name: "grpc-web", initial: "false",
	help: "Translate gRPC-Web to gRPC. The backend's port must speak HTTP/2.",
	set:  func(p *policies, v string) error { return typed.Into(&p.grpcWeb)(typed.Bool(v)) },
}, {
	name: "rate-limit",
	help: "Requests that each gateway takes for each public host, such as 100/s, 20/m or 1000/h. The rest get 429.",
	set:  func(p *policies, v string) error { return typed.Into(&p.rate)(parseRate(v)) },
}, {
	name: "extauthz", initial: "enabled",
	help: "disabled skips the external authorizer, where extauthz-allow-opt-out is set.",
	set:  func(p *policies, v string) error { return typed.Into(&p.authorize)(typed.Bool(v)) },
}}

func (p *policies) setCredentials(text string) error {
	allow, err := typed.Bool(text)
	if allow && len(p.cors.Origins) > 0 && p.cors.Origins[0] == "*" {
		return errors.New("credentials cannot be allowed for the origin *")
	}
	return typed.Into(&p.cors.Credentials)(allow, err)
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

type rate struct {
	requests uint32
	period   time.Duration
}

func parseRate(text string) (rate, error) {
	count, unit, _ := strings.Cut(strings.ToLower(text), "/")
	requests, err := typed.Count(count, 1, 1_000_000_000)
	period := map[string]time.Duration{
		"s": time.Second, "sec": time.Second, "second": time.Second,
		"m": time.Minute, "min": time.Minute, "minute": time.Minute,
		"h": time.Hour, "hour": time.Hour,
	}[strings.TrimSpace(unit)]
	if err != nil || period == 0 {
		return rate{}, errors.New("want a rate such as 100/s, 20/m or 1000/h")
	}
	return rate{requests, period}, nil
}
