package policy

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/kourier/kourier/internal/annotation"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/envoy"
)

// authorizedHosts says for which of an Ingress's hosts the authorizer is asked. More is stricter.
type authorizedHosts int

const (
	noHosts authorizedHosts = iota
	publicHosts
	allHosts
)

var extauthz = Annotation{
	Name: annotation.Authorization, Default: "enabled",
	Help: "disabled skips the external authorizer, and public asks it on public hosts only. Being laxer than the operator's default needs extauthz-allow-opt-out.",
}

func parseAuthorizedHosts(text string) (authorizedHosts, error) {
	ask, err := typed.Bool(text)
	switch {
	case strings.EqualFold(text, "public"):
		return publicHosts, nil
	case err != nil:
		return allHosts, errors.New("want enabled, public or disabled")
	case ask:
		return allHosts, nil
	default:
		return noHosts, nil
	}
}

// readAuthorizer lets an Ingress be laxer than the operator's default only with the operator's consent.
func readAuthorizer(r *reader) demand[authorizedHosts] {
	chosen, operators := readDemand(r, extauthz, parseAuthorizedHosts), demand[authorizedHosts]{value: allHosts}
	for _, v := range r.written[extauthz.Name] {
		if v.entry > 0 && readValue(v, extauthz, &operators.value, parseAuthorizedHosts) == nil {
			operators.from, operators.found = v, true
		}
	}
	switch {
	case chosen.faulty:
		return demand[authorizedHosts]{value: allHosts}
	case chosen.value >= operators.value || r.cfg.Authorization.AllowOptOut:
		return chosen
	case r.cfg.Authorization.Enabled():
		r.faults = append(r.faults, chosen.from.fault(problem.AnnotationIgnored, extauthz, errors.New("is not honoured, because extauthz-allow-opt-out is not set")))
	}
	return operators
}

// NeedsAuthorizer reports whether the guard has the authorizer asked, if there is one, about a request for a public host.
func (g Guard) NeedsAuthorizer() bool {
	askedAnyway := g.AsksOnItsOwnHop && g.authorizer.value == allHosts
	return g.authorizer.value != noHosts && !askedAnyway
}

func (p *Policy) strictestAuthorizer() (strictest demand[authorizedHosts]) {
	for i, g := range p.guards {
		if i == 0 || (g.authorizer.value > strictest.value && g.NeedsAuthorizer()) {
			strictest = g.authorizer
		}
	}
	return strictest
}

func (h authorizedHosts) exempts(public bool) bool {
	return h == noHosts || (h == publicHosts && !public)
}

// authorizerRules follows the strictest guard.
func (p *Policy) authorizerRules(public bool) []rule {
	strictest := p.strictestAuthorizer()
	a := authorization{Authorization: p.cfg.Authorization, exempt: strictest.value.exempts(public)}
	rules := []rule{{explain: a.explain}}
	if strictest.found {
		rules[0] = strictest.explained(a.explain)
	}
	switch {
	case !a.Enabled():
	case a.exempt:
		rules[0].option = envoy.WithoutAuthorization()
	case a.GRPC:
		rules[0].option = envoy.WithAuthorization(authorizationContext(p.labels, public))
	default:
		rules[0].option = envoy.WithAuthorization(nil)
	}
	if a.Enabled() && !a.exempt && a.MaxBodyBytes > min(p.cfg.Limits.ConnectionBufferBytes, p.cfg.Limits.HTTP2WindowBytes) {
		rules = append(rules, rule{option: envoy.WithAuthorizationBody(a.MaxBodyBytes)})
	}
	return rules
}

func authorizationContext(labels map[string]string, public bool) map[string]string {
	context := map[string]string{}
	for name, value := range labels {
		context[strings.ToValidUTF8(name, "")] = strings.ToValidUTF8(value, "")
	}
	context["client"], context["visibility"] = "kourier", "ClusterLocal"
	if public {
		context["visibility"] = "ExternalIP"
	}
	return context
}

type authorization struct {
	config.Authorization
	exempt bool
}

func (a authorization) explain(req *Request) Effect {
	switch {
	case !a.Enabled():
		return Effect{}
	case a.exempt:
		return Effect{Summary: "extauthz: exempt"}
	case req.Redirected:
		return Effect{Summary: "extauthz: not asked about a redirect"}
	case a.Broken:
		return Effect{Status: http.StatusServiceUnavailable, Outcome: "the authorizer's settings are broken, so every request is refused"}
	default:
		return Effect{Summary: fmt.Sprintf("extauthz: only if %s, port %d, consents", a.Host, a.Port)}
	}
}
