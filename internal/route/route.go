// Package route is the model between reading objects and building Envoy's configuration.
// A reader such as package knative fills it in, package link resolves its delegates and gives each route
// its policy, and then package generator renders it, and package explain follows requests through it.
package route

import (
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kourier/kourier/internal/backend"
	"github.com/kourier/kourier/internal/certificate"
	"github.com/kourier/kourier/internal/policy"
	"github.com/kourier/kourier/internal/wire"
	"github.com/kourier/kourier/pkg/envoy"
)

// The limits on one object's routes, each counted for every virtual host that has it.
const (
	MaxRoutes = 5000
	MaxBytes  = 4 << 20
)

// Object is what a reader makes of one Ingress of either kind, or of one route of the Gateway API.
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
	// OfRoutes is its VirtualHost's.
	OfRoutes bool
}

// VirtualHost is the hosts that have the same rules, and belong in the same route table. A public one has a single host.
type VirtualHost struct {
	Domains []string
	Public  bool
	// HTTPSOnly is httpOption: Redirected; see RedirectsToHTTPS.
	HTTPSOnly bool
	Rules     []*Rule
	// Secret has the certificate that a Kubernetes Ingress gives it, if any.
	Secret types.NamespacedName
	// OfRoutes means that the Gateway API has it.
	OfRoutes bool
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
	return (v.HTTPSOnly || r.HTTPSOnly) && !r.Match.Local && !r.Challenge
}

// Refusing returns a virtual host for the same domains that answers 503 to everything. The name says why.
func (v *VirtualHost) Refusing(name string) *VirtualHost {
	all := &Route{Name: name, Match: Match{Prefix: "/", Local: !v.Public}, Action: Unavailable, Policy: policy.None}
	return &VirtualHost{Domains: v.Domains, Public: v.Public, Rules: []*Rule{{Local: !v.Public, Routes: []*Route{all}}}}
}

// Route is what happens to the requests that it matches first.
type Route struct {
	// Name is where it stands in its object, such as rules[0].http.paths[1].
	Name   string
	Match  Match
	Action Action
	// Challenge marks the path of an ACME challenge, which is not redirected, and is open to all.
	Challenge bool
	// Mapped means that the route stands for another host, as a DomainMapping's does, even if it is too broken to say which.
	Mapped bool
	// HTTPSOnly is the VirtualHost's field, for a host whose routes have several owners. Package merge sets it.
	HTTPSOnly bool

	// Package link sets the rest.
	Policy *policy.Policy
	// Target is set if the route leads to another Ingress of ours, and UnderPrefix if the annotation paths made it.
	Target      *Target
	UnderPrefix bool
	// Merging is set for the routes of the Gateway API, and of Kubernetes' Ingresses.
	*Merging
}

// Target is an Ingress whose routes another serves as its own.
type Target struct {
	Name types.NamespacedName
	Hash string
	// Broken means that one of those routes lacks a backend.
	Broken bool
}

// Match selects requests.
type Match struct {
	// Local leaves out the requests on the public ports.
	Local bool
	// Listener, if it is set, leaves out those on every port but its own. Package merge sets it.
	Listener *Listener
	// Public does so for all but the public ports, and Labels, unless it is 0, for a host with more than so many. Package merge sets these too.
	Public bool
	Labels int
	// UnservedHost leaves out the requests that come on from a host of the Gateway API's, none of whose routes took them.
	UnservedHost bool
	Prefix       string
	// Exact asks for the Prefix and nothing more. Suffix is what the path must end in.
	Exact  bool
	Suffix string
	// WholeSegments keeps the Prefix /api from matching /apiary. It must then not end in a slash.
	WholeSegments bool
	// Lookalikes takes the other spellings of the Prefix in its place; see urlpath.Lookalikes.
	Lookalikes bool
	// Headers must have exactly these values. An empty value asks only that the header be there.
	Headers map[string]string
	// Query has the parameters that must have exactly these values.
	Query map[string]string
	// The name in the client's handshake must be under ServerName, and not under OtherServerName. Either may be empty.
	ServerName, OtherServerName string
}

// TakesAll reports whether no request of the same ports is left for a later route.
func (m Match) TakesAll() bool {
	return m.Prefix == "/" && !m.Exact && m.Suffix == "" && len(m.Headers)+len(m.Query) == 0
}

// Action is a Forward, a Respond, a Redirect or, until the route is linked, a Delegate.
type Action interface{ action() }

