package envoy

import (
	"cmp"
	"net/http"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"

	"github.com/kourier/kourier/internal/wire"
)

// Location says where a route redirects to. Each part that is empty stays as it is in the request's URL.
type Location struct {
	Scheme, Host string
	Port         uint16
	// Prefix replaces the part of the path that the route has matched, and Path all of it.
	Prefix, Path string
	// Status is 301, 302, 303, 307 or 308.
	Status uint32
}

var redirectCodes = map[uint32]routev3.RedirectAction_RedirectResponseCode{
	http.StatusMovedPermanently:  routev3.RedirectAction_MOVED_PERMANENTLY,
	http.StatusFound:             routev3.RedirectAction_FOUND,
	http.StatusSeeOther:          routev3.RedirectAction_SEE_OTHER,
	http.StatusTemporaryRedirect: routev3.RedirectAction_TEMPORARY_REDIRECT,
	http.StatusPermanentRedirect: routev3.RedirectAction_PERMANENT_REDIRECT,
}

// IsRedirectStatus reports whether a Location may have a status.
func IsRedirectStatus(status uint32) bool {
	_, known := redirectCodes[status]
	return known
}

// UsualPort is the one that a URL with a scheme leaves out.
func UsualPort(scheme string) uint16 {
	if scheme == "https" {
		return httpsPort
	}
	return httpPort
}

// Routes returns the redirects for a match with a Port. The usual port is left out of the URL where Envoy is able to.
func (l Location) Routes(name string, match Match) []*routev3.Route {
	newRoute := func(port uint16) *routev3.Route {
		action := &routev3.RedirectAction{HostRedirect: l.Host, PortRedirect: uint32(port), ResponseCode: redirectCodes[l.Status]}
		if l.Scheme != "" {
			action.SchemeRewriteSpecifier = &routev3.RedirectAction_SchemeRedirect{SchemeRedirect: l.Scheme}
		}
		if l.Path != "" {
			action.PathRewriteSpecifier = &routev3.RedirectAction_PathRedirect{PathRedirect: l.Path}
		} else if l.Prefix != "" {
			action.PathRewriteSpecifier = &routev3.RedirectAction_PrefixRewrite{PrefixRewrite: l.Prefix}
		}
		return &routev3.Route{Name: name, Match: match.build(), Action: &routev3.Route_Redirect{Redirect: action}}
	}
	switch {
	case l.Port != UsualPort(cmp.Or(l.Scheme, match.Port.Scheme())):
		return []*routev3.Route{newRoute(l.Port)}
	case l.Host != "":
		return []*routev3.Route{newRoute(0)}
	default: // Envoy cannot drop a port without being told the host, but it can replace one.
		withPort := newRoute(l.Port)
		withPort.Match.Headers = append(withPort.Match.Headers, namesAPort())
		return []*routev3.Route{withPort, newRoute(0)}
	}
}

func namesAPort() *routev3.HeaderMatcher { return wire.Header(":authority", wire.Matching(`.*:\d+`)) }
