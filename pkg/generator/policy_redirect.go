package generator

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"strings"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"

	"github.com/kourier/kourier/internal/policy"
	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/pkg/envoy"
)

const redirectAnnotation = "redirect-to"

// maxRedirectBytes is small because every route repeats the URL.
const maxRedirectBytes = 512

func redirectPolicy(p *policies) {
	var base *url.URL
	read(p, &base, parseRedirect, annotation{redirectAnnotation, "", "A URL such as https://example.com. Public hosts other than that one answer 308, with the request's path and query below it."})
	if base == nil || !p.public {
		return
	}
	p.copies *= 2
	p.apply(envoy.WithRedirectTo(base, challengePrefix), func(headers map[string]string, route *routev3.Route) policy.Effect {
		if route.GetRedirect().GetResponseCode() != routev3.RedirectAction_PERMANENT_REDIRECT {
			return policy.Effect{Summary: fmt.Sprintf("redirect-to: %s, but not for that host itself, ACME challenges or the cluster-local ports", base)}
		}
		return policy.Effect{Summary: "redirect-to: " + base.String() + headers[":path"]}
	})
}

// parseRedirect returns a URL with no final slash.
func parseRedirect(text string) (*url.URL, error) {
	base, err := url.Parse(strings.TrimRight(text, "/"))
	if err != nil || (base.Scheme != "http" && base.Scheme != "https") || base.Host == "" {
		return nil, errors.New("want a URL such as https://example.com")
	}
	name, port := strings.TrimSuffix(strings.ToLower(base.Hostname()), "."), base.Port()
	address, addressErr := netip.ParseAddr(name)
	_, portErr := typed.Count(port, 1, 65535)
	switch {
	case base.User != nil || strings.ContainsAny(text, "?#"):
		return nil, errors.New("the URL may have no user, query or fragment")
	case strings.Contains(text, "$"):
		return nil, errors.New("the URL may have no variable: the request's path and query are always added")
	case !isDNSName(name) && (addressErr != nil || address.Zone() != ""):
		return nil, fmt.Errorf("%s is not a DNS name in ASCII, or an IP address", typed.Quote(name))
	case port != "" && portErr != nil:
		return nil, fmt.Errorf("%s is not a port", typed.Quote(port))
	case len(base.String()) > maxRedirectBytes:
		return nil, fmt.Errorf("the URL is longer than %d bytes", maxRedirectBytes)
	}
	base.Host = name
	if address.Is6() {
		base.Host = "[" + name + "]"
	}
	if port != "" {
		base.Host += ":" + port
	}
	return base, nil
}
