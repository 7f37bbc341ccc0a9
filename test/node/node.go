// Package node stands in for the parts of a cluster that run Pods: the scheduler, a kubelet, kube-proxy and the cluster's DNS.
// A Pod is a host on the rig's network, and each of its containers a process there.
package node

import (
	"context"
	"errors"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	"github.com/kourier/kourier/test/rig"
)

// Name is that of the one node, unless there is a Pool.
const Name = "stand-in"

// Options vary a Node. The zero value is one node, whose Pods act as the cluster's administrator.
type Options struct {
	// Controllers are those of kube-controller-manager to run besides the controllers of endpoints.
	Controllers []string
	// Pool replaces the one node with several, among which kube-scheduler chooses.
	Pool []*corev1.Node
	// ServiceAccounts gives each Pod only the rights of its account.
	ServiceAccounts bool
	// Balancers gives each Service of the type LoadBalancer its cluster IP as its address.
	Balancers bool
	// IdleImages are those whose containers only wait, with no volumes.
	IdleImages []string
}

// Node runs all of a cluster's Pods. It ends with the test program, as everything in the rig's namespaces does.
type Node struct {
	cluster    *rig.Cluster
	opts       Options
	kubeconfig string

	mu     sync.Mutex
	pods   map[types.UID]*pod
	faults []fault
}

// Start runs the node, and kube-controller-manager.
func Start(cluster *rig.Cluster, opts Options) (*Node, error) {
	n := &Node{cluster: cluster, opts: opts, kubeconfig: cluster.Kubeconfig(rig.AdminToken), pods: map[types.UID]*pod{}}
	if err := n.register(); err != nil {
		return nil, err
	}
	// Knative reads Endpoints, and Kourier slices.
	controllers := append([]string{"endpoint", "endpointslice"}, opts.Controllers...)
	if err := n.startComponent("kube-controller-manager", "--controllers="+strings.Join(controllers, ","),
		"--horizontal-pod-autoscaler-sync-period=1s"); err != nil {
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

// register makes the Node objects, and starts the scheduler if there is a choice among them.
func (n *Node) register() error {
	if n.opts.Pool == nil {
		return n.cluster.Put(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: Name}})
	}
	for _, member := range n.opts.Pool {
		// The API server taints a new node as not ready, and the second write takes that off.
		if err := errors.Join(n.cluster.Put(member), n.cluster.Put(member)); err != nil {
			return err
		}
	}
	return n.startComponent("kube-scheduler")
}

func (n *Node) startComponent(name string, args ...string) error {
	var here *rig.Host
	_, err := here.Start(nil, append([]string{rig.Tool(name), "--kubeconfig=" + n.kubeconfig,
		"--leader-elect=false", "--secure-port=0", "--kube-api-qps=500", "--kube-api-burst=500"}, args...)...)
	return err
}

func (n *Node) podChanged(object *corev1.Pod) {
	n.mu.Lock()
	defer n.mu.Unlock()
	p, known := n.pods[object.UID]
	switch {
	case known && object.DeletionTimestamp != nil:
		p.markDeleted()
	// The other Pods stay pending. Among them are those of an Installation, whose programs the rig runs itself.
	case !known && n.hasImages(object) && (n.opts.Pool == nil || object.Spec.NodeName != ""):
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

// Host returns where a ready Pod runs, so that a test can reach its loopback.
func (n *Node) Host(object *corev1.Pod) *rig.Host { return n.pod(object).host }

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
