package generator_test

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/util/intstr"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/internal/knative"
	"github.com/kourier/kourier/internal/policy"
	"github.com/kourier/kourier/internal/route"
	"github.com/kourier/kourier/pkg/generator"
	"github.com/kourier/kourier/test/fixture"
)

// FuzzTranslate puts text in every field that nothing validates. The bits of shape choose the rest.
func FuzzTranslate(f *testing.F) {
	f.Add("A.example.com:80,a.example.com.", "/v1", "X-Share", "100%", "b.ns.svc", "example.org", "https://a.example.com", 30, uint16(3<<8))
	f.Add("*,*.example.com,x.ns.svc", "/.well-known/acme-challenge/x", "host", "a\r\nb", "", "kourier-internal.knative-serving", "10/s", 0, uint16(0x0a0f))
	f.Add("a.test", "/", "tag", "1", "b.ns.svc", "example.org", "true", 50, uint16(0))
	f.Add("a.test", "/", "tag", "1", "b.ns.svc", "example.org", "/a=b, /a/%2e/b=app, /=c", 50, uint16(0))
	f.Add(",a..b,"+takenHost, "x y", ":path", "\xff", "*", "127.1", "false", -1, uint16(0x01f0))
	secret, annotations := ns.Secret("tls", fixture.NewCertificate("a")), policy.Annotations()

	f.Fuzz(func(t *testing.T, hosts, prefix, name, value, rewriteHost, externalName, text string, percent int, shape uint16) {
		bit := func(n int) bool { return shape&(1<<n) != 0 }
		split := path{Path: prefix, RewriteHost: rewriteHost, Splits: []v1alpha1.IngressBackendSplit{ns.Split("a", percent), ns.Split("external", 100-percent)}}
		split.Splits[0].AppendHeaders[name] = value
		matched := ns.To("b")
		matched.Headers = map[string]v1alpha1.HeaderMatch{name: {Exact: value}}
		leadsBack := setting(mapped(prefix, "b"), name, value)
		leadsBack.RewriteHost = rewriteHost
		ing := ns.Route("app", split, matched, leadsBack, ns.To("missing"))
		ing.Spec.Rules = append(ing.Spec.Rules, fixture.Rule(strings.Split(hosts, ","), split))
		ing.Spec.TLS = ns.TLS("tls", strings.Split(hosts, ",")[1:]...)
		ing.Labels[name] = value
		annotated(ing, pairs{"cors-allow-origins": "*", "retry-on-upstream-transient-failures": "true"})
		annotated(ing, pairs{annotations[int(shape>>8)%len(annotations)].Name: text})
		if bit(0) {
			ing.Spec.HTTPOption = v1alpha1.HTTPOptionRedirected
		}
		if bit(1) {
			ing.Spec.Rules[0].Hosts = strings.Split(hosts, ",")
		}
		if bit(2) {
			ing.Spec.Rules[2].HTTP.Paths[0].Splits[1].ServicePort = intstr.Parse(value)
		}
		if bit(3) {
			ing.Spec.Rules[1] = v1alpha1.IngressRule{Visibility: v1alpha1.IngressVisibility(value)}
		}
		external := ns.ExternalName("external", externalName)
		if bit(4) {
			external.Spec.Ports = nil
		}
		w := newWorld(pairs{"extauthz-host": "auth:9000"}, secret, external, back, ns.Route("b", matched, split))
		w.cfg.InternalTLS, w.cfg.Standalone, w.untrusted = bit(5), bit(6), bit(7)

		ingBefore, externalBefore := ing.DeepCopy(), external.DeepCopy()
		first, second := w.translate(t, ing), generator.Translate(ing, w, &w.cfg)
		if !reflect.DeepEqual(ing, ingBefore) || !reflect.DeepEqual(external, externalBefore) {
			t.Error("Translate changed its arguments")
		}
		sameHosts := slices.EqualFunc(first.VirtualHosts, second.VirtualHosts, func(a, b *routev3.VirtualHost) bool { return proto.Equal(a, b) })
		first.VirtualHosts, second.VirtualHosts, first.Model, second.Model = nil, nil, nil, nil
		if !sameHosts || !reflect.DeepEqual(first, second) {
			t.Error("two translations differ")
		}
		claims := slices.DeleteFunc(knative.Claims(ing, w.cfg.Environment), func(host string) bool { return host == takenHost })
		equal(t, "hosts", each(first.Hosts, func(h route.Host) string { return h.Name }), claims)
	})
}
