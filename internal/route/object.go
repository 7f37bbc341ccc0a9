// Package route is the model between reading objects and building Envoy's configuration.
// A reader such as package knative fills it in, package link resolves its delegates and gives each route
// its policy, and then package generator renders it, and package explain follows requests through it.
package route

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kourier/kourier/internal/certificate"
	"github.com/kourier/kourier/internal/policy"
)

// The limits on one object's routes, each counted for every virtual host that has it.
const (
	MaxRoutes = 5000
	MaxBytes  = 4 << 20
)

// Object is what a reader makes of one Ingress.
type Object struct {
	Name types.NamespacedName
	// Meta has the annotations and the labels that its policy is read from.
	Meta *metav1.ObjectMeta
	// Hash is what probes are answered with once a gateway has these routes.
	Hash string
	// IsRoute marks the Ingress of a Knative Route, and MappingLabels, which tell an authorizer which it is, that of a DomainMapping.
	IsRoute       bool
	MappingLabels map[string]string

	// Hosts are sorted by name. Each is in one of the VirtualHosts, which ByHost finds.
	Hosts        []Host
	VirtualHosts []*VirtualHost
	ByHost       map[string]*VirtualHost
}

// IsMapping reports whether the object is a DomainMapping's Ingress.
func (o *Object) IsMapping() bool { return o.MappingLabels != nil }

// Host is a host that an object holds.
type Host struct {
	// Name is in lower case, with no port.
	Name string
	// Public and Local say which kinds of rule name the host.
	Public, Local bool
	// Certificate is nil if the host has none of its own.
	Certificate *certificate.Certificate
}

// VirtualHost is the hosts that have the same rules, and belong in the same route table. A public one has a single host.
type VirtualHost struct {
	Domains []string
	Public  bool
	// HTTPSOnly is httpOption: Redirected; see RedirectsToHTTPS.
	HTTPSOnly bool
	Rules     []*Rule
}

// Rule is routes that several virtual hosts may share.
type Rule struct {
	// Local means that only the cluster-local ports serve it.
	Local  bool
	Routes []*Route
	// Incomplete means that a route is left out, because it is not known which requests it is for.
	Incomplete bool
}

// Routes returns the routes of all rules in the order in which they are matched. ACME challenges
// come first, because Serving may put them in a later rule than the path / of the same host.
func (v *VirtualHost) Routes() []*Route {
	var challenges, others []*Route
	for _, rule := range v.Rules {
		for _, r := range rule.Routes {
			if r.Challenge {
				challenges = append(challenges, r)
			} else {
				others = append(others, r)
			}
		}
	}
	return slices.Concat(challenges, others)
}

// IsBroken reports whether a route, other than an ACME challenge's, is broken or left out.
func (v *VirtualHost) IsBroken() bool {
	broken := func(r *Route) bool { return r.IsBroken() && !r.Challenge }
	return slices.ContainsFunc(v.Rules, func(rule *Rule) bool { return rule.Incomplete || slices.ContainsFunc(rule.Routes, broken) })
}

// RedirectsToHTTPS reports whether one of the host's routes takes no plaintext request.
func (v *VirtualHost) RedirectsToHTTPS(r *Route) bool {
	return v.HTTPSOnly && !r.Match.Local && !r.Challenge
}

// Refusing returns a virtual host for the same domains that answers 503 to everything. The name says why.
func (v *VirtualHost) Refusing(name string) *VirtualHost {
	all := &Route{Name: name, Match: Match{Prefix: "/", Local: !v.Public}, Action: Unavailable, Policy: policy.None}
	return &VirtualHost{Domains: v.Domains, Public: v.Public, Rules: []*Rule{{Local: !v.Public, Routes: []*Route{all}}}}
}
