package controller

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/kourier/kourier/internal/gatewayapi"
	"github.com/kourier/kourier/internal/owner"
	"github.com/kourier/kourier/internal/source"
)

// apiIndex has the Gateway API's objects, of every controller. Gateways and routes are by their owners' names.
type apiIndex struct {
	classes  map[string]*gatewayv1.GatewayClass
	gateways map[types.NamespacedName]*gateway
	routes   map[types.NamespacedName]*apiRoute
	// These two are by namespace.
	grants     map[string][]*gatewayv1.ReferenceGrant
	namespaces map[string]map[string]string
}

func newAPIIndex() apiIndex {
	return apiIndex{
		classes: map[string]*gatewayv1.GatewayClass{}, gateways: map[types.NamespacedName]*gateway{}, routes: map[types.NamespacedName]*apiRoute{},
		grants: map[string][]*gatewayv1.ReferenceGrant{}, namespaces: map[string]map[string]string{},
	}
}

// gatewayAPI follows the switch, and records the API's objects. The loop translates and judges them like Ingresses, by gateways.go and routes.go.
//
// While one of its watches lags, the edits of classes, Gateways and routes wait, and so do their statuses. What is
// served still follows Knative and Services, and a ReferenceGrant or a namespace's label takes effect at once.
type gatewayAPI struct {
	*core
	watches  *watches
	gateways *gateways
	routes   *routes
	on       bool
	// edits has the latest event of each object that waits, and unjudged the objects whose status does.
	edits    map[types.NamespacedName]edit
	unjudged names
}

type edit struct {
	object metav1.Object
	exists bool
}

// follow starts or stops the watches.
func (a *gatewayAPI) follow(on bool) {
	if on == a.on {
		return
	}
	a.on = on
	for _, watch := range source.GatewayAPI {
		a.watches.forget(watch)
	}
	for _, watch := range a.index.source.FollowGatewayAPI(on) {
		a.watches.startLag(watch, true)
	}
	a.markAll()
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

func (a *gatewayAPI) lags() bool { return a.on && a.watches.anyLags(source.GatewayAPI...) }

// doubts reports whether another replica may know more of what one of some watches shows. A refusal does not
// count: all replicas have the same rights, and no gateway that reconnects would get Knative's changes from any.
func (a *gatewayAPI) doubts(behind []source.Watch) bool {
	return a.on && slices.ContainsFunc(source.GatewayAPI, func(watch source.Watch) bool {
		lag := a.watches.lags[watch]
		return (lag != nil || slices.Contains(behind, watch)) && (lag == nil || !apierrors.IsForbidden(lag.cause))
	})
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
	if len(a.edits) == 0 || a.lags() {
		return
	}
	for name, each := range a.edits {
		switch o := each.object.(type) {
		case *gatewayv1.GatewayClass:
			a.gateways.setClass(o.Name, orNil(o, each.exists))
		case *gatewayv1.Gateway:
			a.gateways.set(name, orNil(o, each.exists))
		default:
			a.routes.set(name, orNil(gatewayapi.RouteOf(o), each.exists))
		}
		a.unjudged.add(name)
	}
	a.edits = map[types.NamespacedName]edit{}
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
