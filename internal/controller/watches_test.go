package controller

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkconfig "knative.dev/networking/pkg/config"

	"github.com/kourier/kourier/internal/explain"
	"github.com/kourier/kourier/internal/source"
	"github.com/kourier/kourier/internal/xds"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/test/fixture"
)

var (
	errRefused  = errors.New("refused")
	internalTLS = system.ConfigMap(networkconfig.ConfigMapName, map[string]string{"system-internal-tls": "Enabled"})
)

func (r *replica) mend(watch source.Watch) {
	r.CaughtUp(watch)
	elapse(0)
}

func (r *replica) wantPod(t *testing.T, host string, want ...netip.Addr) {
	t.Helper()
	var got []netip.Addr
	for _, address := range fixture.Must(explain.Explain(t.Context(), r, explain.Request{URL: host})).Splits[0].Pods {
		got = append(got, netip.MustParseAddrPort(address).Addr())
	}
	if !slices.Equal(got, want) {
		t.Fatalf("%s leads to %v, want %v", host, got, want)
	}
}

func TestRoutesWaitForABrokenWatch(t *testing.T) {
	for _, watch := range routeWatches {
		scenario(t, func(t *testing.T, r *replica) {
			r.start().apply(site("app", "a", prize))
			r.Lagging(watch, errRefused)
			r.apply(site("app", "late", prize))
			r.drop(ns.Service("a"))
			elapse(time.Minute)
			r.wantRoute(t, prize, "ns/a")
			fixture.Equal(t, "paused", fixture.Must(r.Report(t.Context())).Paused, true)
			r.mend(watch)
			elapse(delayLimit / 2)
			r.wantRoute(t, prize, "ns/a")
			r.set(ns.Service("late"), ns.Slice("late", pod))
			r.wantRoute(t, prize, "ns/late")
		})
	}
}

func TestEndpointsFlowInAPauseUnlessTheyAreAheadOfTheirService(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		r.start().apply(site("app", "a", prize))
		r.Lagging(source.Services, errRefused)
		r.set(ns.Slice("a"))
		r.wantPod(t, prize)
		r.set(ns.Slice("a", pod.Next()))
		r.wantPod(t, prize, pod.Next())

		r.drop(ns.Slice("a"))
		r.wantPod(t, prize, pod.Next())
		service, slice := ns.Service("a"), ns.Slice("a", pod)
		service.Spec.Ports[0].Name, slice.Ports[0].Name = "web", new("web")
		r.set(slice)
		r.wantPod(t, prize, pod.Next())
		r.set(service)
		r.mend(source.Services)
		r.wantPod(t, prize, pod)

		r.Lagging(source.Ingresses, errRefused)
		r.drop(slice)
		r.mend(source.Ingresses)
		r.wantPod(t, prize)
	})
}

func TestAPortThatNeverHadEndpointsHoldsUpNoOther(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		service := ns.Service("a")
		service.Spec.Ports = append(service.Spec.Ports, corev1.ServicePort{Name: "unused", Port: 81})
		r.start(service, site("app", "a", prize), ns.Ingress("other", fixture.Rule([]string{"other.test"}, ns.Path("", "a", 81))))
		r.Lagging(source.Services, errRefused)
		r.set(ns.Slice("a", pod.Next()))
		r.wantPod(t, prize, pod.Next())
	})
}

func TestATerminatingPodIsKeptInAPauseWhenItsPortIsRenamed(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		r.start(site("app", "a", prize)).Lagging(source.Services, errRefused)
		slice := ns.Slice("a", pod)
		slice.Ports[0].Name = new("web")
		slice.Endpoints[0].Conditions = discoveryv1.EndpointConditions{Ready: new(false), Serving: new(true), Terminating: new(true)}
		r.set(slice)
		r.wantPod(t, prize, pod)
	})
}

func TestAWatchThatStaysAwayWithoutAnErrorIsReported(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		broken := func() int { return len(fixture.Must(r.Report(t.Context())).BrokenWatches) }
		r.start().Lagging(source.Services, nil)
		elapse(longestLag / 2)
		r.mend(source.Services)
		r.Lagging(source.Services, nil)
		elapse(longestLag / 2)
		fixture.Equal(t, "broken watches after two renewals", broken(), 0)
		elapse(longestLag / 2)
		fixture.Equal(t, "broken watches", broken(), 1)
	})
}

