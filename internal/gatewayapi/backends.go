package gatewayapi

import (
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/kourier/kourier/internal/backend"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/route"
	"github.com/kourier/kourier/pkg/envoy"
)

const (
	// maxWeight is the API's limit. With those on backends and on percents, it keeps the sum within Envoy's 32 bits.
	maxWeight = 1_000_000
	million   = 1_000_000
)

// readBackends returns a split for each backend with a weight. toSolver means that all are cert-manager's solvers.
func (r *ruleReader) readBackends(refs []gatewayv1.HTTPBackendRef) (splits []route.Split, toSolver bool) {
	toSolver = len(refs) > 0
	for _, ref := range refs {
		split, weight, own := r.resolve(ref.BackendObjectReference), ptr.Deref(ref.Weight, 1), r.readFilters(ref.Filters)
		if own.redirect != nil || own.rewrites || own.mirrors != nil || own.cors != nil {
			r.refuse("a backend's own filters can only change headers")
		}
		if weight < 0 || weight > maxWeight {
			r.refuse("a backend has the weight %d: want from 0 to %d", weight, maxWeight)
		}
		split.Weight, split.RequestEdits, split.ResponseEdits = uint32(weight), r.requestEdits.Then(own.requestEdits), own.responseEdits
		if weight > 0 {
			splits, toSolver = append(splits, split), toSolver && split.IsSolver(r.services)
		}
	}
	if len(splits) == 1 { // The policy has the rule's edits, and knows what the operator enforces.
		r.responseEdits, splits[0].ResponseEdits = splits[0].ResponseEdits.Then(r.responseEdits), envoy.HeaderEdits{}
	}
	return splits, toSolver && len(splits) > 0
}

// resolve returns a split that is neither usable nor Knative's after a problem.
func (r *ruleReader) resolve(ref gatewayv1.BackendObjectReference) route.Split {
	split, unresolved := r.splitTo(ref)
	if unresolved != nil {
		r.report(unresolved)
	}
	return split
}

func (r *ruleReader) splitTo(ref gatewayv1.BackendObjectReference) (split route.Split, unresolved *problem.Problem) {
	to := referentOf(ref.Group, ptr.Deref(ref.Kind, "Service"), ref.Namespace, ref.Name, r.Name)
	if to.kind != "Service" || (to.group != "" && to.group != backend.ServingGroup) {
		return split, problem.New(problem.InvalidKind, "%s is neither a Service nor a Knative Service, whose group is %s", to, backend.ServingGroup)
	}
	if unresolved = checkGrant(r.Name, to, r.grants); unresolved != nil {
		return split, unresolved
	}
	if to.group == backend.ServingGroup || backend.StandsForKnative(to.NamespacedName, r.services) {
		return route.Split{Knative: to.NamespacedName}, nil
	}
	if ref.Port == nil {
		return split, problem.New(problem.PortMissing, "%s needs a port; a Knative Service needs none, but the group %s", to, backend.ServingGroup)
	}
	resolved, unresolved := backend.ResolvePlain(to.NamespacedName, intstr.FromInt32(*ref.Port), r.grpc != nil, r.services, r.cfg)
	return route.SplitTo(resolved), unresolved
}

// readMirror returns none if the mirror cannot be served. The rest of the rule still is.
func (r *ruleReader) readMirror(spec *gatewayv1.HTTPRequestMirrorFilter) []route.Mirror {
	share := gatewayv1.Fraction{Numerator: ptr.Deref(spec.Percent, 100)}
	if spec.Fraction != nil {
		share = *spec.Fraction
	}
	part, whole := int64(share.Numerator), int64(ptr.Deref(share.Denominator, 100))
	switch split := r.resolve(spec.BackendRef); {
	case part < 0 || whole < 1 || part > whole:
		r.refuse("a mirror's share is %d in %d", part, whole)
	case split.Knative.Name != "" || split.Revision.Name != "": // A copy would reach it without meeting its guards.
		r.report(problem.New(problem.ForbiddenBackend, "requests cannot be mirrored to a Knative Service or its revisions"))
	case split.IsUsable():
		return []route.Mirror{{Backend: split.Backend, PerMillion: uint32(part * million / whole)}}
	}
	return nil
}
