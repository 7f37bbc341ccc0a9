package generator

import (
	"cmp"
	"maps"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/internal/policy"
	"github.com/kourier/kourier/pkg/envoy"
)

// mappingLabel marks the Ingress of a DomainMapping.
const mappingLabel = "serving.knative.dev/domainMappingUID"

// inheritPolicies returns a target's policies, with this Ingress's annotations overriding its own one by one.
// The target's labels win, since an authorizer may go by them, and anyone can write a mapping.
func (t *translation) inheritPolicies(target *v1alpha1.Ingress) *policySet {
	own, inherited := annotationsOf(t.ingress), annotationsOf(target)
	written := overlay(inherited, own)
	if asksAuthorizer(own) || asksAuthorizer(inherited) {
		delete(written, authorizationAnnotation)
	}
	return newPolicySet(t.cfg, written, overlay(t.ingress.Labels, target.Labels))
}

// copiedFrom returns the target of a DomainMapping whose paths Serving has already copied, as it can from release 1.24.
// Only a label on the revisions' Services then names the target. It returns nil for any other Ingress.
func (t *translation) copiedFrom() *v1alpha1.Ingress {
	if t.finder == nil || t.ingress.Labels[mappingLabel] == "" {
		return nil
	}
	for _, rule := range t.ingress.Spec.Rules {
		for _, path := range cmp.Or(rule.HTTP, &v1alpha1.HTTPIngressRuleValue{}).Paths {
			for _, split := range path.Splits {
				service := t.objects.Service(t.serviceOf(split.IngressBackend))
				if path.RewriteHost != "" || service == nil || service.Labels[policy.ServiceLabel] == "" {
					continue
				}
				// No other namespace may hold this host. While nobody does, the target counts as having no annotations.
				host := service.Labels[policy.ServiceLabel] + "." + service.Namespace + ".svc." + t.cfg.ClusterDomain
				return cmp.Or(t.finder.IngressServing(host), &v1alpha1.Ingress{})
			}
		}
	}
	return nil
}

// commonPolicies returns the policies of a virtual host, or nil if its paths lead to targets with different ones.
// ACME challenges come and go, and follow the rest.
func (t *translation) commonPolicies(group *hostGroup) *policySet {
	var common *policySet
	for _, p := range group.paths {
		if p.challenge {
			continue
		}
		if common != nil && common != p.policies {
			return nil
		}
		common = p.policies
	}
	return cmp.Or(common, t.policies)
}

// withOwnPolicies gives routes what the policies would give their virtual host. A route's own settings stay.
func withOwnPolicies(routes []*routev3.Route, applied *policies) []*routev3.Route {
	host := envoy.NewVirtualHost("", nil, routes, applied.options...)
	for _, route := range host.GetRoutes() {
		filters := maps.Clone(host.GetTypedPerFilterConfig())
		if filters != nil {
			maps.Copy(filters, route.GetTypedPerFilterConfig())
			route.TypedPerFilterConfig = filters
		}
		if action := route.GetRoute(); action != nil {
			action.RetryPolicy = cmp.Or(action.GetRetryPolicy(), host.GetRetryPolicy())
			route.RequestBodyBufferLimit = host.GetRequestBodyBufferLimit()
		}
	}
	return host.GetRoutes()
}