// Forward sends requests to backends. At least one of its splits is usable.
type Forward struct {
	Splits []Split
	// Headers overwrite the client's and the splits'.
	Headers     map[string]string
	RewriteHost string
	// RewritePrefix replaces the part of the path that the route has matched, and RewritePath all of it.
	RewritePrefix, RewritePath string
	Mirrors                    []Mirror
	// OnlyGRPC spares the backends a second cluster for websockets.
	OnlyGRPC bool
	// Cookie is set if the route keeps each visitor on one split.
	Cookie *Cookie
}

// ForWebsockets returns false if websockets go where the other requests do.
func (f Forward) ForWebsockets() (Forward, bool) {
	if f.OnlyGRPC || !slices.ContainsFunc(f.Splits, func(s Split) bool { return s.DivertsWebsockets() }) {
		return f, false
	}
	f.Splits = slices.Clone(f.Splits)
	for i, s := range f.Splits {
		f.Splits[i].Backend = s.ForWebsockets()
	}
	return f, true
}

// Split is one share of a route's requests. Its Backend has no name if it is unusable, and the share then gets 503.
type Split struct {
	backend.Resolved
	Weight  uint32
	Headers map[string]string
	// The rest is for the Gateway API. RequestEdits come before the Headers.
	RequestEdits, ResponseEdits envoy.HeaderEdits
	// Invalid has an unusable share answered with 500.
	Invalid bool
	// Knative names the Knative Service, or one of its tags, whose splits are to take this one's place when it is linked.
	Knative types.NamespacedName
}

// ClusterName is what a route names for the split.
func (s Split) ClusterName() string {
	if s.Invalid {
		return wire.MissingCluster
	}
	return s.Resolved.ClusterName()
}

// Respond has the gateway answer by itself. Why is the body.
type Respond struct {
	Status uint32
	Why    string
}

// The gateway's own answers.
var (
	Unavailable   = Respond{http.StatusServiceUnavailable, "the path cannot be served"}
	NoPath        = Respond{http.StatusNotFound, "none of the host's paths matches this path and these headers"}
	Lookalike     = Respond{http.StatusBadRequest, "the path could be taken for a guarded one; write it without //, ; and escaped slashes"}
	TargetMissing = Respond{http.StatusNotFound, "the path leads to another Ingress, which is missing"}
	NotInTarget   = Respond{http.StatusNotFound, "the path leads to another Ingress, which has no path that matches"}
	InvalidRule   = Respond{http.StatusInternalServerError, "the rule cannot be served; the status of its route says why"}
	NoBackend     = Respond{http.StatusInternalServerError, "the rule has no backend"}
	NoRoute       = Respond{http.StatusNotFound, "none of the listener's routes matches this request"}
	NoIngressPath = Respond{http.StatusNotFound, "none of the host's paths matches this path"}
	NotHonoured   = Respond{http.StatusServiceUnavailable, "the path cannot be served as it is written; the Events of its Ingress say why"}
	Misdirected   = Respond{http.StatusMisdirectedRequest, "the connection was made for the host of another listener"}
)

// Delegate hands requests to the routes of another host. Its Forward does so by a second hop through the gateway.
type Delegate struct {
	Host string
	Forward
}

func (Forward) action()  {}
func (Respond) action()  {}
func (Redirect) action() {}

// Forward returns what the route forwards by, which has no splits if it responds.
func (r *Route) Forward() Forward {
	switch action := r.Action.(type) {
	case Forward:
		return action
	case Delegate:
		return action.Forward
	default:
		return Forward{}
	}
}

// IsBroken reports whether some of the route's requests fail for want of a backend or a target.
func (r *Route) IsBroken() bool {
	if response, responds := r.Action.(Respond); responds {
		return response == Unavailable || response == TargetMissing
	}
	return slices.ContainsFunc(r.Forward().Splits, func(s Split) bool { return !s.IsUsable() })
}

// Count counts each split of each route.
func Count(routes []*Route) (count int) {
	for _, r := range routes {
		count += max(1, len(r.Forward().Splits))
	}
	return count
}

// IsUsable reports whether the split has a backend.
func (s Split) IsUsable() bool { return s.Name != "" }

// Cookie keeps a visitor on one of a route's splits.
type Cookie struct {
	Name, Path string
	Secure     bool
}

// CookieValue depends only on the revision, so every gateway agrees, and it shows a visitor no name.
func (s Split) CookieValue() string { return Digest(s.Service.String(), 6) }

// Digest returns so many bytes of a text's hash, in hexadecimal.
func Digest(text string, bytes int) string {
	digest := sha256.Sum256([]byte(text))
	return hex.EncodeToString(digest[:bytes])
}
