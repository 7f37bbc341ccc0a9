package generator

import (
	"fmt"
	"net/http"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"

	"github.com/kourier/kourier/internal/policy"
	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/envoy"
)

const (
	retryAnnotation         = "retry-on-upstream-transient-failures"
	proxyErrorsAnnotation   = "retry-on-knative-proxy-errors"
	nonIdempotentAnnotation = "retry-non-idempotent-requests"
)

func retryPolicy(p *policies) {
	const overrides = "true or false: overrides the ConfigMap's key for this Ingress."
	retry := p.cfg.Retry
	read(p, &retry.Enabled, typed.Bool, annotation{name: retryAnnotation, help: overrides})
	read(p, &retry.KnativeProxyErrors, typed.Bool, annotation{name: proxyErrorsAnnotation, help: overrides})
	read(p, &retry.NonIdempotent, typed.Bool, annotation{name: nonIdempotentAnnotation, help: overrides})
	if !retry.Enabled {
		return
	}
	option := envoy.WithRetryOnTransientUpstreamFailure(
		envoy.RetryAttempts(retry.Attempts), envoy.RetryMaxBodyBytes(retry.MaxBodyBytes),
		envoy.RetryNonIdempotent(retry.NonIdempotent), envoy.RetryOnKnativeProxyErrors(retry.KnativeProxyErrors))
	p.apply(option, func(headers map[string]string, _ *routev3.Route) policy.Effect {
		return policy.Effect{Retry: explainRetry(retry, headers[":method"])}
	})
}

func explainRetry(retry config.Retry, method string) string {
	when, reported := "if the connection is refused or dropped, so it may arrive twice", "a failed connection"
	if !retry.NonIdempotent && (method == http.MethodPost || method == http.MethodPatch) {
		when, reported = "only if it cannot have reached the application", "a failed dial"
	}
	proxies := "also if the activator or a queue-proxy reports " + reported + " with a 502"
	switch {
	case !retry.KnativeProxyErrors:
		proxies = "not on a 502 from the activator or a queue-proxy, which needs " + proxyErrorsAnnotation
	case method == http.MethodHead:
		proxies = "not on a 502 from the activator or a queue-proxy, which for HEAD has no body to know it by"
	}
	return fmt.Sprintf("up to %d times, %s; %s", retry.Attempts, when, proxies)
}
