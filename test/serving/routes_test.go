package serving

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

func TestARouteLosesNoRequest(t *testing.T) {
	s := monopolizeServing(t, settings{retryKey: "true", proxyErrorsKey: "true"})
	// Only the gateway with scoped tables gets routes. The other stays ready, and must hold up no rollout.
	fixture.NoError(t, cluster.DefineGatewayAPI())
	s.GrantGatewayAPI()
	s.ShareGateway()
	s.Configure(settings{retryKey: "true", proxyErrorsKey: "true", "enable-gateway-api": "true"})
	g, replicas := s.gateways["scoped"], []*rig.Controller{s.Controller, s.StartController()}

	app, wiki := service{Name: "app"}, s.deployPlain("wiki", 2)
	revision := s.deploy(app)
	shop := s.HTTPRoute("shop", `
		hostnames: [shop.test]
		rules:
		- {matches: [{path: {value: /app}}], backendRefs: [{group: serving.knative.dev, kind: Service, name: app}]}
		- {matches: [{path: {value: /wiki}}], backendRefs: [{name: wiki, port: 80}]}
		- {backendRefs: [{name: app, port: 80}, {name: wiki, port: 80}]}`)
	s.Apply(shop)
	s.AwaitCondition(shop, "ResolvedRefs", "True", "ResolvedRefs")
	post := func(path string) request {
		return request{Host: "shop.test", Path: path, Method: http.MethodPost, Body: "load"}
	}
	g.Await(post("/wiki"), http.StatusOK)
	underLoad := func(what string, work func()) {
		t.Log(what)
		var loads []*rig.Load
		for _, path := range []string{"/app", "/wiki", "/"} {
			loads = append(loads, rig.StartLoad(t, 4, 30*time.Millisecond, func() error { return g.Try(post(path)).Is(http.StatusOK) }))
		}
		work()
		for _, load := range loads {
			load.AwaitMore(20)
			load.Stop()
		}
	}
	rollOut := func(template annotations) {
		previous := revision
		app.Template = template
		revision = s.deploy(app)
		seen := echoOf(g.Expect(post("/app"), http.StatusOK)) // Nothing here waits: Ready covers the route.
		fixture.Equal(t, "the revision and the Host", seen.Revision+" "+seen.Host, revision+" shop.test")
		s.pods(previous, 0)
	}

	underLoad("a rollout", func() { rollOut(annotations{"example.com/edition": "2"}) })
	s.pods(revision, 0)
	underLoad("a scale from zero", func() { s.awaitPods(string(s.Namespace), "serving.knative.dev/revision="+revision, 1) })
	underLoad("a failover, in a rollout", func() {
		leader := slices.IndexFunc(replicas, (*rig.Controller).Leads)
		replicas[leader].End(syscall.SIGKILL)
		s.Controller = replicas[1-leader]
		rollOut(steady(2, throughActivators))
	})
	retries := g.Stat(`^cluster\..*\.upstream_rq_retry$`)
	underLoad("crashed pods", func() {
		for _, crashed := range []crash{s.killPod(s.pods(revision, 2)[0]), s.killPod(wiki[0])} {
			crashed.awaitNoticed()
		}
	})
	fixture.Equal(t, "something was retried", g.Stat(`^cluster\..*\.upstream_rq_retry$`) > retries, true)
	fixture.Equal(t, "second hops", g.SecondHops(), 0)

	rig.AwaitSync(2, s.Controller)
	state := func() string {
		return fmt.Sprintln(rig.Current(s.Installation, shop).ResourceVersion, rig.Current(s.Installation, s.GatewayNamespace.APIGateway("kourier", "")).ResourceVersion,
			s.ingresses()["app"].ResourceVersion, g.Stat(`\.config_reload$|^listener_manager\.listener_(added|modified)$|^cluster_manager\.cluster_(added|modified)$`))
	}
	before := state()
	underLoad("a restart", func() {
		s.Controller.Restart()
		fixture.Becomes(t, "the controller leads", s.Controller.Leads, true)
		rig.AwaitSync(2, s.Controller)
	})
	fixture.Equal(t, "the versions, and the gateway's reloads", state(), before)
}

// deployPlain runs the application in a Deployment that Knative knows nothing of, behind a Service, and returns its pods.
func (s *serving) deployPlain(name string, replicas int32) []*corev1.Pod {
	const port = 8080
	labels, meta := map[string]string{"app": name}, metav1.ObjectMeta{Namespace: string(s.Namespace), Name: name}
	probe := &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Port: intstr.FromInt32(port)}}}
	deployment := &appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{
		Replicas: &replicas, Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{Containers: []corev1.Container{{
			Name: name, Image: applicationImage, Env: []corev1.EnvVar{{Name: "PORT", Value: strconv.Itoa(port)}}, ReadinessProbe: probe,
		}}}},
	}}
	s.Apply(deployment, &corev1.Service{ObjectMeta: meta, Spec: corev1.ServiceSpec{Selector: labels, Ports: []corev1.ServicePort{{Port: 80, TargetPort: intstr.FromInt32(port)}}}})
	s.t.Cleanup(func() { s.Delete(deployment) })
	return s.awaitPods(string(s.Namespace), "app="+name, int(replicas))
}
