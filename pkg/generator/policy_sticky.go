package generator

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"regexp"
	"slices"
	"strings"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"knative.dev/networking/pkg/http/header"

	"github.com/kourier/kourier/internal/policy"
	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/pkg/envoy"
)

// stickyPolicy has no option for the host: each path's routes are made by its envoy.Sticky.
func stickyPolicy(p *policies) {
	read(p, &p.stickyCookie, parseCookieName, annotation{"sticky-cookie", "", "The name of a cookie that keeps a visitor on one revision, for as long as that has a share."})
	if p.stickyCookie == "" || p.challenge {
		return
	}
	p.copies *= 2
	p.explain(func(_ map[string]string, route *routev3.Route) policy.Effect {
		matches := func(name string) bool {
			return slices.ContainsFunc(route.GetMatch().GetHeaders(), func(h *routev3.HeaderMatcher) bool { return h.GetName() == name })
		}
		switch {
		case route.GetRoute() == nil:
			return policy.Effect{}
		case matches(tagHeader):
			return policy.Effect{Summary: "sticky-cookie: the tag decides, whatever the cookie " + p.stickyCookie + " says"}
		case matches("cookie"):
			return policy.Effect{Summary: "sticky-cookie: kept on this revision by the cookie " + p.stickyCookie}
		default:
			return policy.Effect{Summary: "sticky-cookie: placed by the split, and given the cookie " + p.stickyCookie}
		}
	})
}

var (
	tagHeader  = strings.ToLower(header.RouteTagKey)
	cookieName = regexp.MustCompile(`^[\w.-]{1,56}$`)
)

func parseCookieName(text string) (string, error) {
	if strings.HasPrefix(strings.ToLower(text), "__host-") {
		return "", errors.New("a __Host- cookie cannot have a path of its own, which each prefix needs")
	}
	if _, err := typed.Bool(text); err == nil {
		return "", errors.New("want a cookie's name, such as canary, or none")
	}
	if !cookieName.MatchString(text) {
		return "", errors.New("want a cookie's name, of up to 56 letters, digits, dots, hyphens and underscores")
	}
	return text, nil
}

// sticky returns nil unless the path keeps its visitors. One that a tag header chooses must leave their cookie
// alone, and so must one that only leads back to the gateway, whose second hop may set the same cookie.
func (p *path) sticky() *envoy.Sticky {
	name := p.policies.public.stickyCookie
	if _, tagged := p.match.Headers[tagHeader]; name == "" || tagged || p.challenge || (len(p.splits) == 1 && p.splits[0].backend.IsGateway()) {
		return nil
	}
	// Each prefix has a cookie of its own, or a visit to one would undo the visitor's place on another.
	sticky := &envoy.Sticky{
		Cookie: name + p.cookie.suffix, Path: cmp.Or(p.cookie.path, strings.TrimRight(p.match.Prefix, "/"), "/"),
		Secure: strings.HasPrefix(strings.ToLower(name), "__secure-"), Values: map[string]string{},
	}
	for _, s := range p.splits {
		if s.Cluster != unavailableCluster {
			// It depends only on the revision, so every gateway agrees, and shows a visitor no name.
			sticky.Values[s.Cluster] = digestOf(s.backend.Service.String(), 6)
		}
	}
	return sticky
}

// cookieScope replaces a path's own cookie with one that several share. It is empty for most.
type cookieScope struct{ suffix, path string }

// cookieScopeOf lets the prefixes that lead to one Service share a cookie, so that a page and its assets come from one revision.
func (p *policies) cookieScopeOf(m mount) cookieScope {
	switch {
	case m.service == p.used[pathsAnnotation].ingress.Name:
		return cookieScope{path: "/"}
	case slices.ContainsFunc(p.mounts, func(other mount) bool { return other != m && other.service == m.service }):
		return cookieScope{"-" + digestOf(m.service, 3), "/"}
	default:
		return cookieScope{}
	}
}

func digestOf(text string, bytes int) string {
	digest := sha256.Sum256([]byte(text))
	return hex.EncodeToString(digest[:bytes])
}
