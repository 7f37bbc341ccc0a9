package policy

import (
	"errors"
	"regexp"
	"strings"

	"github.com/kourier/kourier/internal/typed"
)

var stickyCookie = Annotation{Name: "sticky-cookie", Help: "The name of a cookie that keeps a visitor on one revision, for as long as that has a share."}

// sticky has the cookie's name. It has no option for the host: each route is built with its own cookie; see route.Cookie.
type sticky string

func readSticky(r *reader) {
	if read(r, stickyCookie, &r.StickyCookie, parseCookieName); r.StickyCookie != "" {
		r.apply(nil, sticky(r.StickyCookie).explain)
	}
}

func (s sticky) explain(req *Request) Effect {
	switch {
	case !req.Forwarded || req.Exempt:
		return Effect{}
	case req.Tagged:
		return Effect{Summary: "sticky-cookie: the tag decides, whatever the cookie " + string(s) + " says"}
	case req.Stuck:
		return Effect{Summary: "sticky-cookie: kept on this revision by the cookie " + string(s)}
	default:
		return Effect{Summary: "sticky-cookie: placed by the split, and given the cookie " + string(s)}
	}
}

var cookieName = regexp.MustCompile(`^[\w.-]{1,56}$`)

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
