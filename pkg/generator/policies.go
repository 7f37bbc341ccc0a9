package generator

import (
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/internal/protocol"
	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/envoy"
)

// policies are the settings of one Ingress.
type policies struct {
	retry        config.Retry
	disableHTTP2 bool
	cors         envoy.CORS
	grpcWeb      bool
	rate         rate
	authorize    bool
	// bytes is the size of the annotations.
	bytes int
}

// readPolicies leaves a policy at its default if its annotation is bad.
func (t *translation) readPolicies() {
	t.policies.retry = t.cfg.Retry
	written := t.writtenAnnotations()
	for _, a := range annotations {
		if a.initial != "" {
			_ = a.set(&t.policies, a.initial) // A test checks the defaults.
		}
		value := written[a.name]
		if value == "" {
			continue
		}
		if len(value) > maxValueBytes || !utf8.ValidString(value) {
			t.report(LimitExceeded, "annotation %s%s is not text of at most %d bytes", annotationPrefix, a.name, maxValueBytes)
		} else if err := a.set(&t.policies, value); err != nil {
			t.report(InvalidAnnotation, "annotation %s%s is %s: %v", annotationPrefix, a.name, typed.Quote(value), err)
		} else {
			t.policies.bytes += len(value)
		}
	}
	if authorization := t.cfg.Authorization; !t.policies.authorize && !authorization.AllowOptOut {
		t.policies.authorize = true
		if authorization.Enabled() {
			t.report(AnnotationIgnored, "annotation %sextauthz is not honoured, because extauthz-allow-opt-out is not set", annotationPrefix)
		}
	}
}

func (t *translation) writtenAnnotations() map[string]string {
	var known []string
	for _, a := range annotations {
		known = append(known, a.name)
	}
	written := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(t.ingress.Annotations)) {
		name, ours := strings.CutPrefix(strings.ToLower(key), annotationPrefix)
		switch {
		case !ours || key == protocol.ReadinessProbeAnnotation: // Serving copies annotations everywhere.
		case slices.Contains(known, name):
			written[name] = strings.TrimSpace(t.ingress.Annotations[key])
		case len(t.Problems) < maxProblems:
			t.report(AnnotationIgnored, "annotation %s is unknown; the nearest known one is %s%s", typed.Quote(key), annotationPrefix, typed.Nearest(name, known))
		}
	}
	return written
}

func (t *translation) policyOptions(group *hostGroup) []envoy.VirtualHostOption {
	p := t.policies
	var opts []envoy.VirtualHostOption
	if p.retry.Enabled {
		opts = append(opts, envoy.WithRetryOnTransientUpstreamFailure(
			envoy.RetryAttempts(p.retry.Attempts), envoy.RetryMaxBodyBytes(p.retry.MaxBodyBytes), envoy.RetryNonIdempotent(p.retry.NonIdempotent)))
	}
	if p.grpcWeb {
		opts = append(opts, envoy.WithGRPCWeb())
		p.cors.ExposeHeaders = slices.Concat(p.cors.ExposeHeaders, []string{"grpc-status", "grpc-message"})
	}
	if len(p.cors.Origins) > 0 {
		opts = append(opts, envoy.WithCORS(p.cors))
	}
	if p.rate.requests > 0 && group.public {
		opts = append(opts, envoy.WithRateLimit(p.rate.requests, p.rate.period))
	}
	switch authorizer := t.cfg.Authorization; {
	case !p.authorize:
		opts = append(opts, envoy.WithoutAuthorization())
	case authorizer.Host != "" && authorizer.GRPC:
		opts = append(opts, envoy.WithAuthorizationContext(t.authorizationContext(group)))
	}
	return opts
}

func (t *translation) authorizationContext(group *hostGroup) map[string]string {
	context := map[string]string{}
	for name, value := range t.ingress.Labels {
		context[strings.ToValidUTF8(name, "")] = strings.ToValidUTF8(value, "")
	}
	context["client"] = "kourier"
	context["visibility"] = string(v1alpha1.IngressVisibilityClusterLocal)
	if group.public {
		context["visibility"] = string(v1alpha1.IngressVisibilityExternalIP)
	}
	return context
}
