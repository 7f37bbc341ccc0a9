package e2e

import (
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

// standalone is kourier standalone on a host of its own.
type standalone struct {
	*rig.Host
	*rig.Process
	*rig.Client
	t   *testing.T
	dir string
}

func startStandalone(t *testing.T, dir, envoy string, flags ...string) standalone {
	s := standalone{Host: cluster.NewHost(t), t: t, dir: dir}
	s.Client = rig.NewClient(t, s.IP)
	s.Process = s.Run(t, nil, append([]string{rig.Binary(), "standalone", dir, "--envoy", rig.Tool(envoy)}, flags...)...)
	t.Cleanup(func() { fixture.Equal(t, "an update was rejected", strings.Contains(s.Log(), "rejected"), false) })
	return s
}

func (s standalone) write(name, text string) {
	fixture.NoError(s.t, os.WriteFile(filepath.Join(s.dir, name), []byte(text), 0o600))
}

func (s standalone) listensOnLoopback(port string) bool {
	conn, err := s.Dial(s.t.Context(), "tcp", net.JoinHostPort("127.0.0.1", port))
	return err == nil && conn.Close() == nil
}

func TestStandaloneFollowsItsFolder(t *testing.T) {
	t.Parallel()
	const ns = fixture.Namespace("default")
	app, s := newFaultyApp(), startStandalone(t, t.TempDir(), "envoy", "--listen", "0.0.0.0")
	r := request{Host: ns.Host("app")}
	s.Await(r, http.StatusNotFound)

	s.write("route.yaml", rig.Documents(ns.Route("app", ns.To("app-1"))))
	s.AwaitLog(t, `Ingress default/app is not Ready (ServiceMissing): Service "default/app-1" does not exist`)
	s.write("revision.yml", rig.Documents(ns.Service("app-1"), ns.Slice("app-1", cluster.NewPod(t, app.ServeHTTP).IP)))
	s.AwaitLog(t, "Ingress default/app is Ready")
	reset := func() string { return app.outcome(&rig.Gateway{Client: s.Client}, r, "RST") }
	fixture.Equal(t, "a reset", reset(), "503 (1)")

	s.write("route.yaml", "kind: Ingress\nspec:\n\t- broken")
	s.AwaitLog(t, "route.yaml: InvalidFile: line 3")
	s.write("config.yaml", "apiVersion: v1\r\nkind: ConfigMap\r\nmetadata: {name: config-kourier}\r\ndata:\r\n  "+retrySwitch+": true\r\n")
	fixture.Becomes(t, "a reset, through the last good routes", reset, "200 (2)")

	fixture.NoError(t, os.Remove(filepath.Join(s.dir, "route.yaml")))
	s.Await(r, http.StatusNotFound)
}

func TestStandaloneServesRoutes(t *testing.T) {
	t.Parallel()
	const ns = fixture.Namespace("default")
	s := startStandalone(t, t.TempDir(), "envoy", "--listen", "0.0.0.0")
	const rules = "rules: [{backendRefs: [{name: app, port: 80}]}]\n"
	s.write("routes.yaml", rig.Documents(
		ns.Service("app"), ns.Slice("app", cluster.NewPod(t, func(http.ResponseWriter, *http.Request) {}).IP),
		ns.HTTPRoute("shared", rules+"hostnames: [shared.test]"), ns.HTTPRoute("own", rules+"parentRefs: [{name: office}]"),
		ns.APIGateway("office", "{gatewayClassName: kourier, listeners: [{name: web, protocol: HTTP, port: 8500}]}"),
	))
	s.AwaitLog(t, "GatewayAPIOff")

	s.write("config.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: config-kourier}, data: {enable-gateway-api: true}}")
	s.Await(request{Host: "shared.test"}, http.StatusOK)
	s.AwaitLog(t, "Gateway default/office is Programmed")
	s.Await(request{Host: "any.test", Port: 8500}, http.StatusOK)
	s.Expect(request{Host: "any.test"}, http.StatusNotFound)

	fixture.NoError(t, os.Remove(filepath.Join(s.dir, "routes.yaml")))
	s.Await(request{Host: "shared.test"}, http.StatusNotFound)
	fixture.Becomes(t, "the Gateway's port is open", func() bool { return s.listensOnLoopback("8500") }, false)
}

func TestStandaloneProbesEndpoints(t *testing.T) {
	t.Parallel()
	const ns = fixture.Namespace("default")
	var healthy atomic.Bool
	var early atomic.Int32
	pod := cluster.NewPlainPod(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case healthy.Load():
		case r.URL.Path == "/up":
			w.WriteHeader(http.StatusInternalServerError)
		default:
			early.Add(1)
		}
	})
	late, probed := cluster.NewAddress(), ns.Service("probed")
	probed.Annotations = settings{"kourier.knative.dev/readiness-probe": "httpGet: {path: /up}"}
	s := startStandalone(t, t.TempDir(), rig.Envoy136, "--listen", "0.0.0.0", "--port", "9080")
	s.write("all.yaml", rig.Documents(probed, ns.Slice("probed", pod.IP), ns.Route("probed", ns.To("probed")), ns.Service("late"), ns.Slice("late", late), ns.Route("late", ns.To("late"))))
	for _, name := range []string{"probed", "late"} {
		s.AwaitLog(t, name+" is not Ready (NoReadyEndpoints)")
		fixture.Equal(t, "the answer", s.Await(request{Port: 9080, Host: ns.Host(name)}, http.StatusServiceUnavailable).Body, "no healthy upstream")
	}
	fixture.Equal(t, "requests before the probe passed", early.Load(), 0)

	healthy.Store(true)
	pod.Serve(rig.Listen(t, late, fixture.HTTPPort))
	s.Await(request{Port: 9080, Host: ns.Host("probed")}, http.StatusOK)
	s.Await(request{Port: 9080, Host: ns.Host("late")}, http.StatusOK)
	healthy.Store(false)
	s.Await(request{Port: 9080, Host: ns.Host("probed")}, http.StatusServiceUnavailable)
	s.Expect(request{Port: 9080, Host: ns.Host("late")}, http.StatusOK)
}

