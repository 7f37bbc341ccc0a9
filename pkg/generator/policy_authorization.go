package generator

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/internal/policy"
	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/pkg/envoy"
)

// authorizedHosts says for which of an Ingress's hosts the authorizer is asked. More is stricter.
type authorizedHosts int

const (
	noHosts authorizedHosts = iota
	publicHosts
	allHosts
)

const publicOnly = "public"

func parseAuthorizedHosts(text string) (authorizedHosts, error) {
	ask, err := typed.Bool(text)
	switch {
	case strings.EqualFold(text, publicOnly):
		return publicHosts, nil
	case err != nil:
		return allHosts, errors.New("want enabled, public or disabled")
	case ask:
		return allHosts, nil
	default:
		return noHosts, nil
	}
}

// readAuthorizedHosts returns the strictest choice of any layer.
func (p *policies) readAuthorizedHosts() layered[authorizedHosts] {
	strictest := layered[authorizedHosts]{value: allHosts}
	const help = "disabled skips the external authorizer, and public asks it on public hosts only. Being laxer than the operator's default needs extauthz-allow-opt-out."
	for i, each := range readEach(p, parseAuthorizedHosts, annotation{policy.Authorization, "enabled", help}) {
		operators := layered[authorizedHosts]{value: allHosts}
		for _, v := range p.layers[i].annotations[policy.Authorization] {
			if v.entry > 0 {
				operators.value, _ = parseAuthorizedHosts(v.text)
				operators.from, operators.found = v, true
			}
		}
		switch {
		case each.faulty:
			each = layered[authorizedHosts]{value: allHosts}
		case each.value < operators.value && !p.cfg.Authorization.AllowOptOut:
			if p.cfg.Authorization.Enabled() {
				p.faults = append(p.faults, each.from.fault(AnnotationIgnored, policy.Authorization, errors.New("is not honoured, because extauthz-allow-opt-out is not set")))
			}
			each = operators
		}
		askedOnItsOwnHop := p.layers[i].secondHop && each.value == allHosts
		if i == 0 || (each.value > strictest.value && !askedOnItsOwnHop) {
			strictest = each
		}
	}
	return strictest
}

func authorizationPolicy(p *policies) {
	authorizer, asked, origin := &p.cfg.Authorization, p.readAuthorizedHosts(), ""
	if asked.found {
		origin = from(asked.from)
	}
	if p.challenge || asked.value == noHosts || (asked.value == publicHosts && !p.public) {
		// Even with no authorizer: when one is turned on, the listeners change before all the tables have.
		p.options = append(p.options, envoy.WithoutAuthorization())
		if authorizer.Enabled() {
			p.explainers = append(p.explainers, summary("extauthz: exempt"+origin))
		}
		return
	}
	if !authorizer.Enabled() {
		return
	}
	if authorizer.MaxBodyBytes > min(p.cfg.Limits.ConnectionBufferBytes, p.cfg.Limits.HTTP2WindowBytes) {
		p.options = append(p.options, envoy.WithAuthorizationBody(authorizer.MaxBodyBytes))
	}
	// The listeners ask about every host. Only a gRPC authorizer can be told more about this one.
	if authorizer.GRPC {
		p.options = append(p.options, envoy.WithAuthorizationContext(p.authorizationContext()))
	}
	p.explainers = append(p.explainers, func(_ map[string]string, route *routev3.Route) policy.Effect {
		if route.GetRedirect() != nil {
			return policy.Effect{Summary: "extauthz: not asked about a redirect"}
		}
		if authorizer.Broken {
			return policy.Effect{Status: http.StatusForbidden, Outcome: "the authorizer's settings are broken, so every request is refused"}
		}
		return policy.Effect{Summary: fmt.Sprintf("extauthz: only if %s, port %d, consents%s", authorizer.Host, authorizer.Port, origin)}
	})
}

func (p *policies) authorizationContext() map[string]string {
	context := map[string]string{}
	for name, value := range p.labels {
		context[strings.ToValidUTF8(name, "")] = strings.ToValidUTF8(value, "")
	}
	context["client"] = "kourier"
	context["visibility"] = string(v1alpha1.IngressVisibilityClusterLocal)
	if p.public {
		context["visibility"] = string(v1alpha1.IngressVisibilityExternalIP)
	}
	return context
}
