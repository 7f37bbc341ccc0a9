package policy

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kourier/kourier/internal/annotation"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/token"
	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/envoy"
)

var (
	jwtIssuer    = Annotation{Name: annotation.Issuer, Help: "Ask for a bearer token from one of these jwt-issuers, by name. Without a valid one, 401."}
	jwtAudiences = Annotation{Name: annotation.Audiences, Help: "The audiences of which the token needs one, or else 403. * accepts any. Needed, unless the issuer's entry has audiences."}
	jwtClaims    = Annotation{Name: annotation.Claims, Help: "What else it must hold, or else 403: groups=admin or groups=ops, email_verified=true.", item: regexp.MustCompile(`=`)}
)

func (r *reader) parseIssuers(text string) (issuers []token.Issuer, err error) {
	for _, name := range typed.List(strings.ToLower(text)) {
		i := slices.IndexFunc(r.cfg.Issuers, func(known config.Issuer) bool { return known.Name == name })
		if i < 0 {
			return nil, fmt.Errorf("jwt-issuers in %s has no issuer with the name %s", config.Name, typed.Quote(name))
		}
		if !hasIssuer(issuers, name) {
			issuers = append(issuers, r.cfg.Issuers[i].Issuer)
		}
	}
	if len(issuers) == 0 {
		return nil, errors.New("want the name of one of jwt-issuers")
	}
	return issuers, nil
}

func hasIssuer(issuers []token.Issuer, name string) bool {
	return slices.ContainsFunc(issuers, func(issuer token.Issuer) bool { return issuer.Name == name })
}

// tokenRule is what all guards together ask of the one token that a request has.
type tokenRule struct {
	token.Rule
	cfg *config.Config
	// lines explain it, and clashes are why no token could qualify.
	lines   []rule
	clashes []Fault
}

func (p *Policy) tokenRule() *tokenRule {
	r := &tokenRule{cfg: p.cfg}
	if r.joinIssuers(p.guards); len(r.clashes) > 0 {
		return r
	}
	for i := range p.guards {
		r.addAudiences(p.guards[i], p.guards[i+1:])
	}
	for i, g := range p.guards {
		if len(g.claims.value) > 0 && r.counts(jwtClaims, g.claims.from, g, p.guards[i+1:]) {
			r.add(jwtClaims, g.claims.value, g.claims.from.origin())
		}
	}
	return r
}

// Issuers returns the names of those whose tokens the policy accepts, if it asks for one.
func (p *Policy) Issuers() (names []string) {
	for _, issuer := range p.tokenRule().Issuers {
		names = append(names, issuer.Name)
	}
	return names
}

// joinIssuers finds those that every guard accepts.
func (r *tokenRule) joinIssuers(guards []Guard) {
	for _, g := range slices.Backward(guards) {
		if !g.AsksForToken() {
			continue
		}
		others := r.Issuers
		r.Issuers = slices.DeleteFunc(slices.Clone(g.issuers.value), func(i token.Issuer) bool { return others != nil && !hasIssuer(others, i.Name) })
		if len(r.Issuers) == 0 {
			r.clash(g.issuers.from, jwtIssuer, errors.New("names none of the issuers that the target accepts"))
			return
		}
		line := fmt.Sprintf("%s: a valid token from %s, or 401", jwtIssuer.Name, strings.Join(g.issuers.from.items(), " or "))
		r.lines = slices.Insert(r.lines, 0, g.issuers.explained(says(line)))
	}
}

// addAudiences takes a guard's own audiences, or else those in its issuers' entries. With neither,
// it may rely on a guard behind it, as a mapping does that only narrows its target's choice of issuers.
func (r *tokenRule) addAudiences(g Guard, behind []Guard) {
	lacking := slices.IndexFunc(r.Issuers, func(issuer token.Issuer) bool { return len(issuer.Audiences) == 0 })
	// The claims do not tell which of two entries with one ID a token is of, so those must agree.
	disagreeing := slices.IndexFunc(r.Issuers, func(issuer token.Issuer) bool {
		return slices.ContainsFunc(r.Issuers, func(other token.Issuer) bool {
			return other.ID == issuer.ID && !sets.New(other.Audiences...).Equal(sets.New(issuer.Audiences...))
		})
	})
	switch {
	case len(g.audiences.value) > 0:
		if r.counts(jwtAudiences, g.audiences.from, g, behind) {
			r.add(jwtAudiences, g.audiences.value.Conditions(), g.audiences.from.origin())
		}
	case !g.AsksForToken() || g.audiences.faulty:
	case lacking < 0 && disagreeing < 0:
		r.add(jwtAudiences, token.OwnAudiences(r.Issuers), "jwt-issuers")
	case slices.ContainsFunc(behind, func(other Guard) bool { return other.AsksForToken() && len(other.audiences.value) > 0 }):
	case lacking < 0:
		r.clash(g.issuers.from, jwtIssuer, fmt.Errorf("needs %s%s, because %s and another of its entries have one issuer, and different audiences",
			annotation.Prefix, jwtAudiences.Name, r.Issuers[disagreeing].Name))
	default:
		r.clash(g.issuers.from, jwtIssuer, fmt.Errorf(`needs %s%s, or a token that %s has made for any other application would do. `+
			`Name this application's audience, or "*" for any`, annotation.Prefix, jwtAudiences.Name, r.Issuers[lacking].Name))
	}
}

// counts reports whether a condition has a token to look at: its own guard must name an issuer, or one behind it.
func (r *tokenRule) counts(a Annotation, condition value, g Guard, behind []Guard) bool {
	namesIssuer := func(g Guard) bool { return g.AsksForToken() || g.issuers.faulty }
	if namesIssuer(g) || slices.ContainsFunc(behind, namesIssuer) {
		return true
	}
	if g.insistsOn(condition, a) {
		r.clash(condition, a, errors.New("needs "+annotation.Prefix+jwtIssuer.Name))
	}
	return false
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

func (r *tokenRule) add(a Annotation, conditions []token.Condition, origin string) {
	line := a.Name + ": any"
	if len(conditions) > 0 {
		line = fmt.Sprintf("%s: %s, or 403", a.Name, token.Describe(conditions))
	}
	r.Conditions = append(r.Conditions, conditions...)
	r.lines = append(r.lines, rule{explain: says(line), from: []string{origin}})
}

func (r *tokenRule) clash(v value, a Annotation, cause error) {
	r.clashes = append(r.clashes, v.fault(problem.InvalidAnnotation, a, cause))
}

func (r *tokenRule) rules() []rule {
	return slices.Insert(r.lines, 0, rule{option: r.option(), explain: r.explain})
}

func (r *tokenRule) option() envoy.VirtualHostOption {
	var names []string
	for _, issuer := range r.Issuers {
		names = append(names, issuer.Name)
		// Among several, Envoy stops at the first that verifies the token, which may be the same issuer by another name.
		if len(r.Issuers) > 1 {
			names = append(names, r.cfg.AliasesOf(issuer.Name)...)
		}
	}
	var conditions [][]envoy.Claim
	for _, condition := range r.Conditions {
		conditions = append(conditions, condition.Claims())
	}
	return envoy.WithToken(names, conditions)
}

func (r *tokenRule) explain(req *Request) Effect {
	judged := r.Rule
	for _, issuer := range r.cfg.Issuers {
		judged.Known = append(judged.Known, issuer.Issuer)
	}
	if status, why := judged.Judge(req.Headers["authorization"], req.Time, req.Keyless); status != 0 {
		return Effect{Status: status, Outcome: why}
	}
	return Effect{Summary: "jwt: the token qualifies if its signature is good, which only a gateway checks"}
}
