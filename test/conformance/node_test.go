package conformance

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"k8s.io/client-go/util/retry"
	knativetest "knative.dev/networking/test"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

const nodeName = "stand-in"

// node is the scheduler and the kubelet for the suite's Pods. It runs each one's container as a process on a host of its own.
type node struct {
	pods corev1client.PodInterface
}

// startNode runs the node, and the controllers that turn its Pods into endpoints, until the test ends.
func startNode(t *testing.T) {
	if err := errors.Join(
		cluster.Put(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: knativetest.ServingNamespace}}),
		cluster.Put(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: nodeName}}),
	); err != nil {
		t.Fatal(err)
	}
	var here *rig.Host
	// The suite waits on Endpoints, and Kourier reads slices.
	here.Run(t, nil, rig.Tool("kube-controller-manager"), "--controllers=endpoint,endpointslice", "--kubeconfig="+cluster.Kubeconfig(rig.AdminToken),
		"--leader-elect=false", "--secure-port=0", "--kube-api-qps=500", "--kube-api-burst=500")

	n := node{pods: cluster.Kube.CoreV1().Pods(knativetest.ServingNamespace)}
	listed := fixture.Must(n.pods.List(t.Context(), metav1.ListOptions{}))
	events := fixture.Must(watchtools.NewRetryWatcherWithContext(t.Context(), listed.ResourceVersion, &cache.ListWatch{WatchFuncWithContext: n.pods.Watch}))
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		stop := map[string]context.CancelFunc{}
		for event := range events.ResultChan() {
			switch pod, ok := event.Object.(*corev1.Pod); {
			case !ok:
				t.Errorf("watching Pods: %v", event.Object)
			case event.Type == watch.Added:
				ctx, cancel := context.WithCancel(t.Context())
				stop[pod.Name] = cancel
				running.Go(func() {
					if err := n.run(ctx, pod); err != nil {
						t.Errorf("Pod %s: %v", pod.Name, err)
					}
				})
			case pod.DeletionTimestamp != nil:
				stop[pod.Name]()
			}
		}
	})
}

// run takes a Pod from its binding to the end of its deletion, which ctx announces.
func (n node) run(ctx context.Context, pod *corev1.Pod) error {
	host, err := cluster.NewHost()
	if err != nil {
		return err
	}
	container := pod.Spec.Containers[0]
	env := []string{"GODEBUG=netdns=go"} // The C library might ask a resolver outside the rig.
	for _, variable := range container.Env {
		env = append(env, variable.Name+"="+variable.Value)
	}
	process, err := host.Start(env, programOf(container.Image))
	if err != nil {
		return err
	}
	defer process.End(syscall.SIGKILL)

	if err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, fixture.Patience, true, func(ctx context.Context) (bool, error) {
		return passes(ctx, host, container), nil
	}); err != nil {
		return fmt.Errorf("waiting for readiness: %w\n%s", err, process.Log())
	}
	if err := n.announce(ctx, pod.Name, host.IP.String()); err != nil {
		return err
	}
	<-ctx.Done()
	return n.pods.Delete(context.WithoutCancel(ctx), pod.Name, *metav1.NewDeleteOptions(0))
}

// announce records that a Pod is on this node, and ready.
func (n node) announce(ctx context.Context, name, address string) error {
	binding := &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: name}, Target: corev1.ObjectReference{Name: nodeName}}
	if err := n.pods.Bind(ctx, binding, metav1.CreateOptions{}); err != nil {
		return err
	}
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		pod, err := n.pods.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		pod.Status.Phase, pod.Status.PodIP = corev1.PodRunning, address
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue})
		_, err = n.pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
		return err
	})
}

// passes makes a container's readiness probe once. Without an HTTP one, an open port is enough.
func passes(ctx context.Context, host *rig.Host, container corev1.Container) bool {
	probe := container.ReadinessProbe
	if probe == nil || probe.HTTPGet == nil {
		conn, err := (&net.Dialer{}).DialContext(ctx, "tcp", host.At(uint16(container.Ports[0].ContainerPort)))
		return err == nil && conn.Close() == nil
	}
	req := fixture.Must(http.NewRequestWithContext(ctx, http.MethodGet, "http://"+host.At(uint16(probe.HTTPGet.Port.IntVal))+probe.HTTPGet.Path, nil))
	req.Header.Set("User-Agent", "kube-probe/stand-in") // The images know a probe by it.
	resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
	if err != nil {
		return false
	}
	defer resp.Body.Close()
	return resp.StatusCode < http.StatusBadRequest
}
