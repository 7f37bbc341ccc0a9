package policy

import (
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/kourier/kourier/pkg/envoy"
)

// rule is what one policy does: to a virtual host, and in words to a request. Either may be nil.
type rule struct {
	option  envoy.VirtualHostOption
	explain func(*Request) Effect
	// from has the origins that an explanation names.
	from       []string
	publicOnly bool
}

// says explains a rule that treats all requests alike.
func says(summary string) func(*Request) Effect {
	return func(*Request) Effect { return Effect{Summary: summary} }
}

// Request is a request that has matched a route, as `kourier explain` sees it.
type Request struct {
	// Host is in lower case, with no port. Path has the query, and Headers have names in lower case.
	Method, Host, Path string
	Headers            map[string]string
	// Client is the address that source ranges go by, if it is known.
	Client netip.Addr
	Time   time.Time
	// OverHTTPS is as far as the gateway can tell, which behind a balancer is by X-Forwarded-Proto.
	OverHTTPS bool

	// Movable means that redirect-to applies: a public port got the request, and its route is not for ACME challenges.
	Movable bool
	// Exempt marks an ACME challenge; see envoy.WithOpenAccess.
	Exempt bool
	// Tagged means that the route matches a tag header, and Stuck that the request has the sticky cookie of one of its splits.
	Tagged, Stuck bool
	// Forwarded and Redirected say what the route does, unless it answers with an error. The rule of redirect-to may change them.
	Forwarded, Redirected bool
}

// Effect is what one rule does to a request. Any field may be empty.
type Effect struct {
	// Summary is the rule's line in the explanation.
	Summary string
	// Status and Outcome are set if the rule answers the request itself.
	Status  int
	Outcome string
	// Moved means that the request is redirected, unless a rule answers it first.
	Moved bool
	// Retry says when the request is sent again.
	Retry string
}

// Explain returns the effect of each rule of a public or a cluster-local host, in the order in which a request meets them.
func (p *Policy) Explain(public bool, req Request) (effects []Effect) {
	if req.Exempt {
		p = &Policy{Settings: p.Settings, alwaysPublic: p.alwaysPublic}
	}
	for _, r := range slices.DeleteFunc(p.rules(public), func(r rule) bool { return r.explain == nil }) {
		effect := r.explain(&req)
		for _, line := range []*string{&effect.Summary, &effect.Retry} {
			if *line != "" && len(r.from) > 0 {
				*line += " (from " + strings.Join(r.from, " and ") + ")"
			}
		}
		effects = append(effects, effect)
	}
	return effects
}
