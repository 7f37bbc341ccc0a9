package envoy

import (
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
)

// WithMirror sends a copy of so many in a million requests to a cluster, and ignores its answers.
func WithMirror(cluster string, perMillion uint32) RouteOption {
	return func(route *routev3.Route) {
		share := &typev3.FractionalPercent{Numerator: perMillion, Denominator: typev3.FractionalPercent_MILLION}
		route.GetRoute().RequestMirrorPolicies = append(route.GetRoute().RequestMirrorPolicies, &routev3.RouteAction_RequestMirrorPolicy{
			Cluster: cluster, RuntimeFraction: &corev3.RuntimeFractionalPercent{DefaultValue: share}, DisableShadowHostSuffixAppend: true,
		})
	}
}
