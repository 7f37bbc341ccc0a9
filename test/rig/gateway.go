package rig

import (
	"cmp"
	_ "embed"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/test/fixture"
)

// The gateway's ports.
const (
	Public    uint16 = 8080
	PublicTLS uint16 = 8443
	Local     uint16 = 8081
	LocalTLS  uint16 = 8444
	Probe     uint16 = 8090
	ProbeTLS  uint16 = 9443
	Admin     uint16 = 9901
	Stats     uint16 = 9000
)

// DrainSeconds replaces the manifests' 15, which a test would have to outwait.
const DrainSeconds = 2

//go:embed sotw-bootstrap.yaml
var sotwBootstrap string

// Layout is a kind of gateway.
type Layout struct {
	// OldEnvoy is the version that upstream installs.
	OldEnvoy        bool
	StateOfTheWorld bool
}

// Layouts are the gateway that we ship, and the one that an image swap inherits.
func Layouts() map[string]Layout {
	return map[string]Layout{"scoped": {}, "swapped": {OldEnvoy: true, StateOfTheWorld: true}}
}

// Gateway is an Envoy, by default with one worker.
type Gateway struct {
	*Host
	*Process
	*Client
	Layout
	// MemoryMiB is its container's limit.
	MemoryMiB int64
	in        *Installation
}

// GatewayOptions vary one gateway.
type GatewayOptions struct {
	// Layout replaces the installation's.
	Layout *Layout
	// Edit changes the bootstrap's text.
	Edit func(string) string
	// Args go after the usual ones, and replace the short drain time.
	Args []string
	// Workers replaces the one.
	Workers int
	// MemoryMiB replaces the manifests' limit. A gateway with our bootstrap is told it, and sheds load to stay under it.
	MemoryMiB int64
}

// StartGateway adds a gateway, and lists it as ready once its health check passes.
func (in *Installation) StartGateway() *Gateway {
	in.tb.Helper()
	g := in.LaunchGateway(GatewayOptions{})
	g.AwaitHealthy()
	g.SetReady(true)
	return g
}

// LaunchGateway starts a gateway, and neither waits for it nor lists it.
func (in *Installation) LaunchGateway(opts GatewayOptions) *Gateway {
	in.tb.Helper()
	layout := cmp.Or(opts.Layout, &in.opts.Layout)
	bootstrap, _, _ := unstructured.NestedString(in.manifests["ConfigMap/kourier-bootstrap"].Object, "data", "envoy-bootstrap.yaml")
	if layout.StateOfTheWorld {
		bootstrap = in.rename.Replace(sotwBootstrap)
	}
	if opts.Edit != nil {
		bootstrap = opts.Edit(bootstrap)
	}
	path := filepath.Join(in.tb.TempDir(), "bootstrap.yaml")
	in.check(os.WriteFile(path, []byte(bootstrap), 0o600))

	program := Tool("envoy")
	if layout.OldEnvoy {
		program = Tool("envoy-old")
	}
	if opts.Args == nil {
		opts.Args = []string{"--drain-time-s", strconv.Itoa(DrainSeconds)}
	}
	g := &Gateway{Host: fixture.Must(in.NewHost()), Layout: *layout, in: in}
	g.Client = NewClient(in.tb, g.IP)
	container := in.Container("3scale-kourier-gateway")
	g.MemoryMiB = cmp.Or(opts.MemoryMiB, container.Resources.Limits.Memory().Value()>>20)
	g.Process = g.Run(in.tb, []string{fmt.Sprint("MEMORY_LIMIT=", g.MemoryMiB<<20)}, slices.Concat(envoyCommand(container, program, path), []string{
		"--concurrency", strconv.Itoa(cmp.Or(opts.Workers, 1)), "--disable-hot-restart", "--log-level", "warn",
		"--file-flush-interval-msec", "50",
	}, opts.Args)...)
	in.tb.Cleanup(g.checkRejections)
	return g
}

