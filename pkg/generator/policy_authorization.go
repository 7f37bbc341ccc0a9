package generator

import (
	"fmt"
	"net/http"
	"strings"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/internal/policy"
	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/pkg/envoy"
)

const authorizationAnnotation = "extauthz"

// asksAuthorizer is false only for annotations that clearly opt out.
func asksAuthorizer(written map[string]string) bool {
	ask, err := typed.Bool(written[authorizationAnnotation])
	return ask || err != nil
}

func authorizationPolicy(p *policies) {
	const exempt = "extauthz: exempt"
	authorizer, ask := &p.cfg.Authorization, true
	read(p, &ask, typed.Bool, annotation{authorizationAnnotation, "enabled", "disabled skips the external authorizer, where extauthz-allow-opt-out is set."})
	switch {
	case !ask && authorizer.AllowOptOut:
		// Even with no authorizer: when one is turned on, the listeners change before all the tables have.
		p.options = append(p.options, envoy.WithoutAuthorization())
		if authorizer.Enabled() {
			p.explainers = append(p.explainers, summary(exempt))
		}
		return
	case !authorizer.Enabled():
		return
	case !ask:
		p.report(AnnotationIgnored, authorizationAnnotation, "is not honoured, because extauthz-allow-opt-out is not set")
	}
	if authorizer.MaxBodyBytes > min(p.cfg.Limits.ConnectionBufferBytes, p.cfg.Limits.HTTP2WindowBytes) {
		p.options = append(p.options, envoy.WithAuthorizationBody(authorizer.MaxBodyBytes))
	}
	// The listeners ask about every host. Only a gRPC authorizer can be told more about this one.
	if authorizer.GRPC {
		p.options = append(p.options, envoy.WithAuthorizationContext(p.authorizationContext()))
	}
	p.explainers = append(p.explainers, func(_ map[string]string, route *routev3.Route) policy.Effect {
		switch {
		case route.GetRoute() != nil && strings.HasPrefix(route.GetMatch().GetPrefix(), challengePrefix):
			return policy.Effect{Summary: exempt}
		case authorizer.Broken:
			return policy.Effect{Status: http.StatusForbidden, Outcome: "the authorizer's settings are broken, so every request is refused"}
		default:
			return policy.Effect{Summary: fmt.Sprintf("extauthz: only if %s, port %d, consents", authorizer.Host, authorizer.Port)}
		}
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
