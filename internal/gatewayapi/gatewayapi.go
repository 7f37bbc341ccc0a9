// Package gatewayapi reads the objects of Kubernetes' Gateway API. Its functions are pure. A Gateway here is the API's object.
//
//	gateway.go, certificates.go  a Gateway to its listeners
//	listenerset.go               its ListenerSets to more of them
//	attach.go                    a route to its places: the listeners that admit it, and its domains on each
//	rules.go                     a route's rules to the route model, by matches.go, filters.go and backends.go
//	status.go                    what came of those, as the API's conditions
//
// Files have had no API server's defaults or checks, so a field that is nil gets its default here, and every value is checked.
package gatewayapi

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	"sigs.k8s.io/gateway-api/pkg/features"

	"github.com/kourier/kourier/internal/owner"
	"github.com/kourier/kourier/internal/probe"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/pkg/config"
)

// DefaultController is what a GatewayClass names to be Kourier's.
const DefaultController = "kourier.knative.dev/gateway-controller"

// SharedName is that of the Gateway, in the gateways' namespace, which stands for the public ports.
const SharedName = config.PublicService

// Controller returns an installation's name. A second installation in a cluster has an ingress class of its own, which then ends the name.
func Controller(env config.Environment) gatewayv1.GatewayController {
	if env.IngressClass == config.DefaultIngressClass {
		return DefaultController
	}
	return gatewayv1.GatewayController(DefaultController + "/" + env.IngressClass)
}

// IsShared reports whether a Gateway stands for the public ports. Without a cluster, the gateways are in no namespace.
func IsShared(gateway types.NamespacedName, env config.Environment) bool {
	return gateway.Name == SharedName && (gateway.Namespace == env.GatewayNamespace || env.Standalone)
}

// NameOf returns the owner's name of a GatewayClass, a Gateway, a ListenerSet or a route, and false for any other object.
func NameOf(object metav1.Object) (types.NamespacedName, bool) {
	var kind owner.Kind
	switch object.(type) {
	case *gatewayv1.GatewayClass:
		kind = owner.GatewayClass
	case *gatewayv1.Gateway:
		kind = owner.Gateway
	case *gatewayv1.ListenerSet:
		kind = owner.ListenerSet
	case *gatewayv1.HTTPRoute:
		kind = owner.HTTPRoute
	case *gatewayv1.GRPCRoute:
		kind = owner.GRPCRoute
	}
	return kind.Name(object.GetNamespace(), object.GetName()), kind != ""
}

// Features are those of the Gateway API's conformance suite that Kourier has.
var Features = []features.FeatureName{
	features.SupportGateway, features.SupportReferenceGrant, features.SupportHTTPRoute, features.SupportGRPCRoute,

	features.SupportGatewayPort8080, features.SupportGatewayAddressEmpty, features.SupportListenerSet,
	features.SupportGatewayHTTPListenerIsolation, features.SupportGatewayHTTPSListenerDetectMisdirectedRequests,

	features.SupportHTTPRouteMethodMatching, features.SupportHTTPRouteQueryParamMatching,
	features.SupportHTTPRouteParentRefPort, features.SupportHTTPRouteDestinationPortMatching,
	features.SupportHTTPRouteNamedRouteRule, features.SupportGRPCRouteNamedRouteRule,
	features.SupportHTTPRouteResponseHeaderModification, features.SupportHTTPRouteBackendRequestHeaderModification,
	features.SupportHTTPRouteSchemeRedirect, features.SupportHTTPRoutePortRedirect, features.SupportHTTPRoutePathRedirect,
	features.SupportHTTPRoute303RedirectStatusCode, features.SupportHTTPRoute307RedirectStatusCode, features.SupportHTTPRoute308RedirectStatusCode,
	features.SupportHTTPRouteHostRewrite, features.SupportHTTPRoutePathRewrite,
	features.SupportHTTPRouteRequestTimeout, features.SupportHTTPRouteBackendTimeout,
	features.SupportHTTPRouteRetry, features.SupportHTTPRouteRetryBackendTimeout, features.SupportHTTPRouteRetryConnectionError,
	features.SupportHTTPRouteBackendProtocolH2C, features.SupportHTTPRouteBackendProtocolWebSocket,
	features.SupportHTTPRouteRequestMirror, features.SupportHTTPRouteRequestMultipleMirrors, features.SupportHTTPRouteRequestPercentageMirror,
	features.SupportHTTPRouteCORS,
}

// fault is a problem whose reason is one of the API's.
func fault[Reason ~string](reason Reason, format string, args ...any) *problem.Problem {
	return problem.New(problem.Reason(reason), format, args...)
}

// readHostname returns * for one that is empty.
func readHostname(written gatewayv1.Hostname) (hostname string, valid bool) {
	if written == "" {
		return "*", true
	}
	hostname = typed.Host(string(written))
	return hostname, typed.IsDNSName(strings.TrimPrefix(hostname, "*.")) && !probe.IsReserved(hostname) && !strings.Contains(string(written), ":")
}
