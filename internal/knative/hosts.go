package knative

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/internal/hosts"
	"github.com/kourier/kourier/internal/owner"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/route"
	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/envoy"
)

const maxHosts = 1000

// rule is one of the spec's rules, by its place there.
type rule struct {
	index int
	local bool
}

// Claims returns the hosts that an Ingress asks for and may hold, sorted.
func Claims(ing *v1alpha1.Ingress, env config.Environment) []string {
	names, _ := newReader(ing, nil, &config.Config{Environment: env}).claims()
	return names
}

// claims returns the valid hosts of the Ingress's rules, sorted, and the rules that name each.
func (r *reader) claims() ([]string, map[string][]rule) {
	specs := r.ingress.Spec.Rules
	count := 0
	for _, spec := range specs {
		count += max(1, len(spec.Hosts))
	}
	if count > maxHosts {
		r.problems.Addf(problem.LimitExceeded, "the Ingress's rules list %d hosts, and the limit is %d", count, maxHosts)
		return nil, nil
	}
	if count == 0 {
		r.problems.Addf(problem.InvalidRule, "the Ingress has no rules")
	}

	var names []string
	rules := map[string][]rule{}
	for i, spec := range specs {
		current, ok := r.readRule(i, spec)
		if !ok {
			continue
		}
		if len(spec.Hosts) == 0 {
			spec.Hosts = []string{"*"}
		}
		for _, written := range spec.Hosts {
			host := typed.Host(written)
			if fault := hosts.Check(host, written, r.ingress.Namespace, r.cfg.ClusterDomain); fault != nil {
				r.problems.Add(*fault)
				continue
			}
			if rules[host] == nil {
				names = append(names, host)
			}
			if !slices.Contains(rules[host], current) {
				rules[host] = append(rules[host], current)
			}
		}
	}
	slices.Sort(names)
	return names, rules
}

func (r *reader) readRule(index int, spec v1alpha1.IngressRule) (rule, bool) {
	visibility, err := typed.Choice(string(spec.Visibility), "", v1alpha1.IngressVisibilityExternalIP, v1alpha1.IngressVisibilityClusterLocal)
	switch {
	case err != nil:
		r.problems.Addf(problem.InvalidRule, "rules[%d] has the visibility %s: want ExternalIP or ClusterLocal", index, typed.Quote(string(spec.Visibility)))
	case spec.HTTP == nil || len(spec.HTTP.Paths) == 0:
		r.problems.Addf(problem.InvalidRule, "rules[%d] has no http.paths", index)
	default:
		return rule{index, visibility == v1alpha1.IngressVisibilityClusterLocal}, true
	}
	return rule{}, false
}

// groupHosts sorts the hosts that the Ingress holds into virtual hosts, and reports those that another holds. Their rules have no routes yet.
func (r *reader) groupHosts(holderOf func(host string) types.NamespacedName) {
	names, rulesOf := r.claims()
	r.Hash, r.rules, r.ByHost = hash(r.ingress), make([]*route.Rule, len(r.ingress.Spec.Rules)), make(map[string]*route.VirtualHost, len(names))
	byKey := map[string]*route.VirtualHost{}
	for _, name := range names {
		if holder := holderOf(name); holder != r.Name {
			r.problems.Addf(problem.DomainConflict, "host %q belongs to %s", name, owner.Describe(holder))
			continue
		}
		host := route.Host{Name: name}
		var rules []*route.Rule
		for _, each := range rulesOf[name] {
			if r.rules[each.index] == nil {
				r.rules[each.index] = &route.Rule{Local: each.local}
			}
			host.Local, host.Public, rules = host.Local || each.local, host.Public || !each.local, append(rules, r.rules[each.index])
		}
		r.Hosts = append(r.Hosts, host)

		// Each public host stands alone, since a rate limit is counted by virtual host.
		key := name
		if !host.Public {
			key = fmt.Sprint(envoy.TableFor(name), rulesOf[name])
		}
		if byKey[key] == nil {
			byKey[key] = &route.VirtualHost{Public: host.Public, Rules: rules}
			r.VirtualHosts = append(r.VirtualHosts, byKey[key])
		}
		byKey[key].Domains, r.ByHost[name] = append(byKey[key].Domains, name), byKey[key]
	}
}