func TestStandaloneStaysLocalAndLeavesNothing(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		s := startStandalone(t, rig.Repository("examples"), "envoy")
		s.AwaitLog(t, "A gateway connected") // Before that, Kourier itself opens the port for a moment, to see that it is free.
		listening := func() bool { return s.listensOnLoopback("8080") }
		fixture.Becomes(t, "the public port is open on loopback", listening, true)
		fixture.Equal(t, "it is open to other hosts", s.Try(request{Host: "hello.example.com"}).Err == nil, false)
		second, _ := s.Kourier("standalone", s.dir, "--envoy", rig.Tool("envoy"))
		contains(t, second, "8080", "address already in use")
		s.End(signal)
		fixture.Becomes(t, "Envoy runs", listening, false)
	}
}

func TestGoldenInputsLoad(t *testing.T) {
	t.Parallel()
	inputs := fixture.Must(filepath.Glob(rig.Repository("pkg", "generator", "testdata", "*.in.yaml")))
	fixture.Equal(t, "there are golden inputs", len(inputs) > 0, true)
	for _, input := range inputs {
		for _, envoy := range []string{"envoy", rig.Envoy136} {
			dir := t.TempDir()
			fixture.NoError(t, os.Symlink(input, filepath.Join(dir, "input.yaml")))
			s := startStandalone(t, dir, envoy)
			fixture.Becomes(t, filepath.Base(input)+" is in "+envoy, func() bool {
				status, _ := s.Kourier("status")
				return strings.Contains(status, "in sync") && s.listensOnLoopback("8080")
			}, true)
			s.End(syscall.SIGTERM)
		}
	}
}
