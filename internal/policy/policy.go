// Package policy has what the rest of Kourier knows of policies: how their annotations are named, and
// how each tells `kourier explain` what it does. The policies themselves are in pkg/generator.
package policy

import (
	"errors"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
)

const (
	// AnnotationPrefix starts every annotation of Kourier's.
	AnnotationPrefix = "kourier.knative.dev/"
	// ReadinessProbeAnnotation is the one that is no policy. It is read on Services, in standalone mode.
	ReadinessProbeAnnotation = AnnotationPrefix + "readiness-probe"
	// BodyLimitAnnotation has no prefix. It is the one that some gateways honour only in part.
	BodyLimitAnnotation = "max-request-body"
	// ServiceLabel is on a revision's Service, and names the Knative Service whose policies a DomainMapping to it inherits.
	ServiceLabel = "serving.knative.dev/service"
)

// ErrPartial marks the fault of a list whose other items are good, and apply.
var ErrPartial = errors.New("applies only in part")

// Scope names where some policies apply. Route is empty for those of the virtual host, which a route's replace.
type Scope struct{ VirtualHost, Route string }

// Set is the policies of one Scope.
type Set interface {
	Explainers() []Explainer
}

// Explainer says what one policy does to a request that has matched a route.
// The headers have lower-case names, and include :method and :path.
type Explainer func(headers map[string]string, route *routev3.Route) Effect

// Effect is an Explainer's answer. Any field may be empty.
type Effect struct {
	// Summary is the policy's line in the explanation.
	Summary string
	// Status and Outcome are set if the policy answers the request itself.
	Status  int
	Outcome string
	// Retry says when the request is sent again.
	Retry string
}
