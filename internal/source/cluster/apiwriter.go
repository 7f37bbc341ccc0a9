package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/kourier/kourier/internal/gatewayapi"
	"github.com/kourier/kourier/internal/owner"
	"github.com/kourier/kourier/internal/source"
)

// fieldManager is ours in the Services that we apply.
const fieldManager = "kourier"

// apiWriter writes the statuses of the Gateway API's objects, and the Services of Gateways. Only the latest request for each is kept.
type apiWriter struct {
	client   rest.Interface
	services corev1client.ServicesGetter
	writes   queue

	mu sync.Mutex
	// requests are by an owner's name for a status, and by its own for a Service.
	requests map[types.NamespacedName]*apiRequest
}

type apiRequest struct {
	send func(context.Context) error
}

// WriteAPIStatus implements controller.Source. A patch needs none of the metadata that the mirror has dropped.
func (w *apiWriter) WriteAPIStatus(object metav1.Object) {
	name, _ := gatewayapi.NameOf(object)
	resource := map[owner.Kind]source.Watch{
		owner.GatewayClass: source.GatewayClasses, owner.Gateway: source.Gateways, owner.HTTPRoute: source.HTTPRoutes, owner.GRPCRoute: source.GRPCRoutes,
	}[owner.KindOf(name)]
	w.add(name, func(ctx context.Context) error {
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
		return w.client.Patch(types.JSONPatchType).NamespaceIfScoped(name.Namespace, name.Namespace != "").Resource(string(resource)).
			Name(object.GetName()).SubResource("status").Body(patch).Do(ctx).Error()
	})
}

// ApplyService implements controller.Source. It leaves the fields that others have set, such as node ports.
func (w *apiWriter) ApplyService(service *corev1.Service) {
	w.add(nameOf(service), func(ctx context.Context) error {
		applied := *service
		applied.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Service"}
		body, err := json.Marshal(applied)
		if err == nil {
			_, err = w.services.Services(service.Namespace).Patch(ctx, service.Name, types.ApplyPatchType, body, metav1.PatchOptions{FieldManager: fieldManager, Force: new(true)})
		}
		return err
	})
}

// DeleteService implements controller.Source.
func (w *apiWriter) DeleteService(service *corev1.Service) {
	w.add(nameOf(service), func(ctx context.Context) error {
		return w.services.Services(service.Namespace).Delete(ctx, service.Name, *metav1.NewRVDeletionPrecondition(service.ResourceVersion))
	})
}

func (w *apiWriter) add(name types.NamespacedName, send func(context.Context) error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.requests[name] = &apiRequest{send}
	w.writes.Add(name)
}

// dropRequests is for a replica that has lost a lease, or whose Gateway API is off. The controller asks again for what is still its job.
func (w *apiWriter) dropRequests() {
	w.mu.Lock()
	defer w.mu.Unlock()
	clear(w.requests)
}

func (w *apiWriter) run(ctx context.Context) {
	w.writes.work(ctx, "Cannot write for the Gateway API", func(ctx context.Context, name types.NamespacedName) error {
		w.mu.Lock()
		next := w.requests[name]
		w.mu.Unlock()
		if next == nil {
			return nil
		}
		// After a conflict the watch brings the newer version, and the controller asks again.
		if err := next.send(ctx); err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			return err
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.requests[name] == next {
			delete(w.requests, name)
		}
		return nil
	})
}
