package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"knative.dev/networking/pkg/apis/networking"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

// guardedScene has the Knative Service safe, with the objects that Serving makes for it, which admits only the office.
type guardedScene struct {
	*rig.Installation
	t      *testing.T
	office *rig.Host
	pod    *rig.Pod
	safe   *v1alpha1.Ingress
}

func newGuardedScene(t *testing.T, in *rig.Installation) guardedScene {
	s := guardedScene{Installation: in, t: t, office: in.NewHost(t), pod: in.NewPod(t, nil)}
	s.addRevision("safe-00001", "safe")
	s.safe = s.guard(in.Route("safe", in.To("safe-00001")))
	in.Apply(s.routeService("safe", in.LocalGateway()))
	in.Serve(s.safe)
	return s
}

func (s guardedScene) guard(ing *v1alpha1.Ingress) *v1alpha1.Ingress {
	return annotate(ing, settings{"allow-source-ranges": s.office.IP.String()})
}

func (s guardedScene) addRevision(name, knativeService string) {
	for _, service := range []*corev1.Service{s.Service(name), s.Service(name + "-private")} {
		service.Labels = map[string]string{"serving.knative.dev/revision": name, "serving.knative.dev/service": knativeService}
		s.Apply(service, s.Slice(service.Name, s.pod.IP))
	}
}

func (s guardedScene) routeService(name, gateway string) *corev1.Service {
	service := s.ExternalName(name, gateway)
	service.Labels = map[string]string{"serving.knative.dev/route": name}
	return service
}

// aliasToPod returns an ExternalName whose name resolves to the pod, as the cluster's DNS would have it.
func (s guardedScene) aliasToPod(in fixture.Namespace, name, externalName string) *corev1.Service {
	s.Name(s.pod.IP, externalName)
	alias := in.ExternalName(name, externalName)
	alias.Spec.Ports[0] = corev1.ServicePort{Port: fixture.HTTPPort}
	return alias
}

func asMapping(ing *v1alpha1.Ingress) *v1alpha1.Ingress {
	ing.Labels = map[string]string{"serving.knative.dev/domainMappingUID": "1"}
	return ing
}

// wantOnlyTheOffice waits for the office to be admitted, and for everyone else not to be.
func (s guardedScene) wantOnlyTheOffice(host string) {
	s.t.Helper()
	s.Gateway.Await(request{Host: host}, http.StatusForbidden)
	fixture.Becomes(s.t, "the office's status on "+host, func() int { return statusFrom(s.office, s.Gateway.At(rig.Public), "", host, "") }, http.StatusOK)
}

func onGuardedScenes(t *testing.T, test func(*testing.T, guardedScene)) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) { test(t, newGuardedScene(t, in)) })
}

func TestDeletingATargetDoesNotOpenItsMappingsPrefixes(t *testing.T) {
	onGuardedScenes(t, func(t *testing.T, s guardedScene) {
		s.Revision("api-1")
		api, mapping := s.Route("api", s.To("api-1")), annotate(asMapping(s.DomainMapping("shop.test", "safe")), settings{"paths": "/api=api"})
		api.Spec.Rules = api.Spec.Rules[:1]
		s.Serve(api, mapping)
		prefix := request{Host: "shop.test", Path: "/api"}
		load := rig.StartLoad(t, 1, time.Millisecond, func() error { return s.Gateway.Try(prefix).Is(http.StatusForbidden) })

		s.Delete(s.safe)
		s.Gateway.Await(request{Host: "shop.test"}, http.StatusNotFound)
		s.Delete(s.routeService("safe", ""))
		s.Gateway.Await(request{Host: "shop.test"}, http.StatusServiceUnavailable)
		s.Gateway.Expect(prefix, http.StatusForbidden)
		load.Stop()

		s.Apply(s.routeService("safe", s.LocalGateway()))
		s.Serve(s.Route("safe", s.To("safe-00001")))
		s.Gateway.Await(prefix, http.StatusOK)
	})
}

func TestARevisionHasItsServicesGuardsHoweverItIsNamed(t *testing.T) {
	onGuardedScenes(t, func(t *testing.T, s guardedScene) {
		short := "safe." + string(s.Namespace)
		s.Apply(s.aliasToPod(s.Namespace, "private", "safe-00001-private."+string(s.Namespace)), s.ExternalName("short", short), s.ExternalName("bare", "kourier-internal"))
		for _, service := range []string{"safe-00001", "safe-00001-private", "private", "short", "bare"} {
			mapping := asMapping(s.DomainMapping(service+".test", service))
			if service == "short" || service == "bare" {
				mapping.Spec.Rules[0].HTTP.Paths[0].RewriteHost = s.LocalHost("safe")
			}
			s.Serve(mapping)
			s.wantOnlyTheOffice(mapping.Name)
		}
		byHand := s.Route("byhand", s.To("safe-00001"))
		s.Serve(byHand)
		s.wantOnlyTheOffice(s.Host("byhand"))
		s.Gateway.Expect(request{Port: rig.Local, Host: s.LocalHost("byhand")}, http.StatusOK)

		s.Delete(s.safe)
		contains(t, s.AwaitStatus(byHand, "Unknown", "TargetMissing"), "whose guards protect the revision")
		for _, host := range []string{"safe-00001.test", "private.test", s.Host("byhand")} {
			fixture.Becomes(t, "the office's status", func() int { return statusFrom(s.office, s.Gateway.At(rig.Public), "", host, "") }, http.StatusForbidden)
		}
	})
}

