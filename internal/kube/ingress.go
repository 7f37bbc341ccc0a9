package kube

import (
	corev1 "k8s.io/api/core/v1"
	"knative.dev/networking/pkg/apis/networking"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/pkg/config"
)

// Serves reports whether an Ingress is of this installation's class.
func Serves(env config.Environment, ing *v1alpha1.Ingress) bool {
	class := ing.Annotations[networking.IngressClassAnnotationKey]
	return class == env.IngressClass || (class == "" && env.Standalone)
}

// State is the gist of a status.
type State struct {
	// Ready is empty if nothing has been recorded.
	Ready corev1.ConditionStatus
	// Reason and Message are a notice if the Ingress is Ready.
	Reason, Message string
}

// StateOf reads a status.
func StateOf(status *v1alpha1.IngressStatus) State {
	ready := status.GetCondition(v1alpha1.IngressConditionReady)
	if ready == nil {
		return State{}
	}
	explanation := ready
	if ready.IsTrue() {
		explanation = status.GetCondition(v1alpha1.IngressConditionNetworkConfigured)
	}
	return State{ready.Status, explanation.GetReason(), explanation.GetMessage()}
}

func (s State) String() string {
	text := "not Ready"
	if s.Ready == corev1.ConditionTrue {
		text = "Ready"
	}
	if s.Reason != "" {
		text += " (" + s.Reason + "): " + s.Message
	}
	return text
}
