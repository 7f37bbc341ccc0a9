package cluster

import (
	"context"
	"encoding/json"
	"reflect"
	"slices"
	"sync"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/internal/status"
)

// upstreamFinalizer is on the Ingresses that upstream Kourier has served. We need none.
const upstreamFinalizer = "ingresses.networking.internal.knative.dev"

// writer makes all the writes to Ingresses. Only the latest wish for each is kept.
type writer struct {
	client   rest.Interface
	metadata metadata.Getter
	events   corev1client.EventInterface
	leads    func(types.NamespacedName) bool
	writes   queue

	mu     sync.Mutex
	wishes map[types.NamespacedName]*wish
}

// wish is a status for one version of an Ingress or, without a status, the removal of its finalizer.
type wish struct {
	ingress *v1alpha1.Ingress
	status  *v1alpha1.IngressStatus
}

func newWriter(client rest.Interface, names metadata.Interface, builtIn kubernetes.Interface, leads func(types.NamespacedName) bool, log *zap.SugaredLogger) *writer {
	return &writer{
		client: client, metadata: names.Resource(v1alpha1.SchemeGroupVersion.WithResource("ingresses")), events: builtIn.CoreV1().Events(""),
		leads: leads, writes: newQueue(log), wishes: map[types.NamespacedName]*wish{},
	}
}

// WriteStatus implements controller.Source.
func (w *writer) WriteStatus(ing *v1alpha1.Ingress, next v1alpha1.IngressStatus) {
	w.add(&wish{ing, &next})
}

func (w *writer) release(ing *v1alpha1.Ingress) {
	if slices.Contains(ing.Finalizers, upstreamFinalizer) {
		w.add(&wish{ingress: ing})
	}
}

func (w *writer) add(next *wish) {
	name := nameOf(next.ingress)
	w.mu.Lock()
	defer w.mu.Unlock()
	// The controller may ask for a status before it has seen the deletion.
	if pending := w.wishes[name]; pending == nil || pending.status != nil || next.status == nil || pending.ingress.UID != next.ingress.UID {
		w.wishes[name] = next
		w.writes.Add(name)
	}
}

func (w *writer) run(ctx context.Context) {
	broadcaster := record.NewBroadcaster(record.WithContext(ctx))
	broadcaster.StartRecordingToSink(&corev1client.EventSinkImpl{Interface: w.events})
	defer broadcaster.Shutdown()
	recorder := broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: Component})

	w.writes.work(ctx, "Cannot update an Ingress", func(ctx context.Context, name types.NamespacedName) error {
		w.mu.Lock()
		next := w.wishes[name]
		w.mu.Unlock()
		var err error
		switch {
		case next == nil || !w.leads(name):
		case next.status == nil:
			err = w.removeFinalizer(ctx, next.ingress)
		case !reflect.DeepEqual(*next.status, next.ingress.Status):
			err = w.updateStatus(ctx, next, recorder)
		}
		// After a conflict the watch brings the newer version, and the controller asks again.
		if err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			return err
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.wishes[name] == next {
			delete(w.wishes, name)
		}
		return nil
	})
}

func (w *writer) updateStatus(ctx context.Context, next *wish, recorder record.EventRecorder) error {
	ing := next.ingress
	whole, err := w.wholeMetadata(ctx, ing)
	if err != nil {
		return err
	}
	// The status subresource ignores the spec, and the answer is not worth decoding.
	err = w.client.Put().Namespace(ing.Namespace).Resource("ingresses").Name(ing.Name).SubResource("status").
		Body(&v1alpha1.Ingress{ObjectMeta: whole, Status: *next.status}).Do(ctx).Error()
	before, after := status.Read(&ing.Status), status.Read(next.status)
	if err != nil || before == after {
		return err
	}
	w.writes.log.Infow("An Ingress's status changed", "ingress", nameOf(ing).String(), "status", after.String())
	if after.Ready != corev1.ConditionUnknown && after.Reason != "" {
		recorder.Event(&corev1.ObjectReference{
			APIVersion: v1alpha1.SchemeGroupVersion.String(), Kind: "Ingress", Namespace: ing.Namespace, Name: ing.Name, UID: ing.UID,
		}, corev1.EventTypeWarning, after.Reason, after.Message)
	}
	return nil
}

// wholeMetadata is needed because the API server takes whatever a status write lacks out of managedFields. It leaves
// the label or annotation itself in place, and server-side apply could then never remove it.
func (w *writer) wholeMetadata(ctx context.Context, ing *v1alpha1.Ingress) (metav1.ObjectMeta, error) {
	if keepsMetadata(ing) {
		return ing.ObjectMeta, nil
	}
	stored, err := w.metadata.Namespace(ing.Namespace).Get(ctx, ing.Name, metav1.GetOptions{})
	if err != nil {
		return metav1.ObjectMeta{}, err
	}
	// The status was judged for our version, so the write must conflict if this one is newer.
	stored.ResourceVersion, stored.ManagedFields = ing.ResourceVersion, nil
	return stored.ObjectMeta, nil
}

func (w *writer) removeFinalizer(ctx context.Context, ing *v1alpha1.Ingress) error {
	var patch struct {
		Metadata struct {
			Finalizers      []string `json:"finalizers"`
			ResourceVersion string   `json:"resourceVersion"`
		} `json:"metadata"`
	}
	patch.Metadata.Finalizers = slices.DeleteFunc(slices.Clone(ing.Finalizers), func(name string) bool { return name == upstreamFinalizer })
	patch.Metadata.ResourceVersion = ing.ResourceVersion
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	return w.client.Patch(types.MergePatchType).Namespace(ing.Namespace).Resource("ingresses").Name(ing.Name).Body(body).Do(ctx).Error()
}