func TestAClientCannotSteerTheActivator(t *testing.T) {
	onGuardedScenes(t, func(t *testing.T, s guardedScene) {
		s.addRevision("open-00001", "open")
		s.Expose("plain", s.pod.IP)
		s.Serve(s.Route("open", s.To("open-00001")), asMapping(s.DomainMapping("open.test", "open-00001")), asMapping(s.DomainMapping("plain.test", "plain")))
		steering := headers{"Knative-Serving-Revision": "safe-00001", "Knative-Serving-Namespace": "other"}
		for r, want := range map[*request]string{
			{Host: "open.test"}: string(s.Namespace) + "/open-00001", {Host: "open.test", Port: rig.Local}: string(s.Namespace) + "/open-00001", {Host: "plain.test"}: "/",
		} {
			r.Headers = steering
			seen := s.Gateway.Expect(*r, http.StatusOK).Echo().Header
			fixture.Equal(t, "the revision for "+r.Host, seen.Get("Knative-Serving-Namespace")+"/"+seen.Get("Knative-Serving-Revision"), want)
		}
	})
}

func TestATenantCannotPublishAnothersRevision(t *testing.T) {
	onGuardedScenes(t, func(t *testing.T, s guardedScene) {
		tenant := s.System // Any other namespace will do.
		s.Apply(s.Service("dispatcher"), tenant.Service("activator-service"))
		for name, externalName := range (settings{
			"private": s.LocalHost("safe-00001-private"), "route": "safe." + string(s.Namespace), "activator": tenant.LocalHost("activator-service"), "channel": s.LocalHost("dispatcher"),
		}) {
			mapping := s.Own(asMapping(tenant.DomainMapping(name+".test", name))).(*v1alpha1.Ingress)
			s.Apply(s.aliasToPod(tenant, name, externalName), mapping)
			if name == "channel" {
				s.AwaitReady(mapping)
				fixture.Equal(t, "the dispatcher's Host", s.Gateway.Expect(request{Host: mapping.Name}, http.StatusOK).Echo().Host, tenant.LocalHost(name))
				continue
			}
			s.AwaitStatus(mapping, "False", "ForbiddenBackend")
			s.Gateway.Await(request{Host: mapping.Name}, http.StatusServiceUnavailable)
		}
	})
}

// From 1.24, Serving can copy a target's paths into its mapping. Nothing then names a Route that no Knative Service made.
func TestACopyHasTheGuardsOfARouteMadeByHand(t *testing.T) {
	onGuardedScenes(t, func(t *testing.T, s guardedScene) {
		s.addRevision("config-00001", "")
		copied := s.To("config-00001")
		copied.Splits[0].AppendHeaders["K-Original-Host"] = "copy.test"
		byHand, mapping := s.guard(s.Route("byhand", s.To("config-00001"))), asMapping(s.Ingress("copy.test", fixture.Rule([]string{"copy.test"}, copied)))
		delete(byHand.Labels, "serving.knative.dev/service")
		s.Serve(byHand, mapping)
		s.wantOnlyTheOffice("copy.test")

		load := rig.StartLoad(t, 1, time.Millisecond, func() error { return s.Gateway.Try(request{Host: "copy.test"}).Is(http.StatusForbidden) })
		s.Delete(byHand)
		contains(t, s.AwaitStatus(mapping, "Unknown", "TargetMissing"), "no Route leads to the revision")
		load.Stop()
	})
}

func TestATargetOfAnotherClassKeepsItsGuards(t *testing.T) {
	onGuardedScenes(t, func(t *testing.T, s guardedScene) {
		mapping := asMapping(s.DomainMapping("shop.test", "safe"))
		s.Serve(mapping)
		load := rig.StartLoad(t, 1, time.Millisecond, func() error {
			if s.Gateway.Try(request{Host: "shop.test"}).Status == http.StatusOK {
				return errors.New("an outsider is admitted")
			}
			return nil
		})
		// The pod stands for the other class's gateway.
		elsewhere := s.aliasToPod(s.Namespace, "safe", s.System.LocalHost("other-gateway"))
		elsewhere.Labels = s.routeService("safe", "").Labels
		s.safe.Annotations[networking.IngressClassAnnotationKey] = "other"
		s.Apply(s.safe, elsewhere)
		s.Gateway.Await(request{Host: s.Host("safe")}, http.StatusNotFound)
		s.wantOnlyTheOffice("shop.test")
		s.Controller.Restart()
		rig.AwaitSync(1, s.Controller)
		s.wantOnlyTheOffice("shop.test")
		load.Stop()

		delete(s.safe.Annotations, "kourier.knative.dev/allow-source-ranges")
		s.Apply(s.safe)
		s.Gateway.Await(request{Host: "shop.test"}, http.StatusOK)
		s.AwaitReady(mapping)
	})
}

