package controller

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kourier/kourier/internal/status"
	"github.com/kourier/kourier/internal/xds"
	"github.com/kourier/kourier/pkg/config"
)

func TestStoreOpensOnlyOnceEverySecretIsRead(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		r.slowSecrets = true
		r.start(system.ConfigMap(config.Name, map[string]string{"certs-secret-name": "default"}),
			withTLS(site("app", "a", prize), "tls"), withTLS(site("other", "a", "other.example.com"), "absent"))
		for i, answer := range []func(){
			func() { r.set(system.Secret("default", anyCertificate)) },
			func() { r.set(ns.Secret("tls", anyCertificate)) },
			func() { r.drop(ns.Secret("absent", anyCertificate)) },
		} {
			if elapse(status.Patience); r.open() || r.writes > 0 {
				t.Fatalf("the store is open, or a status written, after %d of 3 Secrets", i)
			}
			answer()
		}
		if secrets := r.names(xds.Secret); !r.open() || !secrets.HasAll("ns/tls", "knative-serving/default") {
			t.Errorf("open is %t, with the secrets %v", r.open(), secrets)
		}
	})
}

func TestAChangeTouchesOnlyItsOwnResources(t *testing.T) {
	limited := site("app", "a", prize)
	limited.Annotations["kourier.knative.dev/rate-limit"] = "1/s"
	for name, c := range map[string]struct {
		object metav1.Object
		want   []string
	}{
		"endpoints": {ns.Slice("a", pod.Next()), []string{"endpoints ns/a"}},
		"renewal":   {ns.Secret("tls", renewed), []string{"secret ns/tls"}},
		"policy":    {limited, []string{"table prize.example"}},
		"Ingress":   {site("new", "b", "new.example.com"), []string{"cluster ns/b", "endpoints ns/b", "scope new.example", "table new.example"}},
		"retries": {system.ConfigMap(config.Name, map[string]string{"retry-on-upstream-transient-failures": "true"}),
			[]string{"table prize.example", "table secure.example"}},
		"bad setting":                 {system.ConfigMap(config.Name, map[string]string{"stream-idle-timeout": "soon"}), nil},
		"another namespace's setting": {ns.ConfigMap(config.Name, map[string]string{"stream-idle-timeout": "1s"}), nil},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(t *testing.T, r *replica) {
				before := r.start(site("app", "a", prize), withTLS(site("secure", "a", "secure.example.com"), "tls"), ns.Secret("tls", anyCertificate)).published()
				r.set(c.object)
				if got := differences(before, r.published()); !slices.Equal(got, c.want) {
					t.Errorf("%q changed, want %q", got, c.want)
				}
			})
		})
	}
}

func TestASettingReachesMoreIngressesThanOneChunk(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		const count = 2*bulkChunk + 1
		for i := range count {
			r.set(site(fmt.Sprint("app", i), "a", fmt.Sprint("app", i, ".example.com")))
		}
		before := r.start().published()
		r.set(system.ConfigMap(config.Name, map[string]string{"retry-on-upstream-transient-failures": "true"}))
		if got := len(differences(before, r.published())); got != count {
			t.Errorf("%d tables changed, want %d", got, count)
		}
	})
}

func TestAnEditIsDelayedForAServiceThatIsSeenLate(t *testing.T) {
	for name, c := range map[string]struct {
		then func(r *replica)
		want string
	}{
		"nothing yet":       {func(*replica) { elapse(delayLimit / 2) }, "ns/a"},
		"the Service alone": {func(r *replica) { r.set(ns.Service("late")) }, "ns/a"},
		"and its pod":       {func(r *replica) { r.set(ns.Service("late")); r.set(ns.Slice("late", pod)) }, "ns/late"},
		"never":             {func(*replica) { elapse(delayLimit) }, ""},
		"never, with ever more edits": {func(r *replica) {
			elapse(delayLimit / 2)
			r.apply(site("app", "later", prize, "old.example.com"))
			elapse(delayLimit / 2)
		}, ""},
		"a host that it gave up is taken": {func(r *replica) {
			r.apply(site("app", "late", prize))
			r.apply(site("next", "b", "old.example.com"))
		}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(t *testing.T, r *replica) {
				r.start().apply(site("app", "a", prize, "old.example.com"))
				r.apply(site("app", "late", prize, "old.example.com"))
				c.then(r)
				r.wantRoute(t, prize, c.want)
			})
		})
	}
}

func TestAnEditIsNotDelayedOnALostCertificate(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		secret := ns.Secret("tls", anyCertificate)
		r.start(secret).apply(withTLS(site("app", "a", prize), "tls"))
		r.apply(site("app", "late", prize))
		r.drop(secret)
		r.wantRoute(t, prize, "")
	})
}

func TestProbeTargetsFollowTheGatewaysSlices(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		slice := system.Slice(config.LocalService, pod, pod.Next())
		slice.Endpoints[0].Conditions.Ready = new(false)
		if r.start(slice); !slices.Equal(r.gateways, []netip.Addr{pod.Next()}) {
			t.Errorf("the gateways are %v, want only the ready one", r.gateways)
		}
		if r.drop(slice); len(r.gateways) > 0 {
			t.Errorf("the gateways are %v, want none", r.gateways)
		}
	})
}
