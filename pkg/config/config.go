// Package config parses the config-kourier ConfigMap and the environment into one value.
package config

import (
	"net/netip"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	networkconfig "knative.dev/networking/pkg/config"
)

// Name is the name of Kourier's ConfigMap in the system namespace.
const Name = "config-kourier"

// Config is every setting that shapes the gateways' configuration.
type Config struct {
	Environment

	Retry         Retry
	AccessLog     AccessLog
	CountFailures bool
	GatewayAPI    bool
	Authorization Authorization
	Tracing       Tracing
	Limits        Limits

	// KubernetesIngresses is the switch for networking.k8s.io's. Only those in HostlessNamespaces may take requests for any host.
	KubernetesIngresses bool
	HostlessNamespaces  []string

	Issuers        []Issuer
	PolicyDefaults []PolicyDefault

	// GatewayRanges are where xDS clients count as gateways, besides at the addresses of the gateways' pods.
	GatewayRanges []netip.Prefix

	ListenAddresses   []netip.Addr
	ProxyProtocol     bool
	TrustedHops       uint32
	StreamIdleTimeout time.Duration
	HideServerHeader  bool

	// ProxiedGateways means that TrustedHops, ProxyProtocol and PassForwarding are for Gateways with their own address too.
	ProxiedGateways bool

	// UseRemoteAddress and PassForwarding are use-remote-address written as true and as false. By default neither is set.
	UseRemoteAddress, PassForwarding bool
	// HidingService names a Service that gives the gateways' clients a node's address, if there is one. The controller finds it.
	HidingService      string
	TrustPrivateRanges bool

	// NormalizePaths resolves dot segments and needless escapes. MergeSlashes is never set without it.
	NormalizePaths, MergeSlashes bool
	DropUnderscoreHeaders        bool

	// The default certificates; a Name is empty where there is none.
	PublicCertificate types.NamespacedName
	LocalCertificate  types.NamespacedName
	CipherSuites      []string
	CryptoMB          bool
	// CertificateSlots is for about how many hosts the public TLS port has shared filter chains, if any.
	CertificateSlots uint32
	// InternalTLS is config-network's system-internal-tls.
	InternalTLS bool
}

// MergesHosts reports whether the routes of several objects may share a virtual host, which listeners must be made for.
func (c *Config) MergesHosts() bool { return c.GatewayAPI || c.KubernetesIngresses }

// VerifiesServers reports whether gateways call an authorizer or a collector over TLS, and so need roots.
func (c *Config) VerifiesServers() bool { return c.Authorization.TLS || c.Tracing.TLS }

// FetchesKeys reports whether the controller calls any issuer.
func (c *Config) FetchesKeys() bool {
	return slices.ContainsFunc(c.Issuers, func(issuer Issuer) bool { return issuer.Keys == "" })
}

// AtOwnAddress returns the settings for the ports of a Gateway with an address of its own. Its balancer is not the public ports',
// so unless the operator says otherwise no proxy stands before it, and a client that says who it is must not be believed.
func (c *Config) AtOwnAddress() *Config {
	own := *c
	if !c.ProxiedGateways {
		own.TrustedHops, own.ProxyProtocol, own.PassForwarding = 0, false, false
	}
	return &own
}

// BehindBalancer reports whether X-Forwarded-Proto, and not the port, tells how the client connected.
func (c *Config) BehindBalancer() bool { return c.TrustedHops > 0 || c.ProxyProtocol }

// ReplacesForwarding reports whether the public ports distrust X-Forwarded-For and the headers like it.
func (c *Config) ReplacesForwarding() bool { return c.TrustedHops == 0 && !c.PassForwarding }

// KnowsClients reports whether the public ports put the client's address in X-Real-IP, rather than pass that header on.
func (c *Config) KnowsClients() bool { return !c.PassForwarding || c.BehindBalancer() }

// HidesClients reports whether a private address on a public port may be a node's, and stand for anyone.
func (c *Config) HidesClients() bool {
	return c.HidingService != "" && !c.BehindBalancer() && !c.TrustPrivateRanges
}

// Retry says whether and how requests are retried after a dropped connection.
type Retry struct {
	Enabled       bool
	NonIdempotent bool
	Attempts      uint32
	MaxBodyBytes  uint32
	// KnativeProxyErrors adds the connections that the activator or a queue-proxy reports as failed.
	KnativeProxyErrors bool
}

// Limits bound what a client or a backend can make a gateway keep. A zero is no limit of ours.
type Limits struct {
	RequestsPerService      uint32
	ConnectionBufferBytes   uint32
	HTTP2Streams            uint32
	HTTP2WindowBytes        uint32
	BackendHTTP2WindowBytes uint32
	HeaderBytes             uint32
	RequestHeadersTimeout   time.Duration
	ConnectionIdleTimeout   time.Duration
	BackendIdleTimeout      time.Duration
	BackendSilenceTimeout   time.Duration
}

// AccessLog says what the gateways write for each request.
type AccessLog struct {
	Enabled    bool
	JSON       bool
	ErrorsOnly bool
	Template   string
}

// Server is a server that the gateways call. Its Host is empty where there is none.
type Server struct {
	Host string
	Port uint16
	Path string
	GRPC bool
	TLS  bool
}

// Authorization describes the external authorizer.
type Authorization struct {
	Server
	// Broken means that an authorizer is wanted but its settings are unusable, so requests must be refused.
	Broken           bool
	FailureModeAllow bool
	AllowOptOut      bool
	PackAsBytes      bool
	MaxBodyBytes     uint32
	Timeout          time.Duration
	RequestHeaders   []string
	UpstreamHeaders  []string
}

// Enabled reports whether requests need an authorizer's consent.
func (a Authorization) Enabled() bool { return a.Host != "" || a.Broken }

// Tracing describes the OTLP collector.
type Tracing struct {
	Server
	SamplingRate float64
	ServiceName  string
}

// Problem is a setting that could not be used as written.
type Problem struct {
	Key     string
	Message string
}

// ConfigMap returns the name of the ConfigMap that the setting belongs in.
func (p Problem) ConfigMap() string {
	if p.Key == internalTLSKey.name {
		return networkconfig.ConfigMapName
	}
	return Name
}
