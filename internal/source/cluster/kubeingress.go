package cluster

import (
	"context"

	coordinationv1 "k8s.io/api/coordination/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kourier/kourier/internal/kubeingress"
	"github.com/kourier/kourier/internal/source"
)

func (s *Source) ingressSelections() map[source.Watch]selection {
	networking := s.kube.NetworkingV1().RESTClient()
	return map[source.Watch]selection{
		source.IngressClasses:      {client: networking, resource: "ingressclasses", example: &networkingv1.IngressClass{}},
		source.KubernetesIngresses: {client: networking, resource: "ingresses", example: &networkingv1.Ingress{}},
		source.HostLeases: {
			client: s.kube.CoordinationV1().RESTClient(), resource: "leases", example: &coordinationv1.Lease{}, namespace: s.env.GatewayNamespace, labels: kubeingress.HostKey,
		},
	}
}

// WriteIngressStatus implements controller.Source.
func (s *Source) WriteIngressStatus(ing *networkingv1.Ingress) {
	s.features[source.IngressAPI].add(kubeingress.NameOf(ing), func(ctx context.Context) error {
		return patchStatus(ctx, s.kube.NetworkingV1().RESTClient(), "ingresses", ing)
	})
}

// WriteLease implements controller.Source.
func (s *Source) WriteLease(lease *coordinationv1.Lease) {
	leases := s.kube.CoordinationV1().Leases(lease.Namespace)
	s.features[source.IngressAPI].add(nameOf(lease), func(ctx context.Context) (err error) {
		if lease.ResourceVersion != "" {
			_, err = leases.Update(ctx, lease, metav1.UpdateOptions{})
		} else if _, err = leases.Create(ctx, lease, metav1.CreateOptions{}); apierrors.IsAlreadyExists(err) { // The watch is about to bring it.
			return nil
		}
		return err
	})
}

// DeleteLease implements controller.Source.
func (s *Source) DeleteLease(lease *coordinationv1.Lease) {
	s.features[source.IngressAPI].add(nameOf(lease), func(ctx context.Context) error {
		return s.kube.CoordinationV1().Leases(lease.Namespace).Delete(ctx, lease.Name, *metav1.NewRVDeletionPrecondition(lease.ResourceVersion))
	})
}
