package gatewayapi

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/kourier/kourier/internal/owner"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/typed"
)

// Grants finds the ReferenceGrants of a namespace.
type Grants interface {
	GrantsIn(namespace string) []*gatewayv1.ReferenceGrant
}

// referent is an object that a route or a Gateway names. The group of Kubernetes' own kinds is empty.
type referent struct {
	group, kind string
	types.NamespacedName
}

func referentOf(group *gatewayv1.Group, kind gatewayv1.Kind, namespace *gatewayv1.Namespace, name gatewayv1.ObjectName, from types.NamespacedName) referent {
	in := string(ptr.Deref(namespace, gatewayv1.Namespace(from.Namespace)))
	return referent{string(ptr.Deref(group, "")), string(kind), types.NamespacedName{Namespace: in, Name: string(name)}}
}

func (r referent) String() string {
	return strings.TrimSuffix(r.kind+"."+r.group, ".") + " " + typed.Quote(r.NamespacedName.String())
}

// checkGrant says the same whether or not the object exists, since that is the other namespace's business.
func checkGrant(from types.NamespacedName, to referent, grants Grants) *problem.Problem {
	if from.Namespace == to.Namespace {
		return nil
	}
	kind := owner.KindOf(from)
	isFrom := func(f gatewayv1.ReferenceGrantFrom) bool {
		return f.Group == gatewayv1.GroupName && string(f.Kind) == string(kind) && string(f.Namespace) == from.Namespace
	}
	isTo := func(t gatewayv1.ReferenceGrantTo) bool {
		return string(t.Group) == to.group && string(t.Kind) == to.kind && (t.Name == nil || string(*t.Name) == to.Name)
	}
	for _, grant := range grants.GrantsIn(to.Namespace) {
		if slices.ContainsFunc(grant.Spec.From, isFrom) && slices.ContainsFunc(grant.Spec.To, isTo) {
			return nil
		}
	}
	return problem.New(problem.RefNotPermitted, "no ReferenceGrant lets the %ss of namespace %q name %s", kind, from.Namespace, to)
}
