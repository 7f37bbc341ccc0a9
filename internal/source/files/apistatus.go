package files

import (
	"cmp"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/kourier/kourier/internal/gatewayapi"
	"github.com/kourier/kourier/internal/owner"
	"github.com/kourier/kourier/internal/source"
)

// admitAPIObject is admit for a GatewayClass, a Gateway or a route. It returns any other object as it is. stored may be nil.
func (m *Memory) admitAPIObject(stored, written metav1.Object) metav1.Object {
	if _, hasStatus := gatewayapi.NameOf(written); !hasStatus || !m.live {
		return written
	}
	next := withStatusOf(stored, written)
	if next.SetGeneration(1); stored != nil {
		if next.SetGeneration(stored.GetGeneration()); !reflect.DeepEqual(next, stored) {
			next.SetGeneration(stored.GetGeneration() + 1)
		}
	}
	return next
}

// withStatusOf returns a copy of an object with the status of another of its kind, or with none if that is nil.
func withStatusOf(other, object metav1.Object) metav1.Object {
	switch o := object.(type) {
	case *gatewayv1.GatewayClass:
		next := *o
		from, _ := other.(*gatewayv1.GatewayClass)
		next.Status = cmp.Or(from, &gatewayv1.GatewayClass{}).Status
		return &next
	case *gatewayv1.Gateway:
		next := *o
		from, _ := other.(*gatewayv1.Gateway)
		next.Status = cmp.Or(from, &gatewayv1.Gateway{}).Status
		return &next
	case *gatewayv1.ListenerSet:
		next := *o
		from, _ := other.(*gatewayv1.ListenerSet)
		next.Status = cmp.Or(from, &gatewayv1.ListenerSet{}).Status
		return &next
	default:
		if other == nil {
			return gatewayapi.RouteOf(o).WithStatus(gatewayv1.RouteStatus{})
		}
		return gatewayapi.RouteOf(o).WithStatus(gatewayapi.RouteOf(other).Status)
	}
}

// WriteAPIStatus implements controller.Source.
func (m *Memory) WriteAPIStatus(object metav1.Object) {
	m.mu.Lock()
	defer m.mu.Unlock()
	name, _ := gatewayapi.NameOf(object)
	key := owner.Describe(name)
	stored := m.objects[key]
	if stored == nil || stored.GetGeneration() != object.GetGeneration() {
		return
	}
	if now := gatewayapi.Summary(object); now != "" && now != gatewayapi.Summary(stored) {
		m.log.Infof("%s is %s", key, now)
	}
	m.objects[key] = object
	m.sink.Change(nil, []metav1.Object{object})
}

// Follow implements controller.Source. A feature's objects are sent anyway.
func (*Memory) Follow(source.Feature, bool) []source.Watch { return nil }

// ApplyService implements controller.Source. A Gateway has none here: the gateway listens on its ports.
func (*Memory) ApplyService(*corev1.Service) {}

// DeleteService implements controller.Source.
func (*Memory) DeleteService(*corev1.Service) {}
