package node

import (
	"fmt"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// fault is something that the node could not do for an object.
type fault struct {
	namespace string
	err       error
}

func (n *Node) record(object metav1.Object, err error) {
	if err == nil {
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.faults = append(n.faults, fault{object.GetNamespace(), fmt.Errorf("%T %s: %w", object, object.GetName(), err)})
}

// ReportTo fails a test, at its end, if the node has had a fault in the namespaces.
// A failed test also shows the last output of the Pods that are still there.
func (n *Node) ReportTo(tb testing.TB, namespaces ...string) {
	tb.Cleanup(func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		for _, f := range n.faults {
			if slices.Contains(namespaces, f.namespace) {
				tb.Error(f.err)
			}
		}
		for _, p := range n.pods {
			if !tb.Failed() || p.wanted.Err() != nil || !slices.Contains(namespaces, p.object.Namespace) {
				continue
			}
			for _, c := range p.started() {
				tb.Logf("the end of %s in %s:\n%s", c.spec.Name, p.object.Name, c.process.LogTail())
			}
		}
	})
}
