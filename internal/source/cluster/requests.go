package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"

	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

// fieldManager is ours in the objects that we apply.
const fieldManager = "kourier"

// requests are the writes for one feature. Only the latest under each name is kept.
type requests struct {
	writes queue

	mu      sync.Mutex
	pending map[types.NamespacedName]*request
}

type request struct {
	send func(context.Context) error
}

func newRequests(log *zap.SugaredLogger) *requests {
	return &requests{writes: newQueue(log), pending: map[types.NamespacedName]*request{}}
}

// add takes an owner's name for a status, and the object's own otherwise.
func (r *requests) add(name types.NamespacedName, send func(context.Context) error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pending[name] = &request{send}
	r.writes.Add(name)
}

// drop is for a replica that has lost a lease, or whose feature is off. The controller asks again for what is still its job.
func (r *requests) drop() {
	r.mu.Lock()
	defer r.mu.Unlock()
	clear(r.pending)
}

func (r *requests) run(ctx context.Context) {
	r.writes.work(ctx, "Cannot write an object", func(ctx context.Context, name types.NamespacedName) error {
		r.mu.Lock()
		next := r.pending[name]
		r.mu.Unlock()
		if next == nil {
			return nil
		}
		// After a conflict the watch brings the newer version, and the controller asks again.
		if err := next.send(ctx); err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			return err
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.pending[name] == next {
			delete(r.pending, name)
		}
		return nil
	})
}

// patchStatus writes an object's status. A patch needs none of the metadata that the mirror has dropped.
func patchStatus(ctx context.Context, client rest.Interface, resource string, object metav1.Object) error {
	var parts struct {
		Status json.RawMessage `json:"status"`
	}
	whole, err := json.Marshal(object)
	if err == nil {
		err = json.Unmarshal(whole, &parts)
	}
	if err != nil {
		return err
	}
	// The status was judged for this version, so the write must conflict if there is a newer one.
	patch := fmt.Appendf(nil, `[{"op":"replace","path":"/metadata/resourceVersion","value":%q},{"op":"add","path":"/status","value":%s}]`, object.GetResourceVersion(), parts.Status)
	return client.Patch(types.JSONPatchType).NamespaceIfScoped(object.GetNamespace(), object.GetNamespace() != "").Resource(resource).
		Name(object.GetName()).SubResource("status").Body(patch).Do(ctx).Error()
}
