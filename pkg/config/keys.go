package config

import (
	"slices"
	"strings"

	"github.com/kourier/kourier/internal/typed"
)

// key declares one setting. The ConfigMap's example and the reference page are generated from these.
type key struct {
	name    string
	initial string
	help    string
	// set parses a value that is not empty, and stores it.
	set func(c *Config, value string) error
	// variable replaces the key when KOURIER_EXTAUTHZ_HOST is set.
	variable string
	// verbatim keeps the white space around a value.
	verbatim bool
	// list marks a YAML list. It has no set: its entries are read last, each by itself. It may be longer than other values.
	list bool
	// stake is what losing its value would cost; see stakes.go.
	stake stake
	// edit is what changing it does to the open connections of a scoped gateway. A test holds the listeners to it.
	edit reach
}

// reach is how an edit meets the connections that are open.
type reach int

const (
	// atOnce applies to their next request.
	atOnce reach = iota
	// newConnections leaves them as they are.
	newConnections
	// drains closes them: Envoy keeps the key in the listener or a filter chain, or guards depend on it.
	drains
)

const (
	authorizationPrefix  = "extauthz-"
	legacyInternalTLSKey = "internal-encryption"
	authorizerKey        = "extauthz-host"
	issuersKey           = "jwt-issuers"
	defaultsKey          = "policy-defaults"
)

// TrustPrivateRangesKey is named in the messages about a Service that hides clients.
const TrustPrivateRangesKey = "trust-private-source-ranges"

// CertificateSlotsKey is named where a value for it is suggested, which is at most MostCertificateSlots.
const (
	CertificateSlotsKey  = "certificate-slots"
	MostCertificateSlots = 100_000
)

// These are named in the messages about routes and Kubernetes' Ingresses that are not served.
const (
	GatewayAPIKey = "enable-gateway-api"
	IngressKey    = "enable-ingress"
	HostlessKey   = "hostless-ingress-namespaces"
)

