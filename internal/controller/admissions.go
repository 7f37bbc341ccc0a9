package controller

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/kourier/kourier/internal/gatewayapi"
	"github.com/kourier/kourier/internal/hosts"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/room"
	"github.com/kourier/kourier/internal/snapshot"
	"github.com/kourier/kourier/internal/status"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/generator"
)

// admissions leaves out the new Ingresses, routes and Gateways that the gateways have no room for.
//
// Near the limit, the order in which a replica hears of them matters. So the leader's decision is kept in each status, where it
// binds the others and outlasts a restart. An Ingress that has been given a place keeps it, whatever it comes to cost.
type admissions struct {
	*core
	room room.Room
	// limits has the memory limit of each gateway's pod, or 0.
	limits map[string]int64
	// seenPod means that there has been one since the start.
	seenPod bool
	// waiting has the cost of each Ingress that is left out. due means that some may fit by now.
	waiting map[types.NamespacedName]int64
	due     bool
	// hasOurAddress is so of a Kubernetes Ingress that has been given a place. Its status cannot record a refusal.
	hasOurAddress func(*networkingv1.Ingress) bool
}

// leftOut is what is served of an Ingress that waits. The message has no figures, since each change would rewrite every such status.
var leftOut = snapshot.Encoded{Result: generator.Result{Hash: "none", Problems: []problem.Problem{{
	Reason: problem.GatewaysFull,
	Message: "it is not served until the gateways' memory has room for it. The namespace that uses most is refused first. " +
		"Delete services that are not needed, or have the operator raise the gateways' memory limit",
}}}}

// setPod takes nil for one that was deleted.
func (a *admissions) setPod(name string, pod *corev1.Pod) {
	delete(a.limits, name)
	if pod != nil && pod.DeletionTimestamp == nil && pod.Status.Phase != corev1.PodFailed && pod.Status.Phase != corev1.PodSucceeded {
		a.limits[name] = gatewayLimit(pod.Spec)
		a.due, a.seenPod = a.due || !a.seenPod, true
	}
	if len(a.limits) == 0 { // They are being replaced. The last limit stays, or all that waits would get a place for good.
		return
	}
	smallest := int64(0)
	for _, limit := range a.limits {
		smallest = smallerLimit(smallest, limit)
	}
	a.due, a.room.Limit = a.due || smallest != a.room.Limit, smallest
}

// reserve keeps room for what the settings themselves cost. It frees some only once every Ingress has its cost under
// the new settings: without slots certificates cost more, and a place that was given too early is for good.
func (a *admissions) reserve(cfg *config.Config) {
	if cost := generator.SettingsMemory(cfg); cost > a.room.Reserved {
		a.room.Reserved = cost
	} else if cost < a.room.Reserved && len(a.marks.bulk) == 0 {
		a.room.Reserved, a.due = cost, true
	}
}

// smallerLimit takes 0 for no limit.
func smallerLimit(a, b int64) int64 { return cmp.Or(min(a, b), max(a, b)) }

func gatewayLimit(pod corev1.PodSpec) (limit int64) {
	for _, container := range pod.Containers {
		if container.Name == config.GatewayContainer || len(pod.Containers) == 1 {
			limit = container.Resources.Limits.Memory().Value()
		}
	}
	if pod.Resources != nil {
		limit = smallerLimit(limit, pod.Resources.Limits.Memory().Value())
	}
	return limit
}

func (a *admissions) placeOf(name types.NamespacedName) status.Place {
	switch object := a.objectOf(name).(type) {
	case *v1alpha1.Ingress:
		return a.statuses.PlaceOf(object)
	case *networkingv1.Ingress:
		if a.hasOurAddress(object) {
			return status.Placed
		}
		return status.Undecided
	case *gatewayv1.Gateway:
		accepted, _ := gatewayapi.Recorded(object)
		return status.PlaceIn(accepted)
	default:
		return status.PlaceIn(cmp.Or(a.index.api.routes[name].object, &gatewayapi.Route{}).Acceptances(gatewayapi.Controller(a.Environment))...)
	}
}

