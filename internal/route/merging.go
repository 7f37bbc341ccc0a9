package route

import (
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kourier/kourier/internal/backend"
	"github.com/kourier/kourier/internal/policy"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/wire"
	"github.com/kourier/kourier/pkg/envoy"
)

// This file has the parts of the model that only the Gateway API and Kubernetes' Ingresses use. There, the routes of many objects share a virtual host.

// Merging is what a route brings to such a host.
type Merging struct {
	Owner   types.NamespacedName
	Created time.Time
	Rank    Rank
	// Fields are the parts of its policy that its rule has set.
	Fields policy.Fields
	// Approximate means that its match cannot be served, and that it has a wider one, which reaches no backend.
	// Its requests would otherwise fall to a route that may lead to the same backend with no guard.
	Approximate bool
	// Stub marks what AsStub returns, whose denial no other namespace inherits.
	Stub bool
	// Denial, if it is set, is why nobody may pass: its object asks for a guard that Kourier does not have.
	Denial *problem.Problem
	// ToHTTPS says when a Kubernetes Ingress's route redirects plaintext requests.
	ToHTTPS policy.ToHTTPS
	// Targets are the Knative Services behind it. Package link sets them.
	Targets []*Target
}

// Rank orders the routes of one host. Those with a higher number, at the first place where they differ, come first.
type Rank [5]int

// Listener is one of a Gateway's listeners.
type Listener struct {
	// Gateway is an owner's name.
	Gateway types.NamespacedName
	Name    string
	// Hostname may be a wildcard. It is * for a listener that has none.
	Hostname string
	Port     envoy.Port
}

// Placement is one domain on one listener, where a route asks to be served.
type Placement struct {
	Listener Listener
	Domain   string
}

// Site is what a Kubernetes Ingress brings to one of its hosts.
type Site struct {
	Domain string
	// Secured means that its spec.tls covers the host. Secret is set if that gives a certificate which can be served.
	Secured bool
	Secret  types.NamespacedName
	// Closure, if it is set, is a Merging's Denial for the routes of every Ingress on the host.
	Closure *problem.Problem
	// Routes are linked, and Size is what they cost.
	Routes []*Route
	Size   envoy.Size
}

// Redirect answers with another URL. A Port of 0 is the usual one of the Scheme or, without a scheme, the listener's.
type Redirect struct{ envoy.Location }

// On returns where a request for a domain, on a port, is sent.
func (r Redirect) On(port envoy.Port, domain string) envoy.Location {
	to := r.Location
	switch {
	case to.Port != 0:
	case to.Scheme != "":
		to.Port = envoy.UsualPort(to.Scheme)
	default:
		to.Port = port.Number
	}
	if to.Host == "" && !strings.HasPrefix(domain, "*") {
		to.Host = domain
	}
	return to
}

// Mirror gets a copy of so many in a million requests.
type Mirror struct {
	backend.Backend
	PerMillion uint32
}

// SplitTo returns a split to what backend.ResolvePlain has found. That may lead to the activator, which must not be steered to a revision whose guards the route lacks.
func SplitTo(resolved backend.Resolved) Split {
	split := Split{Resolved: resolved}
	if revision := resolved.Revision; revision.Name != "" {
		split.Headers = map[string]string{wire.RevisionHeader: revision.Name, wire.NamespaceHeader: revision.Namespace}
	}
	return split
}

// AsStub returns a route that takes the same requests, and answers 503. In the place of one that has guards, it is given
// a denial, and answers 403: the other spellings of its path must still be refused.
func (r *Route) AsStub(denial *problem.Problem) *Route {
	merging := &Merging{Owner: r.Owner, Created: r.Created, Rank: r.Rank, Approximate: r.Approximate, Stub: true, ToHTTPS: policy.Nowhere}
	stub := &Route{Name: r.Name, Match: r.Match, Action: Unavailable, Policy: policy.None, Merging: merging}
	if denial != nil {
		stub.Policy = stub.Policy.With(policy.Denial(*denial))
	}
	return stub
}

// SizeOfStubs estimates that from their matches, which is all that can be large in them. As for any route, it leaves out the refusals of lookalikes.
func SizeOfStubs(stubs []*Route) envoy.Size {
	const bareBytes, memoryPerByte = 200, 4
	bytes := 0
	for _, stub := range stubs {
		bytes += bareBytes + len(stub.Name) + len(stub.Match.Prefix) + len(stub.Match.Suffix)
		for _, conditions := range []map[string]string{stub.Match.Headers, stub.Match.Query} {
			for name, value := range conditions {
				bytes += len(name) + len(value)
			}
		}
	}
	return envoy.Size{Routes: len(stubs), Bytes: bytes, Memory: int64(bytes * memoryPerByte)}
}

// Closing returns a route that stands for all of an owner's on a host, where those cannot be had. It admits nobody, and
// comes last. Since it is Approximate, the other routes of its namespace there admit nobody either.
func Closing(owner types.NamespacedName, why problem.Problem) *Route {
	whole := &Route{Name: "not served", Match: Match{Prefix: "/"}, Merging: &Merging{Owner: owner, Approximate: true}}
	return whole.AsStub(&why)
}

// AllTargets returns the Ingresses whose Ready must cover the route.
func (r *Route) AllTargets() []*Target {
	switch {
	case r.Merging != nil:
		return r.Targets
	case r.Target != nil:
		return []*Target{r.Target}
	default:
		return nil
	}
}
