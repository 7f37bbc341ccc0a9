package config

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/kourier/kourier/internal/typed"
)

// DefaultIngressClass is the class of the Ingresses that Kourier serves unless told otherwise.
const DefaultIngressClass = "kourier.ingress.networking.knative.dev"

// The names of the Services in front of the gateways.
const (
	PublicService = "kourier"
	LocalService  = "kourier-internal"
)

// The label of the gateways' pods, its value, and the name of their container.
const (
	GatewayLabel     = "app"
	GatewayApp       = "3scale-kourier-gateway"
	GatewayContainer = "kourier-gateway"
)

// Environment is what stays fixed while the process runs.
type Environment struct {
	SystemNamespace  string
	GatewayNamespace string
	ClusterDomain    string
	IngressClass     string
	NeverRedirect    bool
	MaxProbeDelay    time.Duration
	// XDSTLSDir holds the files for mutual TLS on the xDS port, which is plaintext if this is empty.
	XDSTLSDir string
	Ports     Ports
	// CounterSocket is the Unix socket on which a gateway asks itself about rate limits. With an @ it is no file.
	CounterSocket string
	// OtherKernel means that gateways do not run on Linux, whose socket options they would reject.
	OtherKernel bool
	// Standalone means that there is no cluster: backends may be on loopback, and an Ingress needs no class.
	Standalone bool
	// Offline means that files are only judged, so nothing will be written, and no port is bound.
	Offline bool
	// Defaults replaces the defaults of config-kourier's keys.
	Defaults map[string]string

	overrides map[string]string
}

// Ports are the gateway's ports.
type Ports struct {
	Public, PublicTLS uint16
	Local, LocalTLS   uint16
	Probe, ProbeTLS   uint16
	Admin             uint16
}

// All lists them.
func (p Ports) All() []uint16 {
	return []uint16{p.Public, p.PublicTLS, p.Local, p.LocalTLS, p.Probe, p.ProbeTLS, p.Admin}
}

// DefaultPorts returns the ports that the manifests, and upstream's, rely on.
func DefaultPorts() Ports {
	return Ports{Public: 8080, PublicTLS: 8443, Local: 8081, LocalTLS: 8444, Probe: 8090, ProbeTLS: 9443, Admin: 9901}
}

// NewEnvironment reads the environment through lookup, which is usually os.LookupEnv.
func NewEnvironment(lookup func(string) (string, bool)) (Environment, error) {
	get := func(name string) string {
		value, _ := lookup(name)
		return strings.TrimSpace(value)
	}
	env := Environment{
		SystemNamespace: cmp.Or(get("SYSTEM_NAMESPACE"), "knative-serving"),
		ClusterDomain:   "cluster.local",
		IngressClass:    cmp.Or(get("KOURIER_INGRESS_CLASS"), DefaultIngressClass),
		XDSTLSDir:       get("KOURIER_XDS_TLS_DIR"),
		Ports:           DefaultPorts(),
		CounterSocket:   "@kourier-counter",
		Defaults: map[string]string{
			"certs-secret-name":      get("CERTS_SECRET_NAME"),
			"certs-secret-namespace": get("CERTS_SECRET_NAMESPACE"),
		},
		overrides: map[string]string{},
	}
	env.GatewayNamespace = cmp.Or(get("KOURIER_GATEWAY_NAMESPACE"), env.SystemNamespace)
	_, env.NeverRedirect = lookup("KOURIER_HTTPOPTION_DISABLED")

	if get("KOURIER_EXTAUTHZ_HOST") != "" {
		for _, k := range keys {
			if k.variable != "" {
				env.overrides[k.name] = get(k.variable)
			}
		}
	}

	delay := cmp.Or(get("PROBE_MAX_RETRY_DELAY_SECONDS"), "1")
	err := typed.Into(&env.MaxProbeDelay)(typed.Duration(delay, "s"))
	if err != nil {
		return env, fmt.Errorf("PROBE_MAX_RETRY_DELAY_SECONDS is %s: %w", typed.Quote(delay), err)
	}
	return env, nil
}

// GatewayHost returns the DNS name of PublicService or LocalService.
func (e Environment) GatewayHost(service string) string {
	return service + "." + e.GatewayNamespace + ".svc." + e.ClusterDomain
}
