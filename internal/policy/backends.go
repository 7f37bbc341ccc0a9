package policy

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/envoy"
)

const overridesKey = "true or false: overrides the ConfigMap's key for this Ingress."

var (
	retrySwitch        = Annotation{Name: "retry-on-upstream-transient-failures", Help: overridesKey}
	retryProxyErrors   = Annotation{Name: "retry-on-knative-proxy-errors", Help: overridesKey}
	retryNonIdempotent = Annotation{Name: "retry-non-idempotent-requests", Help: overridesKey}
)

type retry config.Retry

func readRetry(r *reader) {
	chosen := retry(r.cfg.Retry)
	read(r, retrySwitch, &chosen.Enabled, typed.Bool)
	read(r, retryProxyErrors, &chosen.KnativeProxyErrors, typed.Bool)
	read(r, retryNonIdempotent, &chosen.NonIdempotent, typed.Bool)
	own := r.fields.Retry
	if own != nil && !chosen.Enabled && r.overrules("retry", retrySwitch) {
		own = nil
	}
	if own != nil {
		chosen.Enabled, chosen.Attempts = true, cmp.Or(own.Attempts, chosen.Attempts)
	}
	if chosen.Enabled {
		r.apply(envoy.WithRetryOnTransientUpstreamFailure(
			envoy.RetryAttempts(chosen.Attempts), envoy.RetryMaxBodyBytes(chosen.MaxBodyBytes),
			envoy.RetryNonIdempotent(chosen.NonIdempotent), envoy.RetryOnKnativeProxyErrors(chosen.KnativeProxyErrors)), chosen.explain)
	}
	if r.timesEachTry = own != nil; own != nil {
		r.apply(envoy.WithRetryOnStatuses(own.Statuses...), func(req *Request) Effect { return own.explain(chosen.isCautious(req), r.fields.TryTimeout) })
		r.apply(envoy.WithRetryTiming(r.fields.TryTimeout, own.BackOff), nil)
	}
}

func (f *RetryFields) explain(cautious bool, tryTimeout time.Duration) Effect {
	var causes []string
	if len(f.Statuses) > 0 {
		causes = append(causes, fmt.Sprint("on the statuses ", f.Statuses))
	}
	if tryTimeout > 0 {
		causes = append(causes, fmt.Sprint("when a try has taken ", tryTimeout))
	}
	if cautious || causes == nil {
		return Effect{}
	}
	return Effect{Summary: "retry: also " + strings.Join(causes, ", and ")}
}

func (r retry) isCautious(req *Request) bool {
	return !r.NonIdempotent && (req.Method == http.MethodPost || req.Method == http.MethodPatch)
}

func (r retry) explain(req *Request) Effect {
	when, reported := "if the connection is refused or dropped, so it may arrive twice", "a failed connection"
	if r.isCautious(req) {
		when, reported = "only if it cannot have reached the application", "a failed dial"
	}
	proxies := "also if the activator or a queue-proxy reports " + reported + " with a 502"
	switch {
	case !r.KnativeProxyErrors:
		proxies = "not on a 502 from the activator or a queue-proxy, which needs " + retryProxyErrors.Name
	case req.Method == http.MethodHead:
		proxies = "not on a 502 from the activator or a queue-proxy, which for HEAD has no body to know it by"
	}
	return Effect{Retry: fmt.Sprintf("up to %d times, %s; %s", r.Attempts, when, proxies)}
}

var (
	disableHTTP2 = Annotation{Name: "disable-http2", Default: "false", Help: "Speak HTTP/1.1 to the backends, whatever their ports say."}
	grpcWeb      = Annotation{Name: "grpc-web", Default: "false", Help: "Translate gRPC-Web to gRPC. The backend's port must speak HTTP/2."}
)

// readProtocol applies nothing for disable-http2, which chooses another cluster.
func readProtocol(r *reader) {
	if read(r, grpcWeb, &r.GRPCWeb, typed.Bool); r.GRPCWeb {
		r.apply(envoy.WithGRPCWeb(), says("grpc-web: translated to gRPC"))
	}
	read(r, disableHTTP2, &r.DisableHTTP2, typed.Bool)
}

var loadBalancing = Annotation{
	Name: "load-balancing", Default: "round-robin",
	Help: "round-robin gives pods equal shares. least-request prefers those with the fewest unfinished requests, which suits slow and uneven ones.",
}

// readBalancing applies no option either.
func readBalancing(r *reader) {
	read(r, loadBalancing, &r.LeastRequest, func(text string) (bool, error) {
		// Envoy and Istio write LEAST_REQUEST.
		choice, err := typed.Choice(strings.NewReplacer("_", "-", " ", "-").Replace(text), "round-robin", "least-request")
		return choice == "least-request", err
	})
	if r.LeastRequest {
		r.apply(nil, says("load-balancing: prefers the pods with the fewest unfinished requests"))
	}
}
