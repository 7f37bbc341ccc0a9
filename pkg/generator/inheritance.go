package generator

import (
	"cmp"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/internal/policy"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/envoy"
)

// The labels that Serving gives a DomainMapping's Ingress.
const (
	mappingLabel          = "serving.knative.dev/domainMappingUID"
	mappingNamespaceLabel = "serving.knative.dev/domainMappingNamespace"
)

// inheritPolicies returns a target's policies, with this Ingress's annotations overriding its own one by one.
func (t *translation) inheritPolicies(target *v1alpha1.Ingress) *policySet {
	if target == t.ingress {
		return t.policies
	}
	own, inherited := t.annotations.without(target, t.cfg), annotationsOf(target, t.cfg)
	return t.newPolicySet(own.over(inherited), t.labelsFor(target), layer{ingress: t.name, annotations: own}, layer{ingress: nameOf(target), annotations: inherited})
}

// labelsFor returns what an authorizer is told of the requests that lead to a target. It may admit
// them by the target's labels, and anyone can write a mapping, so a mapping's own do not count.
func (t *translation) labelsFor(target *v1alpha1.Ingress) map[string]string {
	if uid := t.ingress.Labels[mappingLabel]; uid != "" {
		return overlay(map[string]string{mappingLabel: uid, mappingNamespaceLabel: t.name.Namespace}, target.Labels)
	}
	return target.Labels
}

// policiesOfCopy returns the policies of a mapping whose paths were copied from the Ingress of a host.
// They reach the revisions even while there is no such Ingress, and nobody can tell then what its rules are.
func (t *translation) policiesOfCopy(host string) *policySet {
	if target := t.finder.IngressServing(host); target != nil {
		return t.inheritPolicies(target)
	}
	t.report(TargetMissing, "no Ingress holds the host %q, whose access rules apply to this mapping", host)
	return newPolicySet(policyInput{cfg: t.cfg, layers: []layer{{annotations: annotations{
		policy.SourceRanges: {{unreadable: "the mapping's target is missing"}},
	}}}}, nil)
}

// copiedFrom returns the target's host for a DomainMapping whose paths Serving has already copied, as it can from release 1.24.
// Only a label on the revisions' Services then names the target. It is empty for any other Ingress.
func (t *translation) copiedFrom() string {
	if t.finder == nil || t.ingress.Labels[mappingLabel] == "" {
		return ""
	}
	for _, rule := range t.ingress.Spec.Rules {
		for _, path := range cmp.Or(rule.HTTP, &v1alpha1.HTTPIngressRuleValue{}).Paths {
			for _, split := range path.Splits {
				service := t.objects.Service(t.serviceOf(split.IngressBackend))
				if path.RewriteHost != "" || service == nil || service.Labels[policy.ServiceLabel] == "" {
					continue
				}
				return localHostOf(service.Labels[policy.ServiceLabel], service.Namespace, t.cfg)
			}
		}
	}
	return ""
}

// localHostOf returns a Knative Service's cluster-local host, which no other namespace may hold.
func localHostOf(service, namespace string, cfg *config.Config) string {
	return service + "." + namespace + ".svc." + cfg.ClusterDomain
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

// section gives a path's routes the path's own policies. A rate limit has one count for each Ingress that sets one.
func section(routes []*routev3.Route, applied *policies) envoy.Section {
	return envoy.Section{Routes: routes, Options: applied.options, Counter: applied.used[rateLimitAnnotation].ingress.String()}
}
