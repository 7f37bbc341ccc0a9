package generator

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"knative.dev/networking/pkg/http/header"

	"github.com/kourier/kourier/internal/probe"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/envoy"
)

// Listeners returns all of a gateway's listeners, for its tier.
func Listeners(cfg *config.Config, public, local envoy.Certificates, tier envoy.Tier) []*listenerv3.Listener {
	if tier == envoy.Plain136 {
		cfg = withRoomForAuthorizer(*cfg)
	}
	public.CipherSuites, local.CipherSuites = cfg.CipherSuites, cfg.CipherSuites
	listener := func(port uint16, role envoy.Role, opts ...envoy.ListenerOption) *listenerv3.Listener {
		if cfg.ProxyProtocol && isPublic(role) {
			opts = append(opts, envoy.WithProxyProtocol())
		}
		opts = append(opts, connectionOptions(cfg, role)...)
		return envoy.NewListener(cfg.ListenAddresses, port, manager(cfg, role, tier), opts...)
	}
	return []*listenerv3.Listener{
		listener(cfg.Ports.Public, envoy.PublicHTTP),
		listener(cfg.Ports.Local, envoy.LocalHTTP),
		listener(cfg.Ports.Probe, envoy.Probing),
		listener(cfg.Ports.PublicTLS, envoy.PublicHTTPS, envoy.WithTLS(public)),
		listener(cfg.Ports.LocalTLS, envoy.LocalHTTPS, envoy.WithTLS(local)),
		listener(cfg.Ports.ProbeTLS, envoy.Probing, envoy.WithTLS(anyOneOf(public))),
	}
}

// anyOneOf leaves one certificate for all names. A chain for each would double what certificates cost a gateway, for nothing:
// Knative's probes verify none, and ours check them on the ports that clients use.
func anyOneOf(all envoy.Certificates) envoy.Certificates {
	if all.Default == "" && len(all.ByName) > 0 {
		all.Default = slices.Min(slices.Collect(maps.Values(all.ByName)))
	}
	all.ByName = nil
	return all
}

func isPublic(role envoy.Role) bool { return role == envoy.PublicHTTP || role == envoy.PublicHTTPS }

// manager returns a listener's connection manager. The probe listeners get no policies, authorizer or log.
func manager(cfg *config.Config, role envoy.Role, tier envoy.Tier) *hcmv3.HttpConnectionManager {
	scoped := tier == envoy.Scoped
	opts := []envoy.ManagerOption{envoy.WithRequestLimits(limits(cfg.Limits))}
	if role == envoy.LocalHTTP {
		opts = append(opts, envoy.WithHealthCheck(healthHost, "/ready"))
	}
	if scoped {
		opts = append(opts, envoy.WithScopedRoutes())
	}
	if role == envoy.Probing {
		probing := envoy.NewConnectionManager(role, append(opts, envoy.WithLocalReplyMark(probe.HashHeader, probe.LocalReplyPrefix))...)
		probing.ServerName = tier.ServerName()
		return probing
	}

	opts = append(opts, requestOptions(cfg, role)...)
	opts = append(opts,
		envoy.WithWebsockets(role == envoy.LocalHTTP), // A second hop may be HTTP/2.
		clientAddress(cfg, role),
		envoy.WithHostPolicies(), // Before the authorizer, since preflights carry no credentials.
		envoy.WithIssuers(issuers(cfg, role)...),
	)
	if cfg.Authorization.Enabled() {
		opts = append(opts, envoy.WithAuthorizer(authorizer(cfg.Authorization)))
	}
	if cfg.AccessLog.Enabled {
		opts = append(opts, envoy.WithAccessLog(accessLog(cfg.AccessLog, role)))
	}
	if scoped && cfg.CountFailures {
		opts = append(opts, envoy.WithFailureCounts())
	}
	if tracing := cfg.Tracing; tracing.Host != "" {
		opts = append(opts, envoy.WithTracing(remote(collectorCluster, tracing.Server), tracing.ServiceName, tracing.SamplingRate))
	}
	if cfg.HideServerHeader {
		opts = append(opts, envoy.WithoutServerHeader())
	}
	if isPublic(role) && (cfg.ProxyProtocol || cfg.TrustedHops > 0) {
		role = role.Proxied()
	}
	return envoy.NewConnectionManager(role, opts...)
}

// clientAddress takes the entry of X-Forwarded-For that the outermost trusted proxy wrote.
func clientAddress(cfg *config.Config, role envoy.Role) envoy.ManagerOption {
	useRemote, hops := cfg.UseRemoteAddress || (cfg.ProxyProtocol && isPublic(role)), cfg.TrustedHops
	// Without use_remote_address, Envoy goes one entry further to the left, which is one that the client wrote.
	if !useRemote && hops > 0 {
		hops--
	}
	return envoy.WithClientAddress(useRemote, hops)
}

func issuers(cfg *config.Config, role envoy.Role) (all []envoy.Issuer) {
	for _, issuer := range cfg.Issuers {
		keys := remote(issuerClusterPrefix+issuer.Name, issuer.Server)
		// Some servers know their name only without the usual port.
		if issuer.Server.TLS {
			keys.Authority = strings.TrimSuffix(keys.Authority, ":443")
		} else {
			keys.Authority = strings.TrimSuffix(keys.Authority, ":80")
		}
		all = append(all, envoy.Issuer{
			Name: issuer.Name, ID: issuer.ID, Keys: issuer.Keys, Remote: keys, CacheDuration: issuer.CacheDuration,
			Prefetch: role == envoy.PublicHTTP || role == envoy.LocalHTTP,
		})
	}
	return all
}

func authorizer(settings config.Authorization) envoy.Authorizer {
	return envoy.Authorizer{
		Remote:           remote(authorizerCluster, settings.Server),
		Timeout:          cmp.Or(settings.Timeout, 2*time.Second),
		FailureModeAllow: settings.FailureModeAllow,
		MaxBodyBytes:     settings.MaxBodyBytes,
		PackAsBytes:      settings.PackAsBytes,
		RequestHeaders:   settings.RequestHeaders,
		UpstreamHeaders:  settings.UpstreamHeaders,
	}
}

func accessLog(settings config.AccessLog, role envoy.Role) envoy.AccessLog {
	log := envoy.AccessLog{
		Template:   settings.Template,
		JSON:       settings.JSON,
		ErrorsOnly: settings.ErrorsOnly,
		Fields:     map[string]string{"revision": "%REQ(knative-serving-revision)%"},
	}
	// A probe that comes back through the gateway crosses this listener, and is left out of its log.
	// The public listeners log everything, or a client could hide its requests by posing as a probe.
	if role == envoy.LocalHTTP {
		log.Except = map[string]string{":path": probe.Path, probe.MarkHeader: header.ProbeValue}
	}
	return log
}
