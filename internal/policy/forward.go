package policy

import (
	"errors"
	"slices"
	"strings"

	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/pkg/envoy"
)

var jwtForward = Annotation{
	Name: "jwt-forward", Default: "token, claims",
	Help: "What the application is sent of a verified token: token (in Authorization), claims (in X-Kourier-Claims), both, or none.",
}

// forwarding is what jwt-forward keeps from the application.
type forwarding struct{ withoutToken, withoutClaims bool }

func parseForwarding(text string) (forwarding, error) {
	items := slices.Compact(slices.Sorted(slices.Values(typed.List(strings.ToLower(text)))))
	switch strings.Join(items, " ") {
	case "claims token", "both":
		return forwarding{}, nil
	case "token":
		return forwarding{withoutClaims: true}, nil
	case "claims":
		return forwarding{withoutToken: true}, nil
	case none:
		return forwarding{withoutToken: true, withoutClaims: true}, nil
	default:
		return forwarding{}, errors.New("want token, claims, both or none")
	}
}

func readForwarding(r *reader) { r.forwarding = readDemand(r, jwtForward, parseForwarding) }

// forwardingRules are for the routes that verify a token. Elsewhere, Authorization is the application's own business.
func (p *Policy) forwardingRules() []rule {
	var withheld []string
	// The claims do not survive a second hop, which may ask for the token again.
	if p.forwarding.value.withoutToken && !slices.ContainsFunc(p.guards, func(g Guard) bool { return g.AsksOnItsOwnHop }) {
		withheld = append(withheld, "authorization")
	}
	if p.forwarding.value.withoutClaims {
		withheld = append(withheld, envoy.ClaimsHeader)
	}
	if withheld == nil {
		return nil
	}
	r := p.forwarding.explained(says(jwtForward.Name + ": the application is not sent " + strings.Join(withheld, " or ")))
	r.option = envoy.WithoutRequestHeaders(withheld...)
	return []rule{r}
}