var keys = []key{{
	name: "retry-on-upstream-transient-failures", initial: "false",
	help: "Retry a request when the gateway's own connection, to the activator or a queue-proxy, is refused or dropped. By itself this retries no status.",
	set:  func(c *Config, v string) error { return typed.Into(&c.Retry.Enabled)(typed.Bool(v)) },
}, {
	name: "retry-on-knative-proxy-errors", initial: "false",
	help: "With retries on, also retry a 502 in which the activator or a queue-proxy reports that its own connection failed.",
	set:  func(c *Config, v string) error { return typed.Into(&c.Retry.KnativeProxyErrors)(typed.Bool(v)) },
}, {
	name: "retry-attempts", initial: "3",
	help: "How many retries may follow the first try, from 1 to 10.",
	set:  func(c *Config, v string) error { return typed.Into(&c.Retry.Attempts)(typed.Count(v, 1, 10)) },
}, {
	name: "retry-max-body-bytes", initial: "1048576",
	help: "The largest request body that is kept for a retry, in bytes or as a quantity such as 4Mi.",
	set:  func(c *Config, v string) error { return typed.Into(&c.Retry.MaxBodyBytes)(parseBytes(v, "1", "1Gi")) },
}, {
	name: "retry-non-idempotent-requests", initial: "true",
	help: "If false, POST and PATCH are retried only where they cannot have reached the application.",
	set:  func(c *Config, v string) error { return typed.Into(&c.Retry.NonIdempotent)(typed.Bool(v)) },
}, {
	name: GatewayAPIKey, initial: "false", stake: someHosts, edit: drains,
	help: "Serve the Gateway API's Gateways, HTTPRoutes and GRPCRoutes. Give the controller its rights for them first; see docs/gateway-api.md.",
	set:  func(c *Config, v string) error { return typed.Into(&c.GatewayAPI)(typed.Bool(v)) },
}, {
	name: "trust-proxies-at-own-addresses", initial: "false", stake: guard, edit: drains,
	help: "Apply trusted-hops-count, enable-proxy-protocol and use-remote-address to Gateways with their own address too. Each of those must then be behind such a proxy.",
	set:  func(c *Config, v string) error { return typed.Into(&c.ProxiedGateways)(typed.Bool(v)) },
}, {
	name: IngressKey, initial: "false", stake: someHosts, edit: drains,
	help: "Serve Kubernetes' own Ingresses. Give the controller its rights for them first; see docs/ingress.md.",
	set:  func(c *Config, v string) error { return typed.Into(&c.KubernetesIngresses)(typed.Bool(v)) },
}, {
	name: HostlessKey,
	help: "The namespaces whose Ingresses may have a rule or a defaultBackend for all hosts that nothing else serves.",
	set:  func(c *Config, v string) error { return typed.Into(&c.HostlessNamespaces)(parseNamespaces(v)) },
}, {
	name: "enable-service-access-logging", initial: "true", edit: newConnections,
	help: "Write an access log on the gateway's standard output.",
	set:  func(c *Config, v string) error { return typed.Into(&c.AccessLog.Enabled)(typed.Bool(v)) },
}, {
	name: "service-access-log-format", initial: "text", edit: newConnections,
	help: "text or json. JSON lines name the Ingress, the revision, the attempts and the response flags.",
	set: func(c *Config, v string) error {
		format, err := typed.Choice(v, "text", "json")
		return typed.Into(&c.AccessLog.JSON)(format == "json", err)
	},
}, {
	name: "service-access-log-template", verbatim: true, edit: newConnections,
	help: "An Envoy format string for the text log. Without one, lines have Envoy's usual fields.",
	set:  func(c *Config, v string) error { c.AccessLog.Template = v; return nil },
}, {
	name: "service-access-log-errors-only", initial: "false", edit: newConnections,
	help: "Log only requests with a status of 400 or more, or with a response flag.",
	set:  func(c *Config, v string) error { return typed.Into(&c.AccessLog.ErrorsOnly)(typed.Bool(v)) },
}, {
	name: "count-failed-requests", initial: "true", edit: newConnections,
	help: "Count each Ingress's failed requests, for the dashboard and the alerts.",
	set:  func(c *Config, v string) error { return typed.Into(&c.CountFailures)(typed.Bool(v)) },
}, {
	name: "listen-ip-addresses", initial: "0.0.0.0", stake: someHosts, edit: drains,
	help: "The addresses that gateways listen on, comma-separated. Use :: for IPv6, and both for dual stack.",
	set:  func(c *Config, v string) error { return typed.Into(&c.ListenAddresses)(parseAddresses(v)) },
}, {
	name: "enable-proxy-protocol", initial: "false", stake: allHosts, edit: drains,
	help: "Require the PROXY protocol on the public ports, and take the client's address from it.",
	set:  func(c *Config, v string) error { return typed.Into(&c.ProxyProtocol)(typed.Bool(v)) },
}, {
	name: "use-remote-address", stake: allHosts, edit: drains,
	help: "false passes on X-Forwarded-For and the headers like it as a client wrote them. true appends the connection's address on the cluster-local ports and behind trusted hops too, and replaces X-Request-Id.",
	set: func(c *Config, v string) error {
		use, err := typed.Bool(v)
		c.UseRemoteAddress, c.PassForwarding = use, !use
		return err
	},
}, {
	name: "trusted-hops-count", initial: "0", stake: allHosts, edit: drains,
	help: "How many proxies in front of the gateway are trusted to write X-Forwarded-For and the headers like it.",
	set:  func(c *Config, v string) error { return typed.Into(&c.TrustedHops)(typed.Count(v, 0, 1000)) },
}, {
	name: TrustPrivateRangesKey, initial: "false", stake: someHosts, edit: drains,
	help: "Let private source ranges admit clients on the public ports although the Service has externalTrafficPolicy: Cluster. Set it if your network keeps clients' addresses anyway, or if all callers are internal.",
	set:  func(c *Config, v string) error { return typed.Into(&c.TrustPrivateRanges)(typed.Bool(v)) },
}, {
	name: "stream-idle-timeout", initial: "0s", edit: newConnections,
	help: "End a request that has been silent for this long. 0s never does, unless the gateway is out of memory.",
	set:  func(c *Config, v string) error { return typed.Into(&c.StreamIdleTimeout)(typed.Duration(v, "")) },
}, {
	name: "request-headers-timeout", initial: "30s", edit: drains,
	help: "How long a client may take over each of a PROXY header, a TLS handshake and a request's headers.",
	set:  func(c *Config, v string) error { return typed.Into(&c.Limits.RequestHeadersTimeout)(parseTimeout(v)) },
}, {
	name: "connection-idle-timeout", initial: "1h", edit: newConnections,
	help: "Close a client's connection that has had no request for this long. Keep it above your load balancer's.",
	set:  func(c *Config, v string) error { return typed.Into(&c.Limits.ConnectionIdleTimeout)(parseTimeout(v)) },
}, {
	name: "backend-idle-timeout", initial: "1m",
	help: "Close a connection to a backend that has had no request for this long. Each costs a gateway about 20 KiB.",
	set:  func(c *Config, v string) error { return typed.Into(&c.Limits.BackendIdleTimeout)(parseTimeout(v)) },
}, {
	name: "backend-silence-timeout", initial: "0s",
	help: "Drop a backend's connection when it has taken no data for this long. That frees requests from a lost node, and also cuts a large upload in a longer cold start. 0s never does.",
	set: func(c *Config, v string) error {
		if timeout, err := typed.Duration(v, ""); err == nil && timeout == 0 {
			return nil
		}
		return typed.Into(&c.Limits.BackendSilenceTimeout)(parseTimeout(v))
	},
}, {
	name: "max-requests-per-service", initial: "10000",
	help: "How many unfinished requests, websockets included, each gateway lets one revision have. Further ones get 503.",
	set: func(c *Config, v string) error {
		return typed.Into(&c.Limits.RequestsPerService)(typed.Count(v, 1, 1_000_000))
	},
}, {
	name: "max-http2-streams", initial: "250", edit: newConnections,
	help: "How many requests one HTTP/2 connection to a public port may have open. The cluster-local ports allow 1,024.",
	set:  func(c *Config, v string) error { return typed.Into(&c.Limits.HTTP2Streams)(typed.Count(v, 1, 100_000)) },
}, {
	name: "max-header-bytes", initial: "128Ki", edit: newConnections,
	help: "The most that the headers of a request, or of a response, may come to.",
	set:  func(c *Config, v string) error { return typed.Into(&c.Limits.HeaderBytes)(parseBytes(v, "8Ki", "8Mi")) },
}, {
	name: "connection-buffer-bytes", initial: "128Ki", edit: drains,
	help: "How much a gateway keeps for a connection whose peer does not read.",
	set: func(c *Config, v string) error {
		return typed.Into(&c.Limits.ConnectionBufferBytes)(parseBytes(v, "16Ki", "16Mi"))
	},
}, {
	name: "http2-window-bytes", initial: "1Mi", edit: newConnections,
	help: "The same for a client's HTTP/2 stream. An upload over HTTP/2 sends at most this much in each round trip.",
	set: func(c *Config, v string) error {
		return typed.Into(&c.Limits.HTTP2WindowBytes)(parseBytes(v, "64Ki", "16Mi"))
	},
}, {
	name: "backend-http2-window-bytes", initial: "512Ki",
	help: "The same for an HTTP/2 stream to a backend, and so for a download from one.",
	set: func(c *Config, v string) error {
		return typed.Into(&c.Limits.BackendHTTP2WindowBytes)(parseBytes(v, "64Ki", "16Mi"))
	},
}, {
	name: "path-normalization", initial: "standard", stake: allHosts, edit: drains,
	help: "standard resolves dot segments and needless escapes before routing and authorization, and refuses hidden ones. merge-slashes also turns // into /. none leaves paths as sent.",
	set: func(c *Config, v string) error {
		mode, err := parsePathNormalization(v)
		c.NormalizePaths, c.MergeSlashes = mode != "none", mode == "merge-slashes"
		return err
	},
}, {
	name: "drop-headers-with-underscores", initial: "false", stake: allHosts, edit: drains,
	help: "Remove every request header with an underscore in its name, and not only those that pass for one of the gateway's.",
	set:  func(c *Config, v string) error { return typed.Into(&c.DropUnderscoreHeaders)(typed.Bool(v)) },
}, {
	name: "disable-envoy-server-header", initial: "false", edit: newConnections,
	help: "Add no server header to responses.",
	set:  func(c *Config, v string) error { return typed.Into(&c.HideServerHeader)(typed.Bool(v)) },
}, {
	name: "certs-secret-name", stake: someHosts, edit: drains,
	help: "The Secret with the default certificate for public hosts. Defaults to CERTS_SECRET_NAME.",
	set:  func(c *Config, v string) error { return typed.Into(&c.PublicCertificate.Name)(parseObjectName(v)) },
}, {
	name: "certs-secret-namespace", stake: someHosts, edit: drains,
	help: "That Secret's namespace. Defaults to CERTS_SECRET_NAMESPACE, then to the system namespace.",
	set:  func(c *Config, v string) error { return typed.Into(&c.PublicCertificate.Namespace)(parseObjectName(v)) },
}, {
	name: "cluster-cert-secret", stake: someHosts, edit: drains,
	help: "The Secret in the system namespace with the default certificate for the cluster-local TLS port.",
	set:  func(c *Config, v string) error { return typed.Into(&c.LocalCertificate.Name)(parseObjectName(v)) },
}, {
	name: CertificateSlotsKey, initial: "0", stake: someHosts, edit: drains,
	help: "Make room for about this many hosts with a certificate of their own, so that one more takes a gateway milliseconds. Worth it from some 500; see docs/https.md.",
	set: func(c *Config, v string) error {
		return typed.Into(&c.CertificateSlots)(typed.Count(v, 0, MostCertificateSlots))
	},
}, {
	name: "cipher-suites", stake: guard, edit: drains,
	help: "The TLS 1.2 cipher suites that clients may use, comma-separated. Defaults to Envoy's.",
	set:  func(c *Config, v string) error { c.CipherSuites = typed.List(strings.ToUpper(v)); return nil },
}, {
	name: "enable-cryptomb", initial: "false", edit: newConnections,
	help: "Sign handshakes with the CryptoMB provider, except in certificate-slots. Needs Envoy's contrib build and a CPU with AVX-512.",
	set:  func(c *Config, v string) error { return typed.Into(&c.CryptoMB)(typed.Bool(v)) },
}, {
	name: authorizerKey, variable: "KOURIER_EXTAUTHZ_HOST", stake: guard,
	help: "The external authorizer, as host:port.",
	set:  func(c *Config, v string) error { return c.Authorization.setAddress(v) },
}, {
	name: "extauthz-protocol", initial: "grpc", variable: "KOURIER_EXTAUTHZ_PROTOCOL", stake: guard,
	help: "grpc, http or https. https verifies the authorizer against the system's roots and the trust bundles.",
	set: func(c *Config, v string) error {
		protocol, err := typed.Choice(v, "grpc", "http", "https")
		c.Authorization.GRPC, c.Authorization.TLS = protocol == "grpc", protocol == "https"
		return err
	},
}, {
	name: "extauthz-failure-mode-allow", initial: "false", variable: "KOURIER_EXTAUTHZ_FAILUREMODEALLOW",
	help: "Let requests in when the authorizer cannot be reached. Otherwise they get 503.",
	set:  func(c *Config, v string) error { return typed.Into(&c.Authorization.FailureModeAllow)(typed.Bool(v)) },
}, {
	name: "extauthz-max-request-body-bytes", initial: "8192", variable: "KOURIER_EXTAUTHZ_MAXREQUESTBYTES",
	help: "How much of a request's body the authorizer sees. It sees none of a gRPC call's.",
	set: func(c *Config, v string) error {
		return typed.Into(&c.Authorization.MaxBodyBytes)(parseBytes(v, "0", "1Gi"))
	},
}, {
	name: "extauthz-timeout", initial: "2000", variable: "KOURIER_EXTAUTHZ_TIMEOUT",
	help: "How long to wait for the authorizer, in milliseconds or as a duration.",
	set:  func(c *Config, v string) error { return typed.Into(&c.Authorization.Timeout)(typed.Duration(v, "ms")) },
}, {
	name: "extauthz-path-prefix", variable: "KOURIER_EXTAUTHZ_PATHPREFIX", stake: guard,
	help: "Put before the request's path in the call to an HTTP authorizer, which then gets the path alone in X-Forwarded-Uri.",
	set:  func(c *Config, v string) error { return typed.Into(&c.Authorization.Path)(parsePath(v)) },
}, {
	name: "extauthz-pack-as-bytes", initial: "false", variable: "KOURIER_EXTAUTHZ_PACKASBYTES",
	help: "Send the body to a gRPC authorizer as bytes, not as text. Also read as extauthz-pack-as-byte.",
	set:  func(c *Config, v string) error { return typed.Into(&c.Authorization.PackAsBytes)(typed.Bool(v)) },
}, {
	name: "extauthz-request-headers", stake: guard,
	help: "The client's headers that an HTTP authorizer gets besides Host and Authorization, such as Cookie.",
	set:  func(c *Config, v string) error { return typed.Into(&c.Authorization.RequestHeaders)(typed.Tokens(v)) },
}, {
	name: "extauthz-upstream-headers", stake: guard,
	help: "The authorizer's headers that reach the application. A client's own are removed, except Authorization and Cookie.",
	set: func(c *Config, v string) error {
		return typed.Into(&c.Authorization.UpstreamHeaders)(parseIdentityHeaders(v))
	},
}, {
	name: "extauthz-allow-opt-out", initial: "false",
	help: "Honour the annotation by which an Ingress skips the authorizer, on all its hosts or on the cluster-local ones.",
	set:  func(c *Config, v string) error { return typed.Into(&c.Authorization.AllowOptOut)(typed.Bool(v)) },
}, {
	name: issuersKey, list: true, verbatim: true, stake: someHosts,
	help: "The issuers whose tokens an Ingress may ask for: a YAML list of name and issuer, with optional audiences, and jwks-uri or an inline jwks in place of discovery.",
}, {
	name: defaultsKey, list: true, verbatim: true, stake: allHosts,
	help: "Annotations for many Ingresses: a YAML list of set, with optional namespaces, selector and enforced.",
}, {
	name: "xds-allow-source-ranges", stake: guard,
	help: "Addresses and CIDRs that get xDS, and with it every private key, besides the gateways' own. For a mesh or masquerading that hides those.",
	set:  func(c *Config, v string) error { return typed.Into(&c.GatewayRanges)(typed.Ranges(v)) },
}, {
	name: "tracing-protocol", initial: "grpc", edit: newConnections,
	help: "grpc or http/protobuf.",
	set: func(c *Config, v string) error {
		protocol, err := typed.Choice(v, "grpc", "http/protobuf")
		return typed.Into(&c.Tracing.GRPC)(protocol == "grpc", err)
	},
}, {
	// After tracing-protocol, which decides the default port.
	name: "tracing-endpoint", edit: newConnections,
	help: "The OTLP collector, as host:port or a URL. Traces carry the W3C trace context.",
	set:  func(c *Config, v string) error { return c.Tracing.setEndpoint(v) },
}, {
	name: "tracing-sampling-rate", initial: "1.0", edit: newConnections,
	help: "The share of requests that are traced, from 0 to 1.",
	set:  func(c *Config, v string) error { return typed.Into(&c.Tracing.SamplingRate)(parseShare(v)) },
}, {
	name: "tracing-service-name", initial: "kourier-knative", edit: newConnections,
	help: "The service name on the gateway's spans.",
	set:  func(c *Config, v string) error { c.Tracing.ServiceName = v; return nil },
}}

// internalTLSKey is the one setting that comes from Knative's config-network.
var internalTLSKey = key{
	name: "system-internal-tls", initial: "disabled", stake: allHosts,
	set: func(c *Config, v string) error { return typed.Into(&c.InternalTLS)(typed.Bool(v)) },
}

var allKeys = append(slices.Clip(keys), internalTLSKey)
