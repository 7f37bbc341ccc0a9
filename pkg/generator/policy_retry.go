package generator

import (
	"fmt"
	"net/http"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"

	"github.com/kourier/kourier/internal/policy"
	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/pkg/envoy"
)

func retryPolicy(p *policies) {
	const overrides = "true or false: overrides the ConfigMap's key for this Ingress."
	retry := p.cfg.Retry
	read(p, &retry.Enabled, typed.Bool, annotation{name: "retry-on-upstream-transient-failures", help: overrides})
	read(p, &retry.NonIdempotent, typed.Bool, annotation{name: "retry-non-idempotent-requests", help: overrides})
	if !retry.Enabled {
		return
	}
	option := envoy.WithRetryOnTransientUpstreamFailure(
		envoy.RetryAttempts(retry.Attempts), envoy.RetryMaxBodyBytes(retry.MaxBodyBytes), envoy.RetryNonIdempotent(retry.NonIdempotent))
	p.apply(option, func(headers map[string]string, _ *routev3.Route) policy.Effect {
		when := "if the connection is refused or dropped, so it may arrive twice"
		if method := headers[":method"]; !retry.NonIdempotent && (method == http.MethodPost || method == http.MethodPatch) {
			when = "only if it cannot have reached the application"
		}
		return policy.Effect{Retry: fmt.Sprintf("up to %d times, %s", retry.Attempts, when)}
	})
}
