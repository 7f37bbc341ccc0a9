package main

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/internal/annotation"
	"github.com/kourier/kourier/internal/source/files"
	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/pkg/config"
)

const ingressesShown = 10

// upgradeSteps returns what an installation with these settings and objects must check before it takes this controller.
// They depend on balancers and clients that no object shows, so they are no problems, and do not fail the dry run.
// issuerUsers has the Ingresses that ask for each issuer's tokens.
func upgradeSteps(cfg *config.Config, objects []files.Object, issuerUsers map[string][]string) (steps []string) {
	addIf := func(applies bool, step string) {
		if applies {
			steps = append(steps, step)
		}
	}
	annotated := func(name string) bool {
		return anyOf(objects, func(ing *v1alpha1.Ingress) bool { return ing.Annotations[annotation.Prefix+name] != "" }) ||
			slices.ContainsFunc(cfg.PolicyDefaults, func(d config.PolicyDefault) bool { return d.Set[name] != "" })
	}

	addIf(cfg.HidesClients(), "Service "+cfg.HidingService+" gives outside clients a node's address, so private source ranges admit nobody on the public ports, and clients "+
		"share rate-limit-per-client. Set its externalTrafficPolicy to Local. If addresses are kept anyway, or all callers are internal, set "+config.TrustPrivateRangesKey+".")
	addIf(anyOf(objects, func(s *corev1.Service) bool {
		return s.Namespace == cfg.GatewayNamespace && s.Name == config.PublicService &&
			s.Spec.Type == corev1.ServiceTypeLoadBalancer && s.Spec.ExternalTrafficPolicy != corev1.ServiceExternalTrafficPolicyLocal
	}), "Kourier's manifests and chart set externalTrafficPolicy: Local on the Service kourier. Keep Cluster if anything calls its node ports without checking which nodes have a gateway.")
	addIf(cfg.ReplacesForwarding(), "The public ports replace or remove X-Forwarded-For, -Proto, -Host, -Port and -Prefix, Forwarded and X-Real-IP. "+
		`If a proxy or CDN in front of the gateway writes them, set trusted-hops-count, or use-remote-address: "false".`)
	addIf(cfg.TrustedHops > 0, "A request whose X-Forwarded-For has some entries but fewer than trusted-hops-count, or no address in that place, passes no ordinary source range. "+
		"One with none still has the connection's address, so let only your balancer reach the public ports. X-Real-IP is replaced by the client's address.")
	for _, issuer := range cfg.Issuers {
		addIf(issuer.Keys == "", "The controller now fetches the keys of the issuer "+issuer.Name+", in place of the gateways. Let its pods reach "+
			typed.WithoutQueries(cmp.Or(issuer.KeysURL, issuer.ID))+", or that issuer's tokens get 503 on: "+cmp.Or(typed.FirstFew(issuerUsers[issuer.Name], ingressesShown), "no Ingress yet")+".")
	}
	addIf(len(cfg.Issuers) > 0, "A token with no exp, such as one from a ServiceAccount's Secret, gets 401.")
	addIf(cfg.Authorization.Enabled(), "A request gets 503, and not 403, when the authorizer gives no verdict.")
	addIf(cfg.Authorization.Enabled() && !cfg.Authorization.GRPC, "A request gets 502 when the authorizer answers it with a 2xx other than 200.")
	addIf(true, "The public ports remove Knative-Serving-Revision, -Namespace and -Default-Route, K-Proxy-Request and K-Original-Host, and answer /ready themselves if Host is an IP address.")
	addIf(cfg.NormalizePaths, "A path that hides a dot segment, such as /a/..%2Fb, gets 400. If an application needs those, set path-normalization: none, with which such a path can dodge a guard.")
	addIf(annotated("paths"), "Where a prefix has more guards than the rest of its host, spellings such as //admin and /admin;x are refused.")
	addIf(anyOf(objects, func(ing *v1alpha1.Ingress) bool { return ing.Spec.HTTPOption == v1alpha1.HTTPOptionRedirected }),
		"The redirect to HTTPS is 308, and not 301, for methods other than GET and HEAD.")
	addIf(annotated("cors-allow-origins"), "With cors-allow-origins, an application's own Access-Control-Allow-Origin and -Credentials are removed. "+
		"List every origin there, and set cors-allow-credentials where cookies are needed.")
	addIf(annotated("sticky-cookie"), "A response that sets a sticky-cookie is private, so let a CDN pass that cookie on.")
	addIf(true, "A websocket reaches a port for HTTP/2 over HTTP/1.1, so a server that takes websockets there must speak both. Knative's own proxies do.")
	addIf(true, "The gateway's own answers have new bodies and Cache-Control. A gRPC client gets RESOURCE_EXHAUSTED from a limit, and DEADLINE_EXCEEDED from a timeout.")
	return steps
}

// anyOf tests the objects of one kind.
func anyOf[T *corev1.Service | *v1alpha1.Ingress](objects []files.Object, test func(T) bool) bool {
	return slices.ContainsFunc(objects, func(each files.Object) bool {
		object, ofKind := each.Object.(T)
		return ofKind && test(object)
	})
}
