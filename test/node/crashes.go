package node

import (
	"fmt"
	"slices"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// KillPod kills every container of a running Pod. The Pod stays in the endpoints while that goes unnoticed, and is then deleted.
func (n *Node) KillPod(object *corev1.Pod, unnoticed time.Duration) error {
	p := n.pod(object)
	if p == nil {
		return fmt.Errorf("the node does not run %s", object.Name)
	}
	// Sidecars come last and die first. One that outlived its application would answer for it with errors.
	for _, c := range slices.Backward(p.started()) {
		c.process.End(syscall.SIGKILL)
	}
	time.AfterFunc(unnoticed, func() { n.record(object, p.remove()) })
	return nil
}

// KillContainer kills one container of a running Pod. The Pod is ready while that goes unnoticed, and never again.
func (n *Node) KillContainer(object *corev1.Pod, name string, unnoticed time.Duration) error {
	p := n.pod(object)
	if p == nil {
		return fmt.Errorf("the node does not run %s", object.Name)
	}
	containers := p.started()
	i := slices.IndexFunc(containers, func(c *container) bool { return c.spec.Name == name })
	if i < 0 {
		return fmt.Errorf("%s has no container %s", object.Name, name)
	}
	containers[i].process.End(syscall.SIGKILL)
	time.AfterFunc(unnoticed, func() {
		if err := p.setReady(corev1.ConditionFalse); err != nil && p.stillWanted() {
			n.record(object, err)
		}
	})
	return nil
}
