// Package node stands in for the parts of a cluster that run Pods: the scheduler, a kubelet, kube-proxy and the cluster's DNS.
// A Pod is a host on the rig's network, and each of its containers a process there.
package node

import (
	"context"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	"github.com/kourier/kourier/test/rig"
)

const nodeName = "stand-in"

// Node is a cluster's only node. It ends with the test program, as everything in the rig's namespaces does.
type Node struct {
	cluster    *rig.Cluster
	kubeconfig string

	mu     sync.Mutex
	pods   map[types.UID]*pod
	faults []fault
}

// Start runs the node, and kube-controller-manager with the controllers of endpoints and any others named.
func Start(cluster *rig.Cluster, controllers ...string) (*Node, error) {
	n := &Node{cluster: cluster, kubeconfig: cluster.Kubeconfig(rig.AdminToken), pods: map[types.UID]*pod{}}
	if err := cluster.Put(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: nodeName}}); err != nil {
		return nil, err
	}
	// Knative reads Endpoints, and Kourier slices.
	controllers = append([]string{"endpoint", "endpointslice"}, controllers...)
	var here *rig.Host
	if _, err := here.Start(nil, rig.Tool("kube-controller-manager"), "--controllers="+strings.Join(controllers, ","),
		"--kubeconfig="+n.kubeconfig, "--leader-elect=false", "--secure-port=0", "--kube-api-qps=500", "--kube-api-burst=500"); err != nil {
		return nil, err
	}

	watches := informers.NewSharedInformerFactory(cluster.Kube, 0)
	if err := n.serveServices(watches); err != nil {
		return nil, err
	}
	if err := follow(watches.Core().V1().Pods().Informer(), n.podChanged, n.podRemoved); err != nil {
		return nil, err
	}
	watches.Start(context.Background().Done())
	return n, nil
}

func (n *Node) podChanged(object *corev1.Pod) {
	n.mu.Lock()
	defer n.mu.Unlock()
	p, known := n.pods[object.UID]
	switch {
	case known && object.DeletionTimestamp != nil:
		p.markDeleted()
	// The other Pods stay pending. Among them are those of Kourier's Deployments, whose programs the rig runs itself.
	case !known && hasImages(object):
		p = newPod(n, object)
		n.pods[object.UID] = p
		go func() { n.record(object, p.run()) }()
	}
}

func (n *Node) podRemoved(object *corev1.Pod) {
	if p := n.pod(object); p != nil {
		p.markDeleted()
	}
}

// pod returns nil for a Pod that the node has never run.
func (n *Node) pod(object *corev1.Pod) *pod {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.pods[object.UID]
}

// follow passes on an informer's events, one at a time.
func follow[T metav1.Object](informer cache.SharedIndexInformer, changed, removed func(T)) error {
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { changed(object.(T)) },
		UpdateFunc: func(_, object any) { changed(object.(T)) },
		DeleteFunc: func(object any) {
			if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
				object = missed.Obj
			}
			removed(object.(T))
		},
	})
	return err
}
