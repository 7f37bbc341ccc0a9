package generator

import (
	"cmp"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/internal/policy"
	"github.com/kourier/kourier/pkg/envoy"
)

// The labels that Serving gives a DomainMapping's Ingress.
const (
	mappingLabel          = "serving.knative.dev/domainMappingUID"
	mappingNamespaceLabel = "serving.knative.dev/domainMappingNamespace"
)

// inheritPolicies returns a target's policies, with this Ingress's annotations overriding its own one by one.
func (t *translation) inheritPolicies(target *v1alpha1.Ingress) *policySet {
	inherited := annotationsOf(target)
	written := overlay(inherited, t.ownAnnotations)
	if asksAuthorizer(t.ownAnnotations) || asksAuthorizer(inherited) {
		delete(written, authorizationAnnotation)
	}
	// An authorizer may admit requests by the target's labels, and anyone can write a mapping, so a mapping's own do not count.
	var labels map[string]string
	if uid := t.ingress.Labels[mappingLabel]; uid != "" {
		labels = map[string]string{mappingLabel: uid, mappingNamespaceLabel: t.name.Namespace}
	}

	set := newPolicySet(t.cfg, written, overlay(labels, target.Labels))
	for _, fault := range set.public.faults {
		if t.ownAnnotations[fault.annotation] != "" { // It is good by itself, but not together with the target's.
			t.add(fault.Problem)
		}
	}
	return set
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

// section gives a path's routes the path's own policies. A limit is counted for its target, unless the mapping sets one for the whole host.
func (t *translation) section(p *path, routes []*routev3.Route, applied *policies) envoy.Section {
	counter := t.name
	if p.target != nil && t.ownAnnotations[rateLimitAnnotation] == "" {
		counter = p.target.name
	}
	return envoy.Section{Routes: routes, Options: applied.options, Counter: counter.String()}
}
