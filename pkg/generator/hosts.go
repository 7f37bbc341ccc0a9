package generator

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/internal/probe"
	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/envoy"
)

// healthHost is the Host of the gateways' own readiness probe.
const healthHost = "internalkourier"

// Host is a host that an Ingress holds.
type Host struct {
	// Name is in lower case, with no port.
	Name string
	// Public and Local say which kinds of rule name the host.
	Public, Local bool
	// Certificate is nil if the host has none of its own.
	Certificate *Certificate
}

// rule is one of the spec's rules, by its place there.
type rule struct {
	index int
	local bool
}

func (r rule) audience() envoy.Audience {
	if r.local {
		return envoy.LocalTraffic
	}
	return envoy.AllTraffic
}

// hostGroup becomes one virtual host. Its domains have the same rules, and belong in the same route table.
type hostGroup struct {
	domains []string
	public  bool
	rules   []rule
	paths   []*path
}

func (g *hostGroup) audience() envoy.Audience {
	if g.public {
		return envoy.AllTraffic
	}
	return envoy.LocalTraffic
}

// Claims returns the hosts that an Ingress asks for and may hold, sorted.
func Claims(ing *v1alpha1.Ingress, env config.Environment) []string {
	t := &translation{ingress: ing, cfg: &config.Config{Environment: env}}
	hosts, _ := t.claims()
	return hosts
}

// claims returns the valid hosts of the Ingress's rules, sorted, and the rules that name each.
func (t *translation) claims() ([]string, map[string][]rule) {
	specs := t.ingress.Spec.Rules
	count := 0
	for _, spec := range specs {
		count += max(1, len(spec.Hosts))
	}
	if count > maxHosts {
		t.report(LimitExceeded, "the Ingress's rules list %d hosts, and the limit is %d", count, maxHosts)
		return nil, nil
	}
	if count == 0 {
		t.report(InvalidRule, "the Ingress has no rules")
	}

	var hosts []string
	rules := map[string][]rule{}
	for i, spec := range specs {
		current, ok := t.readRule(i, spec)
		if !ok {
			continue
		}
		if len(spec.Hosts) == 0 {
			spec.Hosts = []string{"*"}
		}
		for _, written := range spec.Hosts {
			host := normalHost(written)
			if problem := t.checkHost(host, written); problem != nil {
				t.add(*problem)
				continue
			}
			if rules[host] == nil {
				hosts = append(hosts, host)
			}
			if !slices.Contains(rules[host], current) {
				rules[host] = append(rules[host], current)
			}
		}
	}
	slices.Sort(hosts)
	return hosts, rules
}

func (t *translation) readRule(index int, spec v1alpha1.IngressRule) (rule, bool) {
	visibility, err := typed.Choice(string(spec.Visibility), "", v1alpha1.IngressVisibilityExternalIP, v1alpha1.IngressVisibilityClusterLocal)
	switch {
	case err != nil:
		t.report(InvalidRule, "rules[%d] has the visibility %s: want ExternalIP or ClusterLocal", index, typed.Quote(string(spec.Visibility)))
	case spec.HTTP == nil || len(spec.HTTP.Paths) == 0:
		t.report(InvalidRule, "rules[%d] has no http.paths", index)
	default:
		return rule{index, visibility == v1alpha1.IngressVisibilityClusterLocal}, true
	}
	return rule{}, false
}

var (
	portSuffix = regexp.MustCompile(`:(\d*|\*)$`)
	dnsName    = regexp.MustCompile(`^[a-z0-9_-]+(\.[a-z0-9_-]+)*$`)
)

func normalHost(written string) string {
	host := strings.ToLower(strings.TrimSpace(written))
	if strings.Contains(host, ":") {
		host = portSuffix.ReplaceAllString(host, "")
	}
	return strings.TrimSuffix(host, ".")
}

func isDNSName(host string) bool { return len(host) <= 253 && dnsName.MatchString(host) }

// checkHost also keeps a tenant from the cluster-local names of another namespace, such as app.other.svc.
func (t *translation) checkHost(host, written string) *Problem {
	if host != "*" && !isDNSName(strings.TrimPrefix(host, "*.")) {
		return problemf(InvalidHost, "host %s is not a DNS name, with or without a leading *.", typed.Quote(written))
	}
	if host == healthHost || probe.IsReserved(host) {
		return problemf(DomainConflict, "host %q belongs to the gateway itself", host)
	}
	service, isService := strings.CutSuffix(strings.TrimSuffix(host, "."+t.cfg.ClusterDomain), ".svc")
	namespace := service[strings.LastIndex(service, ".")+1:]
	// A bare x.svc names no namespace: it is the short name of a Route in the namespace svc.
	if isService && namespace != t.ingress.Namespace && (namespace != service || service == "*") {
		return problemf(DomainConflict, "host %q belongs to namespace %q", host, namespace)
	}
	return nil
}

// holds may be called once the hosts are grouped.
func (t *translation) holds(name string) bool {
	_, found := slices.BinarySearchFunc(t.Hosts, name, func(host Host, name string) int { return strings.Compare(host.Name, name) })
	return found
}

// groupHosts sorts the hosts that the Ingress holds into virtual hosts, and reports those that another holds.
func (t *translation) groupHosts() []*hostGroup {
	hosts, rules := t.claims()
	var groups []*hostGroup
	byKey := map[string]*hostGroup{}
	for _, name := range hosts {
		if holder := t.objects.Holder(name); holder != t.name {
			t.report(DomainConflict, "host %q belongs to Ingress %s", name, holder)
			continue
		}
		host := Host{Name: name}
		for _, r := range rules[name] {
			host.Local, host.Public = host.Local || r.local, host.Public || !r.local
		}
		t.Hosts = append(t.Hosts, host)

		// Each public host stands alone, since a rate limit is counted by virtual host.
		key := name
		if !host.Public {
			key = fmt.Sprint(envoy.TableFor(name), rules[name])
		}
		if byKey[key] == nil {
			byKey[key] = &hostGroup{public: host.Public, rules: rules[name]}
			groups = append(groups, byKey[key])
		}
		byKey[key].domains = append(byKey[key].domains, name)
	}
	return groups
}