// envoyCommand is the container's script with our paths in it. Older manifests have none, and start Envoy directly.
func envoyCommand(container corev1.Container, program, bootstrap string) []string {
	if len(container.Command) == 1 {
		return []string{program, "--config-path", bootstrap}
	}
	paths, command := strings.NewReplacer("/usr/local/bin/envoy", program, "/tmp/config/envoy-bootstrap.yaml", bootstrap), slices.Clone(container.Command)
	for i := range command {
		command[i] = paths.Replace(command[i])
	}
	return command
}

// KillAtMemoryLimit does what the kernel would to a container, until the test ends.
func (g *Gateway) KillAtMemoryLimit() {
	StartLoad(g.in.tb, 1, 10*time.Millisecond, func() error {
		if peak := g.PeakMiB(); peak > float64(g.MemoryMiB) {
			g.End(syscall.SIGKILL)
			return fmt.Errorf("the gateway was killed at %.0f MiB", peak)
		}
		return nil
	})
}

// Live makes the liveness probe that the manifests do.
func (g *Gateway) Live() error {
	if g.StateOfTheWorld {
		return g.Healthy()
	}
	probe := g.in.Container("3scale-kourier-gateway").LivenessProbe.HTTPGet
	return g.Try(Request{Port: uint16(probe.Port.IntVal), Host: "internalkourier", Path: probe.Path, Close: true}).Is(http.StatusOK)
}

// Healthy makes the startup probe that the manifests do, which is upstream's only one.
func (g *Gateway) Healthy() error {
	return g.Try(Request{Port: Local, Host: "internalkourier", Path: "/ready", Close: true}).Is(http.StatusOK)
}

// AwaitHealthy waits for Healthy.
func (g *Gateway) AwaitHealthy() {
	g.in.tb.Helper()
	fixture.Eventually(g.in.tb, g.Healthy)
}

// SetReady adds the gateway to its Services' endpoints, or takes it out.
func (g *Gateway) SetReady(ready bool) {
	in := g.in
	in.tb.Helper()
	in.mu.Lock()
	if in.ready = slices.DeleteFunc(slices.Clone(in.ready), func(other *Gateway) bool { return other == g }); ready {
		in.ready = append(in.ready, g)
	}
	in.mu.Unlock()
	var addresses []netip.Addr
	for _, other := range in.ReadyGateways() {
		addresses = append(addresses, other.IP)
	}
	in.Apply(in.GatewayNamespace.Slice(config.LocalService, addresses...))
}

// ReadyGateways returns the gateways that are in the Services' endpoints.
func (in *Installation) ReadyGateways() []*Gateway {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.ready
}

// StartStopHook runs the manifests' preStop hook, with a shorter notice.
func (g *Gateway) StartStopHook(noticeSeconds int) *Process {
	container := g.in.Container("3scale-kourier-gateway")
	env := append(variables(container, g.in.GatewayNamespace), fmt.Sprint("DRAIN_NOTICE_SECONDS=", noticeSeconds))
	return g.Run(g.in.tb, env, container.Lifecycle.PreStop.Exec.Command...)
}

// Stop ends the gateway as a kubelet does after the hook.
func (g *Gateway) Stop() {
	g.checkRejections()
	g.End(syscall.SIGTERM)
}

// Stat sums the counters and gauges whose names match a regular expression.
func (g *Gateway) Stat(pattern string) int {
	sum := 0
	for line := range strings.Lines(g.Fetch(Admin, "/stats?usedonly&filter="+url.QueryEscape(pattern))) {
		if value, err := strconv.Atoi(strings.TrimSpace(line[strings.LastIndex(line, ":")+1:])); err == nil {
			sum += value
		}
	}
	return sum
}

func (g *Gateway) checkRejections() {
	if g.in.ExpectRejections {
		return
	}
	// A removed table takes its counters with it, but not its line in the log.
	logged := slices.Compact(slices.Sorted(slices.Values(regexp.MustCompile(` rejected: .{0,300}`).FindAllString(g.Log(), -1))))
	if count := g.Stat(`update_rejected$`); count+len(logged) > 0 {
		g.in.tb.Errorf("gateway %s rejected updates (%d counted): %.3000q", g.IP, count, strings.Join(logged, ";"))
	}
}