func TestAMisspeltGuardGuardsOrCloses(t *testing.T) {
	onGuardedScenes(t, func(t *testing.T, s guardedScene) {
		const ours = "kourier.knative.dev/allow-source-ranges"
		s.Expose("plain", s.pod.IP)
		for i, key := range []string{
			"kourier.knative.dev/whitelist-source-range", "nginx.ingress.kubernetes.io/allowlist-source-range",
			"nginx.ingress.kubernetes.io/allow-source-ranges", "networking.knative.dev/allow-source-ranges", "nginx.ingress.kubernetes.io/whitelist-source-rnage", ours,
		} {
			ing := s.Route(fmt.Sprint("app", i), s.To("plain"))
			if key == ours {
				ing.Labels[key] = s.office.IP.String()
			} else {
				ing.Annotations[key] = s.office.IP.String() + " # the office"
			}
			s.Apply(ing)
			if honoured := i < 2; honoured {
				s.AwaitReady(ing)
				contains(t, noticeOf(s.Installation, ing), "GuardRenamed", key, ours, s.Host(ing.Name))
				s.wantOnlyTheOffice(s.Host(ing.Name))
			} else {
				contains(t, s.AwaitStatus(ing, "False", "InvalidAnnotation"), key, ours, s.Host(ing.Name))
				s.Gateway.Await(request{Host: s.Host(ing.Name)}, http.StatusForbidden)
			}
		}
	})
}

func TestALabelCannotUndoAnEnforcedDefault(t *testing.T) {
	defaults := "- {enforced: true, set: {allow-source-ranges: " + nobody + "}}\n- {selector: open=yes, set: {allow-source-ranges: 0.0.0.0/0}}"
	onBothLayouts(t, rig.Options{Settings: settings{"policy-defaults": defaults}}, func(_ *testing.T, in *rig.Installation) {
		in.Revision("app-1")
		ing := in.Route("app", in.To("app-1"))
		ing.Labels["open"] = "yes"
		in.Serve(ing)
		in.Gateway.Expect(request{Host: in.Host("app")}, http.StatusForbidden)
	})
}

func TestALargeSiteIsServedWhole(t *testing.T) {
	ranges := []string{rig.NodeIP}
	for i := range 79 {
		ranges = append(ranges, fmt.Sprintf("198.51.%d.0/24", i))
	}
	defaults := "- set: {response-headers: 'Strict-Transport-Security: max-age=1', allow-source-ranges: '" + strings.Join(ranges, ",") + "'}"
	onBothLayouts(t, rig.Options{Settings: settings{"policy-defaults": defaults}}, func(t *testing.T, in *rig.Installation) {
		in.Revision("app-1")
		site, parts := in.Site("site", "app-1", 2, 12)
		in.Serve(parts...)
		in.Serve(annotate(site, settings{"cors-allow-origins": "https://*.a.test"}))
		outsider := in.NewHost(t)
		for _, host := range []string{in.Host("site"), in.Host("tag-0-site"), strings.ToUpper(in.Host("tag-1-site"))} {
			for _, part := range parts {
				r := request{Host: host, Path: "/" + part.Name, Headers: headers{"Origin": "https://b.a.test"}}
				wantHeaders(t, r, in.Gateway.Expect(r, http.StatusOK), headers{"Access-Control-Allow-Origin": "https://b.a.test"})
			}
			fixture.Equal(t, "an outsider's status", statusFrom(outsider, in.Gateway.At(rig.Public), "", host, ""), http.StatusForbidden)
		}
	})
}

func TestCopiesOfRoutesCountAgainstTheLimit(t *testing.T) {
	onBothLayouts(t, rig.Options{}, func(t *testing.T, in *rig.Installation) {
		hello(in)
		var paths []v1alpha1.HTTPIngressPath
		for i := range 4900 {
			paths = append(paths, in.Path(fmt.Sprint("/", i, "/"), "hello-1", 80))
			paths[i].Splits[0].AppendHeaders = nil
		}
		ing := annotate(in.Ingress("large", fixture.Rule([]string{"large.test"}, paths...)), settings{retrySwitch: "true", "retry-non-idempotent-requests": "false"})
		ing.Spec.HTTPOption = v1alpha1.HTTPOptionRedirected
		in.Apply(ing)
		contains(t, in.AwaitStatus(ing, "False", "LimitExceeded"), "5000 routes")
		in.Gateway.Await(request{Host: "large.test", Path: "/1/"}, http.StatusServiceUnavailable)
		in.Gateway.Expect(request{Host: in.Host("hello")}, http.StatusOK)
	})
}
