package rig

import (
	"context"
	"fmt"
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"
	"knative.dev/pkg/apis"

	"github.com/kourier/kourier/test/fixture"
)

// Revision starts a pod that echoes requests, behind a Service of that name.
func (in *Installation) Revision(name string) *Pod {
	in.tb.Helper()
	pod := in.NewPod(in.tb, nil)
	in.Expose(name, pod.IP)
	return pod
}

// Expose makes a revision's Service and its slice.
func (in *Installation) Expose(name string, pods ...netip.Addr) {
	in.tb.Helper()
	in.Apply(in.Service(name), in.Slice(name, pods...))
}

// Serve applies Ingresses, and waits until they are Ready.
func (in *Installation) Serve(ingresses ...*v1alpha1.Ingress) {
	in.tb.Helper()
	for _, ing := range ingresses {
		in.Apply(ing)
	}
	for _, ing := range ingresses {
		in.AwaitReady(ing)
	}
}

// Stored returns an Ingress as the API server has it now.
func (in *Installation) Stored(ing *v1alpha1.Ingress) *v1alpha1.Ingress {
	in.tb.Helper()
	stored, err := in.Networking.NetworkingV1alpha1().Ingresses(ing.Namespace).Get(context.Background(), ing.Name, metav1.GetOptions{})
	in.check(err)
	return stored
}

// AwaitReady waits until an Ingress's current generation is Ready.
func (in *Installation) AwaitReady(ing *v1alpha1.Ingress) {
	in.tb.Helper()
	in.AwaitStatus(ing, corev1.ConditionTrue, "")
}

// AwaitStatus waits for the Ready condition of an Ingress's current generation, and returns its message.
func (in *Installation) AwaitStatus(ing *v1alpha1.Ingress, status corev1.ConditionStatus, reason string) string {
	in.tb.Helper()
	var ready *apis.Condition
	fixture.Eventually(in.tb, func() error {
		stored := in.Stored(ing)
		ready = stored.Status.GetCondition(apis.ConditionReady)
		if stored.Status.ObservedGeneration != stored.Generation || ready == nil || ready.Status != status || ready.Reason != reason {
			return fmt.Errorf("%s: want Ready=%s %s at generation %d, have %+v at %d",
				ing.Name, status, reason, stored.Generation, ready, stored.Status.ObservedGeneration)
		}
		return nil
	})
	return ready.Message
}
