package serving

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

// The application runs beside the queue-proxy.
const (
	applicationContainer = "app"
	applicationPort      = 8080
)

// pods waits until a revision has exactly so many ready pods, and returns them.
func (s *serving) pods(revision string, count int) []*corev1.Pod {
	s.t.Helper()
	return s.awaitPods(string(s.Namespace), "serving.knative.dev/revision="+revision, count)
}

// activators waits until all the activators are ready, and returns them.
func (s *serving) activators() []*corev1.Pod {
	s.t.Helper()
	return s.awaitPods(servingNamespace, "app=activator", activatorCount)
}

func (s *serving) awaitPods(namespace, selector string, count int) (ready []*corev1.Pod) {
	s.t.Helper()
	fixture.Eventually(s.t, func() error {
		listed, err := s.Kube.CoreV1().Pods(namespace).List(context.Background(), metav1.ListOptions{LabelSelector: selector})
		fixture.NoError(s.t, err)
		ready = nil
		for _, pod := range listed.Items {
			if isReady(&pod) {
				ready = append(ready, &pod)
			}
		}
		return fixture.Differs("ready pods with "+selector, len(ready), count)
	})
	return ready
}

func isReady(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// deploySteady deploys a Service with a fixed number of pods, and returns them once every gateway reaches them all the given way.
// Ready alone does not promise that: every revision starts behind the activators.
func (s *serving) deploySteady(svc service, count int, way approach) []*corev1.Pod {
	s.t.Helper()
	template := steady(count, way)
	maps.Copy(template, svc.Template)
	svc.Template = template
	revision := s.deploy(svc)

	pods := s.pods(revision, count)
	if way == direct {
		s.awaitEndpoints(revision, pods)
	} else {
		s.awaitEndpoints(revision, s.activators())
	}
	for _, g := range s.gateways {
		silent := addressesOf(pods)
		fixture.Eventually(s.t, func() error {
			// The cluster-local host has no rate limit to use up.
			resp := g.Expect(request{Port: rig.Local, Host: s.LocalHost(svc.Name)}, http.StatusOK)
			silent.Delete(echoOf(resp).Pod.String())
			return fixture.Differs("pods that have not answered", silent.Len(), 0)
		})
	}
	return pods
}

// awaitEndpoints waits until every gateway sends a revision's requests to exactly these pods, its own or the activators.
func (s *serving) awaitEndpoints(revision string, pods []*corev1.Pod) {
	s.t.Helper()
	for layout, g := range s.gateways {
		fixture.Eventually(s.t, func() error {
			if got, want := s.endpoints(g, revision), addressesOf(pods); !got.Equal(want) {
				return fmt.Errorf("the %s gateway has %v for %s, want %v", layout, sets.List(got), revision, sets.List(want))
			}
			return nil
		})
	}
}

// endpoints returns the addresses in a gateway's clusters whose names begin with a revision's. An empty name means all the test's.
func (s *serving) endpoints(g *rig.Gateway, revision string) sets.Set[string] {
	line := regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(string(s.Namespace)+"/"+revision) + `.*::([\d.]+):\d+::health_flags::`)
	addresses := sets.New[string]()
	for _, match := range line.FindAllStringSubmatch(g.Fetch(rig.Admin, "/clusters"), -1) {
		addresses.Insert(match[1])
	}
	return addresses
}

func addressesOf(pods []*corev1.Pod) sets.Set[string] {
	addresses := sets.New[string]()
	for _, pod := range pods {
		addresses.Insert(pod.Status.PodIP)
	}
	return addresses
}
