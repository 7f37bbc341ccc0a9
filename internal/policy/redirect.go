package policy

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"strings"

	"github.com/kourier/kourier/internal/annotation"
	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/internal/urlpath"
	"github.com/kourier/kourier/pkg/envoy"
)

var redirectTo = Annotation{Name: "redirect-to", Help: "A URL such as https://example.com. Public hosts other than that one answer 308, with the request's path and query below it."}

// maxRedirectBytes is small because every route repeats the URL.
const maxRedirectBytes = 512

type redirect struct{ base *url.URL }

func readRedirect(r *reader) {
	var base *url.URL
	if read(r, redirectTo, &base, parseRedirect); base != nil {
		r.applyToPublicHosts(envoy.WithRedirectTo(base, urlpath.ChallengePrefix), redirect{base}.explain)
	}
}

func (r redirect) explain(req *Request) Effect {
	if !req.Movable || req.Host == r.base.Hostname() {
		return Effect{Summary: fmt.Sprintf("redirect-to: %s, but not for that host itself, ACME challenges or the cluster-local ports", r.base)}
	}
	req.Forwarded, req.Redirected = false, true
	return Effect{Summary: "redirect-to: " + r.base.String() + req.Path, Moved: true}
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
	case !typed.IsDNSName(name) && (addressErr != nil || address.Zone() != ""):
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

var httpsRedirect = Annotation{
	Name: annotation.HTTPSRedirect, Help: "On a Kubernetes Ingress, true or false: whether plain HTTP is redirected to HTTPS. Without it, the hosts in spec.tls are.",
}

// ToHTTPS says on which hosts a Kubernetes Ingress redirects plaintext requests.
type ToHTTPS int

// The choices.
const (
	WhereSecured ToHTTPS = iota
	Everywhere
	Nowhere
)

// readHTTPSRedirect applies no option, since it depends on the host's other Ingresses.
func readHTTPSRedirect(r *reader) {
	read(r, httpsRedirect, &r.ToHTTPS, func(text string) (ToHTTPS, error) {
		on, err := typed.Bool(text)
		if on {
			return Everywhere, err
		}
		return Nowhere, err
	})
}