// objectOf returns an empty one for an object that has just been deleted.
func (a *admissions) objectOf(name types.NamespacedName) metav1.Object {
	if ing := a.index.ingresses[name]; ing != nil {
		return ing.object
	}
	if ing := a.index.kube.ingresses[name]; ing != nil {
		return cmp.Or(ing.object, &networkingv1.Ingress{})
	}
	if g := a.index.api.gateways[name]; g != nil {
		return cmp.Or(g.object, &gatewayv1.Gateway{})
	}
	return cmp.Or(a.index.api.routes[name].object, &gatewayapi.Route{Meta: &metav1.ObjectMeta{}}).Meta
}

// admit reports whether a translation is to be served. If not, the Ingress waits.
func (a *admissions) admit(name types.NamespacedName, cost int64) bool {
	delete(a.waiting, name)
	switch {
	case a.placeOf(name) == status.Placed:
		return true
	case a.isBarred(name):
	case a.room.Has(name) || a.room.Limit == 0 || cost == 0:
		return true
	case !a.running: // Those with a place are counted before any other is let in.
		a.due = true
	case a.due && len(a.waiting) > 0: // Room has been freed, and older ones come first.
	case a.room.Fits(name.Namespace, cost):
		return true
	}
	a.waiting[name] = cost
	return false
}

// isBarred reports whether an Ingress has been refused, and this replica is not the one to change that. Only the leader is, and only
// once it has seen a gateway: a place is for good, so one failed list of pods must not give one to all that wait.
func (a *admissions) isBarred(name types.NamespacedName) bool {
	return a.placeOf(name) == status.Refused && (!a.seenPod || !a.index.source.Leads(name))
}

// charge notes what is served for an Ingress.
func (a *admissions) charge(name types.NamespacedName, cost int64) {
	a.due = a.room.Set(name, cost) || a.due
}

// reconsider marks an Ingress whose status, or whose leader, may now say otherwise than what is served.
func (a *admissions) reconsider(name types.NamespacedName) {
	if _, waits := a.waiting[name]; (waits && a.placeOf(name) == status.Placed) || (!waits && a.isBarred(name)) {
		a.marks.stale.add(name)
	}
}

// review gives room to those that wait, the oldest first, and reports whether it has marked any.
func (a *admissions) review() (marked bool) {
	a.Metrics.Room(a.room.Used(), a.room.Size())
	if !a.due {
		return false
	}
	a.due = false
	fits := func(name types.NamespacedName) bool {
		return a.room.Fits(name.Namespace, a.waiting[name]) && !a.isBarred(name)
	}
	hopeful := slices.DeleteFunc(slices.Collect(maps.Keys(a.waiting)), func(name types.NamespacedName) bool { return !fits(name) })
	slices.SortFunc(hopeful, func(one, other types.NamespacedName) int {
		return cmp.Or(a.objectOf(one).GetCreationTimestamp().Compare(a.objectOf(other).GetCreationTimestamp().Time), hosts.Compare(one, other))
	})
	for _, name := range hopeful {
		if fits(name) {
			a.room.Set(name, a.waiting[name])
			a.marks.stale.add(name)
			marked = true
		}
	}
	return marked
}

// RoomReport is what the configuration is estimated to cost a gateway, in bytes.
type RoomReport struct {
	// Limit is that of the smallest gateway, and Size the part of it for the configuration. They are 0 if no limit is known.
	Limit   int64      `json:"gatewayLimitBytes"`
	Size    int64      `json:"sizeBytes"`
	Used    int64      `json:"usedBytes"`
	Largest []room.Use `json:"largestNamespaces"`
}

func (a *admissions) report() RoomReport {
	const shown = 3
	return RoomReport{a.room.Limit, a.room.Size(), a.room.Used(), a.room.Largest(shown)}
}