func TestAStartWaitsOnlyForTheWatchesThatItNeeds(t *testing.T) {
	for _, c := range []struct {
		watch        source.Watch
		tls, blocked bool
	}{
		{source.Ingresses, false, true}, {source.Services, false, true}, {source.EndpointSlices, false, true},
		{source.KourierConfig, false, true}, {source.NetworkConfig, false, true},
		{source.TrustBundles, false, false}, {source.TrustBundles, true, true}, {source.Secrets, true, false},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			scenario(t, func(t *testing.T, r *replica) {
				if c.tls {
					r.set(internalTLS)
				}
				r.Lagging(c.watch, errRefused)
				r.start()
				elapse(time.Hour)
				fixture.Equal(t, "open", r.open(), !c.blocked)
				fixture.Equal(t, "blocked", fixture.Must(r.Report(t.Context())).Blocked, c.blocked)
				r.mend(c.watch)
				fixture.Equal(t, "open once mended", r.open(), true)
			})
		})
	}
}

func TestOnlySettingsThatNeedNewRootsWaitForTheTrustBundles(t *testing.T) {
	for protocol, waits := range map[string]bool{"http": false, "https": true} {
		scenario(t, func(t *testing.T, r *replica) {
			r.start().Lagging(source.TrustBundles, errRefused)
			r.set(system.ConfigMap(config.Name, map[string]string{"extauthz-host": "auth.test:1", "extauthz-protocol": protocol}))
			fixture.Equal(t, "an authorizer over "+protocol, r.names(xds.Cluster).Has("extAuthz"), !waits)
			r.mend(source.TrustBundles)
			fixture.Equal(t, "an authorizer once mended", r.names(xds.Cluster).Has("extAuthz"), true)
		})
	}
}

func TestOtherSettingsPassOneThatWaitsForTheTrustBundles(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		service, slice := ns.Service("a"), ns.Slice("a", pod)
		service.Spec.Ports = append(service.Spec.Ports, corev1.ServicePort{Name: "https", Port: 443})
		slice.Ports = append(slice.Ports, discoveryv1.EndpointPort{Name: new("https"), Port: new(int32(8112))})
		r.start(service, slice, system.Secret(networkconfig.ServingRoutingCertName, anyCertificate)).apply(site("app", "a", prize))
		r.Lagging(source.TrustBundles, errRefused)
		before := r.published()

		r.set(internalTLS)
		r.apply(ns.Ingress("app", fixture.Rule([]string{prize}, ns.Path("", "a", 443))))
		r.set(system.ConfigMap(config.Name, map[string]string{"extauthz-host": "auth.test:1"}))
		elapse(time.Minute)
		fixture.Equal(t, "a plaintext authorizer", r.names(xds.Cluster).Has("extAuthz"), true)
		r.wantRoute(t, prize, "ns/a")
		for _, kind := range []xds.Kind{xds.Cluster, xds.Endpoints} {
			key := xds.Key{Kind: kind, Name: "ns/a"}
			fixture.Equal(t, "the plaintext "+kind.String(), r.published()[key], before[key])
		}

		r.mend(source.TrustBundles)
		fixture.Equal(t, "TLS once mended", r.names(xds.Endpoints).Has("ns/a/tls"), true)
	})
}

func TestATenantThatKeepsNamingNewSecretsCannotHoldUpAStart(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		r.slowSecrets = true
		r.start(withTLS(site("app", "a", prize), "slow"))
		edit := func(round int) {
			r.apply(withTLS(site("restless", "b", "restless.test"), fmt.Sprint("secret", round)))
			elapse(lateSecretsLimit / 5)
		}
		for round := range 10 {
			edit(round)
		}
		fixture.Equal(t, "open before the first Secrets are read", r.open(), false)
		r.set(ns.Secret("slow", anyCertificate))
		for round := range 5 {
			edit(round)
		}
		fixture.Equal(t, "open", r.open(), true)
	})
}

func TestAnUnreadableRoutingSecretIsReported(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		r.slowSecrets = true
		r.start().set(internalTLS)
		r.SecretUnreadable(fixture.NameOf(system.Secret(networkconfig.ServingRoutingCertName, anyCertificate)), errRefused)
		want := []config.Problem{{Key: "system-internal-tls", Message: `system-internal-tls: Secret "knative-serving/routing-serving-certs" cannot be read: refused`}}
		if got := fixture.Must(r.Report(t.Context())).Settings; !slices.Equal(got, want) {
			t.Errorf("the problems are %q", got)
		}
	})
}
