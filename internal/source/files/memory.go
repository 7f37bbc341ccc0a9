package files

import (
	"context"
	"maps"
	"net/netip"
	"reflect"
	"sync"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"knative.dev/networking/pkg/apis/networking"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/internal/probe"
	"github.com/kourier/kourier/internal/source"
	"github.com/kourier/kourier/internal/status"
	"github.com/kourier/kourier/pkg/config"
)

// Sink takes the objects; see controller.Controller.
type Sink interface {
	Change(deleted, set []metav1.Object)
	Synced()
}

// Memory stands in for the API server: it holds objects and their statuses, and implements controller.Source.
type Memory struct {
	env  config.Environment
	sink Sink
	log  *zap.SugaredLogger
	// live means that statuses are this process's own. Otherwise they are read as written, and never changed.
	live bool

	mu      sync.Mutex
	objects map[string]metav1.Object
}

// NewMemory returns a source of fixed objects.
func NewMemory(env config.Environment, sink Sink) *Memory { return &Memory{env: env, sink: sink} }

// Replace makes these all the objects, and tells the sink what differs.
func (m *Memory) Replace(objects []Object) {
	m.mu.Lock()
	defer m.mu.Unlock()
	before := m.objects
	m.objects = make(map[string]metav1.Object, len(objects))
	var deleted, set []metav1.Object
	for _, object := range objects {
		key := object.String()
		next := m.admitAPIObject(before[key], object.Object)
		if ing, ok := next.(*v1alpha1.Ingress); ok {
			stored, _ := before[key].(*v1alpha1.Ingress)
			next = m.admit(stored, ing)
		}
		m.objects[key] = next
		if !reflect.DeepEqual(before[key], next) {
			set = append(set, next)
		}
	}
	for key, object := range before {
		if m.objects[key] == nil {
			deleted = append(deleted, object)
		}
	}
	m.sink.Change(deleted, set)
	m.sink.Synced()
}

// admit gives a written Ingress what it gets in a cluster: our class if it has none, and the generation
// and status that follow from the stored version, if any.
func (m *Memory) admit(stored, written *v1alpha1.Ingress) *v1alpha1.Ingress {
	next := *written // The spec is shared, as nothing changes it.
	if m.env.Standalone && next.Annotations[networking.IngressClassAnnotationKey] == "" {
		next.Annotations = maps.Clone(next.Annotations)
		metav1.SetMetaDataAnnotation(&next.ObjectMeta, networking.IngressClassAnnotationKey, m.env.IngressClass)
	}
	switch {
	case !m.live:
	case stored == nil:
		next.Generation, next.Status = 1, v1alpha1.IngressStatus{}
	case reflect.DeepEqual(stored.Spec, next.Spec):
		next.Generation, next.Status = stored.Generation, stored.Status
	default:
		next.Generation, next.Status = stored.Generation+1, stored.Status
	}
	return &next
}

// FollowSecret implements controller.Source.
func (m *Memory) FollowSecret(name types.NamespacedName) {
	m.mu.Lock()
	defer m.mu.Unlock()
	absent := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: name.Namespace, Name: name.Name}}
	if secret := m.objects[Object{Object: absent, Kind: "Secret"}.String()]; secret != nil {
		m.sink.Change(nil, []metav1.Object{secret})
	} else {
		m.sink.Change([]metav1.Object{absent}, nil)
	}
}

// ForgetSecret implements controller.Source. Every change is sent anyway.
func (*Memory) ForgetSecret(types.NamespacedName) {}

// Gateways implements controller.Source. The one gateway is on this machine, at the first address that it listens on.
func (*Memory) Gateways(cfg *config.Config, _ []netip.Addr) []netip.Addr {
	return []netip.Addr{probe.OwnAddress(cfg.ListenAddresses)}
}

// Refresh implements controller.Source. No other replica can have seen more of these objects.
func (*Memory) Refresh(context.Context, bool) (bool, []source.Watch) { return true, nil }

// Announce implements controller.Source. The log has the statuses of Knative's Ingresses, which say the same.
func (m *Memory) Announce(ing metav1.Object, remarks []source.Remark) {
	if _, ofKubernetes := ing.(*networkingv1.Ingress); ofKubernetes {
		for _, remark := range remarks {
			m.log.Infof("%s: %s: %s", Object{Object: ing, Kind: KubernetesIngress}, remark.Reason, remark.Message)
		}
	}
}

// Leads implements controller.Source.
func (m *Memory) Leads(types.NamespacedName) bool { return m.live }

// WriteStatus implements controller.Source.
func (m *Memory) WriteStatus(ing *v1alpha1.Ingress, written v1alpha1.IngressStatus) {
	m.mu.Lock()
	defer m.mu.Unlock()
	key := Object{Object: ing, Kind: "Ingress"}.String()
	stored, _ := m.objects[key].(*v1alpha1.Ingress)
	if stored == nil || stored.Generation != ing.Generation {
		return
	}
	if verdict := status.Read(&written); verdict != status.Read(&stored.Status) || written.ObservedGeneration != stored.Status.ObservedGeneration {
		m.log.Infof("%s is %s", key, verdict)
	}
	next := *stored
	next.Status = written
	m.objects[key] = &next
	m.sink.Change(nil, []metav1.Object{&next})
}
