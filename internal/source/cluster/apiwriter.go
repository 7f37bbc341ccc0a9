package cluster

import (
	"context"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kourier/kourier/internal/gatewayapi"
	"github.com/kourier/kourier/internal/owner"
	"github.com/kourier/kourier/internal/source"
)

// WriteAPIStatus implements controller.Source.
func (s *Source) WriteAPIStatus(object metav1.Object) {
	name, _ := gatewayapi.NameOf(object)
	resource := map[owner.Kind]source.Watch{
		owner.GatewayClass: source.GatewayClasses, owner.Gateway: source.Gateways, owner.ListenerSet: source.ListenerSets,
		owner.HTTPRoute: source.HTTPRoutes, owner.GRPCRoute: source.GRPCRoutes,
	}[owner.KindOf(name)]
	s.features[source.GatewayAPI].add(name, func(ctx context.Context) error { return patchStatus(ctx, s.api, string(resource), object) })
}

// ApplyService implements controller.Source. It leaves the fields that others have set, such as node ports.
func (s *Source) ApplyService(service *corev1.Service) {
	s.features[source.GatewayAPI].add(nameOf(service), func(ctx context.Context) error {
		applied := *service
		applied.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Service"}
		body, err := json.Marshal(applied)
		if err == nil {
			_, err = s.kube.CoreV1().Services(service.Namespace).Patch(ctx, service.Name, types.ApplyPatchType, body, metav1.PatchOptions{FieldManager: fieldManager, Force: new(true)})
		}
		if apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err) {
			s.sink.ServiceRefused(service, err)
		}
		return err
	})
}

// DeleteService implements controller.Source.
func (s *Source) DeleteService(service *corev1.Service) {
	s.features[source.GatewayAPI].add(nameOf(service), func(ctx context.Context) error {
		return s.kube.CoreV1().Services(service.Namespace).Delete(ctx, service.Name, *metav1.NewRVDeletionPrecondition(service.ResourceVersion))
	})
}
