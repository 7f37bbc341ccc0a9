package rig

import (
	"cmp"
	_ "embed"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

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

// The Envoys that upstream Kourier 1.21 and 1.22 install, by their names among the tools.
const (
	Envoy136 = "envoy-1.36"
	Envoy137 = "envoy-1.37"
)

// Layout is a kind of gateway.
type Layout struct {
	// Envoy is empty for the version that we ship.
	Envoy           string
	StateOfTheWorld bool
}

// OldEnvoy reports whether it runs one of upstream's versions.
func (l Layout) OldEnvoy() bool { return l.Envoy != "" }

// Layouts are the gateway that we ship, and the oldest that an image swap inherits.
func Layouts() map[string]Layout { return LayoutsWith(Envoy136) }

// LayoutsWith is Layouts with another Envoy in the inherited gateway.
func LayoutsWith(inherited string) map[string]Layout {
	return map[string]Layout{"scoped": {}, "swapped": {Envoy: inherited, StateOfTheWorld: true}}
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
	command   []string
	// found has each pattern that Stat was given, and whether it has ever matched.
	found sync.Map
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
	// Unlisted leaves it out of its Services' endpoints, as a pod is until the kubelet has reported its address.
	Unlisted bool
}

// StartGateway adds a gateway, and lists it as ready once its health check passes.
func (in *Installation) StartGateway() *Gateway {
	in.tb.Helper()
	g := in.LaunchGateway(GatewayOptions{})
	g.AwaitHealthy()
	g.SetReady(true)
	return g
}

// LaunchGateway starts a gateway, lists it as not ready, and does not wait for it.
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

	if opts.Args == nil {
		opts.Args = []string{"--drain-time-s", strconv.Itoa(DrainSeconds)}
	}
	g := &Gateway{Host: in.NewHost(in.tb), Layout: *layout, in: in}
	g.Client = NewClient(in.tb, g.IP)
	container := in.Container("3scale-kourier-gateway")
	g.MemoryMiB = cmp.Or(opts.MemoryMiB, in.GatewayMiB())
	g.command = slices.Concat(envoyCommand(container, Tool(cmp.Or(layout.Envoy, "envoy")), path), []string{
		"--concurrency", strconv.Itoa(cmp.Or(opts.Workers, 1)), "--disable-hot-restart", "--log-level", "warn",
		"--file-flush-interval-msec", "50",
	}, opts.Args)
	if !opts.Unlisted {
		in.List(g.IP)
	}
	in.tb.Cleanup(g.checkPatterns)
	g.Relaunch()
	return g
}

// GatewayMiB returns the gateways' memory limit in the manifests.
func (in *Installation) GatewayMiB() int64 {
	limits := in.Container("3scale-kourier-gateway").Resources.Limits
	return limits.Memory().Value() >> 20
}

// Relaunch kills the gateway if it runs, and starts it again at the same address, as a kubelet does with a container.
func (g *Gateway) Relaunch() {
	if g.Process != nil {
		g.checkRejections()
		g.End(syscall.SIGKILL)
	}
	g.Process = g.Run(g.in.tb, []string{fmt.Sprint("MEMORY_LIMIT=", g.MemoryMiB<<20)}, g.command...)
	g.in.tb.Cleanup(g.checkRejections)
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

// Stat sums the counters and gauges whose names match a regular expression. Envoy makes many only when it first uses them,
// so there may be none yet. But a pattern that never matches fails the test, or one that wants 0 would pass on a misspelling.
func (g *Gateway) Stat(pattern string) int {
	sum, found := g.stat(pattern)
	if found {
		g.found.Store(pattern, true)
	} else {
		g.found.LoadOrStore(pattern, false)
	}
	return sum
}

// SecondHops counts the requests that the gateway has sent to itself. It has no such cluster unless some route needs one.
func (g *Gateway) SecondHops() int {
	count, _ := g.stat(`^cluster\.gateway\.upstream_rq_total$`)
	return count
}

func (g *Gateway) stat(pattern string) (sum int, found bool) {
	for line := range strings.Lines(g.Fetch(Admin, "/stats?filter="+url.QueryEscape(pattern))) {
		if value, err := strconv.Atoi(strings.TrimSpace(line[strings.LastIndex(line, ":")+1:])); err == nil {
			sum, found = sum+value, true
		}
	}
	return sum, found
}

func (g *Gateway) checkPatterns() {
	for pattern, found := range g.found.Range {
		if found == false {
			g.in.tb.Errorf("no statistic of gateway %s has matched %q", g.IP, pattern)
		}
	}
}

func (g *Gateway) checkRejections() {
	if g.in.ExpectRejections {
		return
	}
	// A removed table takes its counters with it, but not its line in the log.
	logged := slices.Compact(slices.Sorted(slices.Values(regexp.MustCompile(` rejected: .{0,300}`).FindAllString(g.Log(), -1))))
	if count, _ := g.stat(`update_rejected$`); count+len(logged) > 0 {
		g.in.tb.Errorf("gateway %s rejected updates (%d counted): %.3000q", g.IP, count, strings.Join(logged, ";"))
	}
}
