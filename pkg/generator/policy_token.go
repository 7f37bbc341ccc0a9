package generator

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kourier/kourier/internal/policy"
	"github.com/kourier/kourier/internal/token"
	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/envoy"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
)

// claimBytes is about what one claim takes in a table, beside its text.
const claimBytes = 256

func tokenPolicy(p *policies) {
	named := readEach(p, p.parseIssuers, annotation{policy.Issuer, "", "Ask for a bearer token from one of these jwt-issuers, by name. Without a valid one, 401."})
	audiences := readEach(p, token.ParseAudiences, annotation{policy.Audiences, "", "The audiences of which the token needs one, or else 403."})
	claims := readEach(p, token.ParseConditions, annotation{policy.Claims, "", "What else it must hold, or else 403: groups=admin or groups=ops, email_verified=true."})

	rule := token.Rule{Issuers: p.commonIssuers(named), Known: p.cfg.Issuers}
	var lines []string
	for _, each := range named {
		if len(each.value) > 0 {
			lines = append(lines, fmt.Sprintf("%s: a valid token from %s, or 401%s", policy.Issuer, strings.Join(typed.List(each.from.text), " or "), from(each.from)))
		}
	}
	require := func(name string, asked []layered[[]token.Condition]) {
		for _, each := range asked {
			if len(each.value) > 0 && p.checkHasIssuer(name, each.from, named[each.depth:]) {
				rule.Conditions = append(rule.Conditions, each.value...)
				lines = append(lines, fmt.Sprintf("%s: %s, or 403%s", name, token.Describe(each.value), from(each.from)))
			}
		}
	}
	require(policy.Audiences, audiences)
	require(policy.Claims, claims)
	if len(rule.Issuers) == 0 || len(p.refusals) > 0 || !p.guarded {
		return
	}

	p.verifiesTokens = true
	p.apply(p.tokenOption(rule), func(headers map[string]string, _ *routev3.Route) policy.Effect { return rule.Explain(headers) })
	for _, line := range lines {
		p.explainers = append(p.explainers, summary(line))
	}
}

func (p *policies) tokenOption(rule token.Rule) envoy.VirtualHostOption {
	var names []string
	for _, issuer := range rule.Issuers {
		names = append(names, issuer.Name)
		// Among several, Envoy stops at the first that verifies the token, which may be the same issuer by another name.
		for _, other := range rule.Known {
			if len(rule.Issuers) > 1 && other != issuer && other.ID == issuer.ID && other.Keys == issuer.Keys && other.Server == issuer.Server {
				names = append(names, other.Name)
			}
		}
	}
	var conditions [][]envoy.Claim
	for _, condition := range rule.Conditions {
		claims := condition.Claims()
		conditions = append(conditions, claims)
		for _, claim := range claims {
			p.bytes += claimBytes + 2*len(claim.Value) + len(strings.Join(claim.Path, "."))
		}
	}
	return envoy.WithToken(names, conditions)
}

func (p *policies) parseIssuers(text string) (issuers []config.Issuer, err error) {
	for _, name := range typed.List(strings.ToLower(text)) {
		i := slices.IndexFunc(p.cfg.Issuers, func(known config.Issuer) bool { return known.Name == name })
		if i < 0 {
			return nil, fmt.Errorf("jwt-issuers in %s has no issuer with the name %s", config.Name, typed.Quote(name))
		}
		if !slices.Contains(issuers, p.cfg.Issuers[i]) {
			issuers = append(issuers, p.cfg.Issuers[i])
		}
	}
	if len(issuers) == 0 {
		return nil, errors.New("want the name of one of jwt-issuers")
	}
	return issuers, nil
}

// commonIssuers returns those that every layer accepts, if it asks for a token at all. A request has only one.
func (p *policies) commonIssuers(named []layered[[]config.Issuer]) (common []config.Issuer) {
	for _, each := range slices.Backward(named) {
		if len(each.value) == 0 {
			continue
		}
		first := common == nil
		common = slices.DeleteFunc(slices.Clone(each.value), func(issuer config.Issuer) bool { return !first && !slices.Contains(common, issuer) })
		if len(common) == 0 {
			p.refuse(each.from.fault(InvalidAnnotation, policy.Issuer, errors.New("names none of the issuers that the target accepts")))
			return nil
		}
	}
	return common
}

// checkHasIssuer reports whether a condition has a token to look at: its own layer must name an issuer, or one behind it.
func (p *policies) checkHasIssuer(name string, condition value, named []layered[[]config.Issuer]) bool {
	if slices.ContainsFunc(named, func(each layered[[]config.Issuer]) bool { return len(each.value) > 0 || each.faulty }) {
		return true
	}
	// An Ingress that undoes a default issuer is rid of the default conditions too, unless they are enforced.
	// And a default audience is for whoever asks for tokens, while default claims say that somebody must.
	undone := named[0].found
	if condition.entry == 0 || (undone && condition.enforced) || (!undone && name == policy.Claims) {
		p.refuse(condition.fault(InvalidAnnotation, name, errors.New("needs "+policy.AnnotationPrefix+policy.Issuer)))
	}
	return false
}
