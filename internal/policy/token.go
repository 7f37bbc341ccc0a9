package policy

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/kourier/kourier/internal/annotation"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/token"
	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/envoy"
)

var (
	jwtIssuer    = Annotation{Name: annotation.Issuer, Help: "Ask for a bearer token from one of these jwt-issuers, by name. Without a valid one, 401."}
	jwtAudiences = Annotation{Name: annotation.Audiences, Help: "The audiences of which the token needs one, or else 403."}
	jwtClaims    = Annotation{Name: annotation.Claims, Help: "What else it must hold, or else 403: groups=admin or groups=ops, email_verified=true.", item: regexp.MustCompile(`=`)}
)

func (r *reader) parseIssuers(text string) (issuers []config.Issuer, err error) {
	for _, name := range typed.List(strings.ToLower(text)) {
		i := slices.IndexFunc(r.cfg.Issuers, func(known config.Issuer) bool { return known.Name == name })
		if i < 0 {
			return nil, fmt.Errorf("jwt-issuers in %s has no issuer with the name %s", config.Name, typed.Quote(name))
		}
		if !slices.Contains(issuers, r.cfg.Issuers[i]) {
			issuers = append(issuers, r.cfg.Issuers[i])
		}
	}
	if len(issuers) == 0 {
		return nil, errors.New("want the name of one of jwt-issuers")
	}
	return issuers, nil
}

// tokenRules joins what all guards ask of the one token that a request has. The clashes are why no token could qualify.
func (p *Policy) tokenRules() (rules []rule, clashes []Fault) {
	joined := tokenRule{Known: p.cfg.Issuers}
	for _, g := range slices.Backward(p.guards) {
		if !g.AsksForToken() {
			continue
		}
		others := joined.Issuers
		joined.Issuers = slices.DeleteFunc(slices.Clone(g.issuers.value), func(i config.Issuer) bool { return others != nil && !slices.Contains(others, i) })
		if len(joined.Issuers) == 0 {
			return nil, []Fault{g.issuers.from.fault(problem.InvalidAnnotation, jwtIssuer, errors.New("names none of the issuers that the target accepts"))}
		}
		line := fmt.Sprintf("%s: a valid token from %s, or 401", jwtIssuer.Name, strings.Join(g.issuers.from.items(), " or "))
		rules = slices.Insert(rules, 0, g.issuers.explained(says(line)))
	}
	for _, a := range []Annotation{jwtAudiences, jwtClaims} {
		for i, g := range p.guards {
			asked := g.claims
			if a == jwtAudiences {
				asked = g.audiences
			}
			// A condition needs a token to look at: its own guard must name an issuer, or one behind it.
			hasIssuer := slices.ContainsFunc(p.guards[i:], func(g Guard) bool { return g.AsksForToken() || g.issuers.faulty })
			switch {
			case len(asked.value) == 0:
			case hasIssuer:
				joined.Conditions = append(joined.Conditions, asked.value...)
				rules = append(rules, asked.explained(says(fmt.Sprintf("%s: %s, or 403", a.Name, token.Describe(asked.value)))))
			case g.insistsOn(asked.from, a):
				clashes = append(clashes, asked.from.fault(problem.InvalidAnnotation, a, errors.New("needs "+annotation.Prefix+jwtIssuer.Name)))
			}
		}
	}
	if len(joined.Issuers) == 0 {
		return nil, clashes
	}
	return slices.Insert(rules, 0, rule{option: joined.option(), explain: joined.explain}), clashes
}

// insistsOn reports whether a condition that has no issuer closes the host, rather than lapses.
func (g Guard) insistsOn(condition value, a Annotation) bool {
	switch {
	case condition.entry == 0:
		return true
	case g.issuers.found: // The Ingress has undone a default issuer, and is rid of its conditions too, unless they are enforced.
		return condition.enforced
	default: // A default audience is for whoever asks for tokens, while default claims say that somebody must.
		return a == jwtClaims
	}
}

type tokenRule token.Rule

func (r tokenRule) option() envoy.VirtualHostOption {
	var names []string
	for _, issuer := range r.Issuers {
		names = append(names, issuer.Name)
		// Among several, Envoy stops at the first that verifies the token, which may be the same issuer by another name.
		for _, other := range r.Known {
			if len(r.Issuers) > 1 && other != issuer && other.ID == issuer.ID && other.Keys == issuer.Keys && other.Server == issuer.Server {
				names = append(names, other.Name)
			}
		}
	}
	var conditions [][]envoy.Claim
	for _, condition := range r.Conditions {
		conditions = append(conditions, condition.Claims())
	}
	return envoy.WithToken(names, conditions)
}

func (r tokenRule) explain(req *Request) Effect {
	if status, why := token.Rule(r).Judge(req.Headers["authorization"], req.Time); status != 0 {
		return Effect{Status: status, Outcome: why}
	}
	return Effect{Summary: "jwt: the token qualifies if its signature is good, which only a gateway checks"}
}
