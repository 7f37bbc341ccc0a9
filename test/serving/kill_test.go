package serving

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kourier/kourier/test/fixture"
)

// noticeDelay is how long Kubernetes takes to notice a crash, and so how long the pod stays in the endpoints.
const noticeDelay = 2 * time.Second

// crash is a pod that has stopped working.
type crash struct {
	s   *serving
	pod *corev1.Pod
}

// killActivator kills one of the activators. Its Pod is then deleted and replaced.
func (s *serving) killActivator() crash {
	s.t.Helper()
	s.requireMonopoly()
	return s.killPod(s.activators()[0])
}

// killPod kills the queue-proxy and the application. The Pod is then deleted and replaced.
func (s *serving) killPod(pod *corev1.Pod) crash {
	s.t.Helper()
	fixture.NoError(s.t, s.node.KillPod(pod, noticeDelay))
	return s.crashOf(pod)
}

// killApplication leaves the queue-proxy running. The Pod then turns not ready, and stays so.
func (s *serving) killApplication(pod *corev1.Pod) crash {
	s.t.Helper()
	fixture.NoError(s.t, s.node.KillContainer(pod, applicationContainer, noticeDelay))
	return s.crashOf(pod)
}

func (s *serving) crashOf(pod *corev1.Pod) crash {
	c := crash{s, pod}
	s.t.Cleanup(c.awaitNoticed) // The next test must not take a dead activator for a ready one.
	return c
}

// awaitNoticed waits until the pod is a ready endpoint of no Service, and no gateway has it.
func (c crash) awaitNoticed() {
	s, address := c.s, c.pod.Status.PodIP
	s.t.Helper()
	fixture.Eventually(s.t, func() error {
		listed, err := s.Kube.DiscoveryV1().EndpointSlices("").List(context.Background(), metav1.ListOptions{})
		fixture.NoError(s.t, err)
		for _, slice := range listed.Items {
			for _, endpoint := range slice.Endpoints {
				if slices.Contains(endpoint.Addresses, address) && ptr.Deref(endpoint.Conditions.Ready, true) {
					return fmt.Errorf("%s is still ready in %s/%s", c.pod.Name, slice.Namespace, slice.Name)
				}
			}
		}
		for layout, g := range s.gateways {
			if s.endpoints(g, "").Has(address) {
				return fmt.Errorf("the %s gateway still has %s", layout, c.pod.Name)
			}
		}
		return nil
	})
}
