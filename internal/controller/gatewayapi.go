package controller

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/kourier/kourier/internal/gatewayapi"
	"github.com/kourier/kourier/internal/owner"
)

// apiIndex has the Gateway API's objects, of every controller. Gateways and routes are by their owners' names.
type apiIndex struct {
	classes  map[string]*gatewayv1.GatewayClass
	gateways map[types.NamespacedName]*gateway
	routes   map[types.NamespacedName]*apiRoute
	// sets has the ListenerSets that name each Gateway. They are among the gateways too.
	sets map[types.NamespacedName]users
	// These two are by namespace.
	grants     map[string][]*gatewayv1.ReferenceGrant
	namespaces map[string]map[string]string
}

func newAPIIndex() apiIndex {
	return apiIndex{
		classes: map[string]*gatewayv1.GatewayClass{}, gateways: map[types.NamespacedName]*gateway{}, routes: map[types.NamespacedName]*apiRoute{},
		sets: map[types.NamespacedName]users{}, grants: map[string][]*gatewayv1.ReferenceGrant{}, namespaces: map[string]map[string]string{},
	}
}

// gatewayAPI follows the switch, and records the API's objects. The loop translates and judges them like Ingresses, by gateways.go and routes.go.
//
// While a watch lags, a ReferenceGrant or a namespace's label still takes effect at once.
type gatewayAPI struct {
	feature
	gateways *gateways
	routes   *routes
}

func (a *gatewayAPI) follow(on bool) {
	if a.turn(on) {
		a.markAll()
	}
	a.takeEdits()
}

// markAll has every status judged, and every Service whose Gateway may have gone.
func (a *gatewayAPI) markAll() {
	a.unjudged.add(slices.Concat(a.index.api.owners(), a.gateways.book.Gateways())...)
	for name := range a.index.api.classes {
		a.unjudged.add(owner.GatewayClass.Name("", name))
	}
}

func (x apiIndex) owners() []types.NamespacedName {
	return slices.AppendSeq(slices.Collect(maps.Keys(x.gateways)), maps.Keys(x.routes))
}

// record passes over objects of other kinds.
func (a *gatewayAPI) record(object metav1.Object, exists bool) {
	x := a.index
	switch o := object.(type) {
	case *gatewayv1.ReferenceGrant:
		grants := slices.DeleteFunc(x.api.grants[o.Namespace], func(other *gatewayv1.ReferenceGrant) bool { return other.Name == o.Name })
		if exists {
			grants = append(grants, o)
		}
		if x.api.grants[o.Namespace] = grants; len(grants) == 0 {
			delete(x.api.grants, o.Namespace)
		}
		a.marks.stale.add(x.users[inNamespace(grantsKind, o.Namespace)]...)
	case *corev1.Namespace:
		if !exists || !maps.Equal(x.api.namespaces[o.Name], o.Labels) {
			a.marks.stale.add(x.users[inNamespace(labelsKind, o.Name)]...)
		}
		if x.api.namespaces[o.Name] = o.Labels; !exists {
			delete(x.api.namespaces, o.Name)
		}
	default:
		if name, isOwner := gatewayapi.NameOf(object); isOwner {
			a.edits[name] = edit{object, exists}
		}
	}
}

// takeEdits puts those that have waited in the index, unless a watch lags.
func (a *gatewayAPI) takeEdits() {
	for name, each := range a.dueEdits() {
		switch o := each.object.(type) {
		case *gatewayv1.GatewayClass:
			a.gateways.setClass(o.Name, orNil(o, each.exists))
		case *gatewayv1.Gateway:
			a.gateways.set(name, orNil(o, each.exists))
		case *gatewayv1.ListenerSet:
			a.gateways.setListenerSet(name, orNil(o, each.exists))
		default:
			a.routes.set(name, orNil(gatewayapi.RouteOf(o), each.exists))
		}
		a.unjudged.add(name)
	}
}

// judgeMarked takes the routes first, since a Gateway's status counts them.
func (a *gatewayAPI) judgeMarked() {
	if a.lags() {
		return
	}
	var others names
	for name := range a.unjudged.take() {
		if owner.KindOf(name).IsRoute() {
			others.add(a.routes.judge(name)...)
		} else {
			others.add(name)
		}
	}
	for name := range others {
		a.gateways.judge(name)
	}
}
