package rig

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kourier/kourier/internal/debug"
	"github.com/kourier/kourier/test/fixture"
)

// Controller is one replica, under the manifests' service account and with their environment.
type Controller struct {
	*Host
	*Process
	in *Installation
	// api is the URL at which it reaches the API server.
	api string
}

// StartController adds a replica, and waits until it is healthy.
func (in *Installation) StartController() *Controller {
	in.tb.Helper()
	return in.startController(apiServer)
}

// StartControllerBehind is StartController for a replica that reaches the API server through a proxy.
func (in *Installation) StartControllerBehind(proxy *APIProxy) *Controller {
	in.tb.Helper()
	return in.startController("https://" + proxy.address.String())
}

func (in *Installation) startController(api string) *Controller {
	in.tb.Helper()
	c := &Controller{Host: in.NewHost(in.tb), in: in, api: api}
	c.Restart()
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.opts.Direct && len(in.xdsTargets) == 0 {
		in.Name(c.IP, in.xdsName())
	}
	in.xdsTargets = append(in.xdsTargets, c.At(18000))
	return c
}

// Restart stops the replica if it runs, starts it again, and waits until it is healthy.
func (c *Controller) Restart() {
	c.in.tb.Helper()
	c.Relaunch()
	fixture.Within(c.in.tb, cmp.Or(c.in.opts.LongestStart, fixture.Patience), c.Healthy)
}

// Relaunch is Restart without the wait.
func (c *Controller) Relaunch() {
	in := c.in
	in.tb.Helper()
	if c.Process != nil {
		c.End(syscall.SIGTERM)
	}
	token, err := in.Kube.CoreV1().ServiceAccounts(string(in.System)).CreateToken(context.Background(), account,
		&authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(24 * 3600))}}, metav1.CreateOptions{})
	in.check(err)
	container := in.Container("net-kourier-controller")
	env := slices.Concat(variables(container, in.System), []string{"KOURIER_INGRESS_CLASS=" + in.Class}, in.opts.Env)
	c.Process = c.Run(in.tb, env, cmp.Or(in.opts.Binary, Binary()), "-kubeconfig", kubeconfig(c.api, token.Status.Token))
}

// variables gives every reference the pod's namespace, which is all that the manifests refer to.
func variables(container corev1.Container, namespace fixture.Namespace) []string {
	var env []string
	for _, variable := range container.Env {
		if variable.ValueFrom != nil {
			variable.Value = string(namespace)
		}
		env = append(env, variable.Name+"="+variable.Value)
	}
	return env
}

// Healthy makes the manifests' readiness probe.
func (c *Controller) Healthy() error {
	return c.CheckHealth(context.Background(), uint16(c.in.Container("net-kourier-controller").ReadinessProbe.GRPC.Port))
}

// CheckHealth makes a kubelet's gRPC probe of one of the host's ports.
func (h *Host) CheckHealth(ctx context.Context, port uint16) error {
	conn := fixture.Must(grpc.NewClient(h.At(port), grpc.WithTransportCredentials(insecure.NewCredentials())))
	defer conn.Close()
	answer, err := grpc_health_v1.NewHealthClient(conn).Check(ctx, &grpc_health_v1.HealthCheckRequest{})
	if err == nil && answer.GetStatus() != grpc_health_v1.HealthCheckResponse_SERVING {
		return errors.New("it is not serving")
	}
	return err
}

// Leads reports whether the replica holds the lease, going by its log.
func (c *Controller) Leads() bool {
	log := c.Log()
	return strings.LastIndex(log, "has started leading") > strings.LastIndex(log, "has stopped leading")
}

// Kourier runs a command of the binary on a host, as kubectl exec would, and returns its output.
func (h *Host) Kourier(args ...string) (string, error) {
	var out strings.Builder
	cmd := exec.Command(Binary(), args...)
	cmd.Stdout, cmd.Stderr = &out, &out
	err := h.Do(cmd.Start)
	if err == nil {
		err = cmd.Wait()
	}
	return out.String(), err
}

// Status is the output of kourier status.
type Status struct {
	Gateways []struct {
		Address, EnvoyVersion, Protocol, LastRejection string
		InSync, KeepsRoutes, Unsupported               bool
		CertificateSlots                               *struct{ Hosts, OwnChains, WithoutRoom int }
	}
	SuggestedCertificateSlots int
	Strangers                 []struct{ Address, Cause string }
	RoutesHeldFor             []string
	NewGatewaysWait           bool
	Ingresses                 int
	NotReady, Warnings        []struct{ Ingress, Reason, Message string }
	InvalidSettings           []string
	ConfigurationMemory       struct{ GatewayLimitBytes, SizeBytes, UsedBytes int64 }
	FailingIssuers            []FailingIssuer
	Paused                    bool
	GatewayAPI                struct {
		Routes, FaultyRoutes int
		Problems             []struct{ Object, Reason, Message string }
	}
	BrokenWatches []struct{ Watch, Cause string }
}

// Status runs kourier status.
func (c *Controller) Status() (status Status) {
	c.in.tb.Helper()
	out, err := c.Kourier("status", "-o", "json")
	if err != nil {
		c.in.tb.Fatalf("kourier status: %v: %s", err, out)
	}
	c.in.check(json.Unmarshal([]byte(out), &status))
	return status
}

// AwaitBrokenWatches waits until the replica reports these watches as broken, and no others. They must be sorted.
func (c *Controller) AwaitBrokenWatches(want ...string) (status Status) {
	c.in.tb.Helper()
	fixture.Becomes(c.in.tb, "the broken watches", func() string {
		status = Status{}
		_ = json.Unmarshal([]byte(c.Fetch(debug.DefaultPort, "/status")), &status) // There is no answer while it starts.
		if status.BrokenWatches == nil {
			return "unknown"
		}
		var names []string
		for _, broken := range status.BrokenWatches {
			names = append(names, broken.Watch)
		}
		return strings.Join(names, " ")
	}, strings.Join(want, " "))
	return status
}

// AwaitSync waits until so many gateways are connected to the replicas, and all are in sync.
func AwaitSync(gateways int, replicas ...*Controller) {
	tb := replicas[0].in.tb
	tb.Helper()
	fixture.Eventually(tb, func() error {
		count := 0
		for _, c := range replicas {
			for _, g := range c.Status().Gateways {
				if count++; !g.InSync {
					return fmt.Errorf("a gateway is behind: %+v", g)
				}
			}
		}
		if count != gateways {
			return fmt.Errorf("%d gateways are connected, not %d", count, gateways)
		}
		return nil
	})
}

// Fetch returns a page from one of the host's ports on loopback, or "" if there is none.
func (h *Host) Fetch(port uint16, path string) string {
	client := http.Client{Transport: &http.Transport{DialContext: h.Dial, DisableKeepAlives: true}, Timeout: fixture.Patience}
	resp, err := client.Get(fmt.Sprintf("http://127.0.0.1:%d%s", port, path))
	if err != nil {
		return ""
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	return string(body)
}

// Metric sums the series of one Prometheus metric whose labels contain some text.
func (c *Controller) Metric(name, labels string) float64 {
	sum := 0.0
	for line := range strings.Lines(c.Fetch(9090, "/metrics")) {
		if fields := strings.Fields(line); strings.HasPrefix(line, name+"{") && strings.Contains(line, labels) {
			sum += fixture.Must(strconv.ParseFloat(fields[len(fields)-1], 64))
		}
	}
	return sum
}

// FailingIssuer is one whose keys cannot be fetched.
type FailingIssuer struct {
	Issuer, Cause, Message string
	HasKeys                bool
}
