package kubeingress

import (
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kourier/kourier/internal/annotation"
	"github.com/kourier/kourier/internal/route"
)

// Age cannot say who had a host first, since an old Ingress can be edited to name it. An Ingress's status has no place for that
// record, and its annotations are its author's. So each host has a Lease in the gateways' namespace, which never expires.

// HostKey is the label of each such Lease, and the annotation that has its host.
const HostKey = annotation.Prefix + "ingress-host"

// Holding says that a namespace's Ingresses are served on a host.
type Holding struct{ Host, Namespace string }

// Lease returns its record, for the gateways' namespace.
func (h Holding) Lease(in string) *coordinationv1.Lease {
	return &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: in, Name: "ingress-host-" + route.Digest(h.Host, 16), Labels: map[string]string{HostKey: "true"}, Annotations: map[string]string{HostKey: h.Host},
		},
		Spec: coordinationv1.LeaseSpec{HolderIdentity: &h.Namespace},
	}
}

// HoldingOf returns false for a Lease that is no such record.
func HoldingOf(lease *coordinationv1.Lease) (Holding, bool) {
	h := Holding{lease.Annotations[HostKey], ptr.Deref(lease.Spec.HolderIdentity, "")}
	return h, h.Lease(lease.Namespace).Name == lease.Name
}
