package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/util/retry"

	"github.com/kourier/kourier/test/rig"
)

// pod does a kubelet's work for one Pod. Unlike a kubelet, it stops probing once the Pod is ready, and restarts nothing.
type pod struct {
	node   *Node
	object *corev1.Pod
	client corev1client.PodInterface
	host   *rig.Host
	// wanted ends when the Pod's deletion begins.
	wanted      context.Context
	markDeleted context.CancelFunc

	mu         sync.Mutex
	containers []*container
}

func newPod(n *Node, object *corev1.Pod) *pod {
	p := &pod{node: n, object: object, client: n.cluster.Kube.CoreV1().Pods(object.Namespace)}
	p.wanted, p.markDeleted = context.WithCancel(context.Background())
	return p
}

// run takes the Pod from its binding to the end of its deletion.
func (p *pod) run() error {
	// A deletion may interrupt any step of the start, even before its event arrives.
	if err := p.start(); err != nil && p.stillWanted() {
		return err
	}
	<-p.wanted.Done()
	grace, cancel := context.WithTimeout(context.Background(), time.Duration(*p.object.Spec.TerminationGracePeriodSeconds)*time.Second)
	defer cancel()
	var stopping sync.WaitGroup
	for _, c := range p.started() {
		stopping.Go(func() { c.stop(grace) })
	}
	stopping.Wait()
	if p.host == nil {
		return p.remove()
	}
	return errors.Join(p.remove(), p.host.Close())
}

func (p *pod) start() (err error) {
	if p.object.Spec.NodeName == "" {
		binding := &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: p.object.Name}, Target: corev1.ObjectReference{Name: Name}}
		if err := p.client.Bind(p.wanted, binding, metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	p.host, err = p.node.cluster.AddHost()
	if err != nil {
		return err
	}
	for _, spec := range p.object.Spec.Containers {
		c, err := p.startContainer(spec)
		if err != nil {
			return fmt.Errorf("starting %s: %w", spec.Name, err)
		}
		p.mu.Lock()
		p.containers = append(p.containers, c)
		p.mu.Unlock()
	}
	if err := p.setReady(corev1.ConditionFalse); err != nil {
		return err
	}
	for _, c := range p.started() {
		if err := c.awaitReady(p.wanted); err != nil {
			return err
		}
	}
	return p.setReady(corev1.ConditionTrue)
}

func (p *pod) started() []*container {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.containers)
}

func (p *pod) stillWanted() bool {
	stored, err := p.client.Get(context.Background(), p.object.Name, metav1.GetOptions{})
	if err != nil {
		return !apierrors.IsNotFound(err)
	}
	return stored.DeletionTimestamp == nil
}

func (p *pod) setReady(ready corev1.ConditionStatus) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		stored, err := p.client.Get(context.Background(), p.object.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		now := metav1.Now()
		stored.Status.Phase, stored.Status.PodIP, stored.Status.HostIP = corev1.PodRunning, p.host.IP.String(), rig.NodeIP
		stored.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: ready, LastTransitionTime: now}}
		if stored.Status.StartTime == nil {
			stored.Status.StartTime = &now
		}
		_, err = p.client.UpdateStatus(context.Background(), stored, metav1.UpdateOptions{})
		return err
	})
}

// remove deletes the Pod's object at once.
func (p *pod) remove() error {
	if err := p.client.Delete(context.Background(), p.object.Name, *metav1.NewDeleteOptions(0)); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}
