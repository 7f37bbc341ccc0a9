package files

import (
	"reflect"
	"sync"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/internal/kube"
)

// Sink takes the objects; see controller.Controller.
type Sink interface {
	Change(deleted, set []metav1.Object)
	Synced()
}

// Memory stands in for the API server: it holds objects and their statuses, and implements controller.Source.
type Memory struct {
	sink Sink
	log  *zap.SugaredLogger
	// live means that statuses are this process's own. Otherwise they are read as written, and never changed.
	live bool

	mu      sync.Mutex
	objects map[string]metav1.Object
}

// NewMemory returns a source of fixed objects.
func NewMemory(sink Sink) *Memory { return &Memory{sink: sink} }

// Replace makes these all the objects, and tells the sink what differs.
func (m *Memory) Replace(objects []Object) {
	m.mu.Lock()
	defer m.mu.Unlock()
	before := m.objects
	m.objects = make(map[string]metav1.Object, len(objects))
	var deleted, set []metav1.Object
	for _, object := range objects {
		key, next := object.String(), object.Object
		if ing, ok := next.(*v1alpha1.Ingress); ok && m.live {
			stored, _ := before[key].(*v1alpha1.Ingress)
			next = succeed(stored, ing)
		}
		if m.objects[key] = next; !reflect.DeepEqual(before[key], next) {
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

// succeed gives a written Ingress the generation and status that follow from the stored one, if any.
func succeed(stored, written *v1alpha1.Ingress) *v1alpha1.Ingress {
	next := *written
	next.Generation, next.Status = 1, v1alpha1.IngressStatus{}
	if stored != nil {
		next.Generation, next.Status = stored.Generation, stored.Status
		if !reflect.DeepEqual(stored.Spec, next.Spec) {
			next.Generation++
		}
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

// Leads implements controller.Source.
func (m *Memory) Leads(types.NamespacedName) bool { return m.live }

// WriteStatus implements controller.Source.
func (m *Memory) WriteStatus(ing *v1alpha1.Ingress, status v1alpha1.IngressStatus) {
	m.mu.Lock()
	defer m.mu.Unlock()
	key := Object{Object: ing, Kind: "Ingress"}.String()
	stored, _ := m.objects[key].(*v1alpha1.Ingress)
	if stored == nil || stored.Generation != ing.Generation {
		return
	}
	if state := kube.StateOf(&status); state != kube.StateOf(&stored.Status) || status.ObservedGeneration != stored.Status.ObservedGeneration {
		m.log.Infof("%s is %s", key, state)
	}
	next := *stored
	next.Status = status
	m.objects[key] = &next
	m.sink.Change(nil, []metav1.Object{&next})
}
