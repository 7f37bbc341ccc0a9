package generator

import (
	"strings"
	"time"

	"knative.dev/networking/pkg/http/header"

	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/envoy"
)

// unnamedHost is the host of an HTTP/1.0 request that has none. In practice only the wildcard * serves it.
const unnamedHost = "unnamed.invalid"

// connectionOptions bounds what a listener's connections can cost. They come after its PROXY protocol and TLS.
func connectionOptions(cfg *config.Config, role envoy.Role) []envoy.ListenerOption {
	opts := []envoy.ListenerOption{envoy.WithConnectionLimits(limits(cfg.Limits))}
	// The inspector of a TLS port does the same. Callers in the cluster may keep a connection that they have not used yet.
	if role == envoy.PublicHTTP {
		opts = append(opts, envoy.WithFirstByteTimeout())
	}
	if !isPublic(role) { // A flood from outside must not keep the cluster's own callers, or probes of routes, from connecting.
		opts = append(opts, envoy.WithoutConnectionLimit())
	}
	if role != envoy.Probing {
		opts = append(opts, envoy.WithClientKeepalive())
	}
	return opts
}

// requestOptions says what a traffic listener accepts from clients, and what it does not believe.
func requestOptions(cfg *config.Config, role envoy.Role) []envoy.ManagerOption {
	defaultHost := unnamedHost
	if role == envoy.LocalHTTP { // For a health checker's GET /ready.
		defaultHost = healthHost
	}
	opts := []envoy.ManagerOption{envoy.WithOrdinaryClients(defaultHost)}
	if cfg.StreamIdleTimeout > 0 {
		opts = append(opts, envoy.WithStreamIdleTimeout(cfg.StreamIdleTimeout))
	} else {
		opts = append(opts, envoy.WithStreamIdleTimeoutOnlyInOverload())
	}
	if isPublic(role) {
		// The queue-proxy gives the application this header's value as Host.
		opts = append(opts, envoy.WithoutForgedHeaders(strings.ToLower(header.OriginalHostKey)), envoy.WithMaxStreams(cfg.Limits.HTTP2Streams))
	} else {
		opts = append(opts, envoy.WithoutForgedHeaders())
	}
	if role == envoy.LocalHTTP || cfg.TrustedHops > 0 { // A second hop, or a balancer.
		opts = append(opts, envoy.WithSharedConnections())
	}
	if role == envoy.PublicHTTP && cfg.ProxyProtocol {
		opts = append(opts, envoy.WithSchemeFromProxyPort())
	}
	if cfg.DropUnderscoreHeaders {
		opts = append(opts, envoy.WithoutUnderscoreHeaders())
	}
	if cfg.NormalizePaths {
		opts = append(opts, envoy.WithPathNormalization(cfg.MergeSlashes))
	}
	return opts
}

// behindBalancer reports whether X-Forwarded-Proto, and not the port, tells how the client connected.
func behindBalancer(cfg *config.Config) bool { return cfg.TrustedHops > 0 || cfg.ProxyProtocol }

func limits(settings config.Limits) envoy.Limits {
	return envoy.Limits{
		BufferBytes:    settings.ConnectionBufferBytes,
		WindowBytes:    settings.HTTP2WindowBytes,
		HeaderBytes:    settings.HeaderBytes,
		HeadersTimeout: settings.RequestHeadersTimeout,
		IdleTimeout:    settings.ConnectionIdleTimeout,
	}
}

// withRoomForAuthorizer makes a client's buffers as large as the part of a body that the authorizer sees. Envoy 1.36 gives the
// room that envoy.WithAuthorizationBody asks for only to the router, and would answer 413 before the request got there.
func withRoomForAuthorizer(cfg config.Config) *config.Config {
	if cfg.Authorization.Enabled() {
		cfg.Limits.ConnectionBufferBytes = max(cfg.Limits.ConnectionBufferBytes, cfg.Authorization.MaxBodyBytes)
		cfg.Limits.HTTP2WindowBytes = max(cfg.Limits.HTTP2WindowBytes, cfg.Authorization.MaxBodyBytes)
	}
	return &cfg
}

// backendLimits is the part of config.Limits that clusters show, so that a change to the rest encodes none again.
type backendLimits struct {
	responses envoy.Limits
	requests  uint32
	silence   time.Duration
}

func backendLimitsOf(settings config.Limits) backendLimits {
	responses := envoy.Limits{
		BufferBytes: settings.ConnectionBufferBytes,
		WindowBytes: settings.BackendHTTP2WindowBytes,
		HeaderBytes: settings.HeaderBytes,
		IdleTimeout: settings.BackendIdleTimeout,
	}
	return backendLimits{responses: responses, requests: settings.RequestsPerService, silence: settings.BackendSilenceTimeout}
}

func (l backendLimits) options() []envoy.ClusterOption {
	return []envoy.ClusterOption{
		envoy.WithResponseLimits(l.responses), envoy.WithMaxRequests(l.requests), envoy.WithTrailers(),
		envoy.WithBackendKeepalive(), envoy.WithSilenceTimeout(l.silence),
	}
}
