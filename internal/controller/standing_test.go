package controller

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/internal/proxy"
	"github.com/kourier/kourier/internal/source"
	"github.com/kourier/kourier/internal/xds"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/envoy"
	"github.com/kourier/kourier/pkg/generator"
	"github.com/kourier/kourier/test/fixture"
)

func (r *replica) standing() xds.Standing {
	standing, _ := r.Store.Standing()
	return standing
}

func TestWhatEachWatchPutsInDoubt(t *testing.T) {
	for watch, want := range map[source.Watch]xds.Doubts{
		source.Ingresses: {Routes: true}, source.Services: {Routes: true}, source.EndpointSlices: {Routes: true, Endpoints: true},
		source.KourierConfig: {Routes: true}, source.NetworkConfig: {Routes: true}, source.Secrets: {}, source.TrustBundles: {}, source.GatewayPods: {},
	} {
		scenario(t, func(t *testing.T, r *replica) {
			fixture.Equal(t, "at first", r.start().standing().Doubts, xds.Doubts{})
			r.Lagging(watch, errRefused)
			elapse(time.Minute)
			fixture.Equal(t, "without "+string(watch), r.standing().Doubts, want)
			fixture.Equal(t, "the roots are stale", r.Store.IsStale(proxy.BackendTrustSecret), watch != source.Secrets && watch != source.GatewayPods)
			r.CaughtUp(watch)
			elapse(0)
			fixture.Equal(t, "afterwards", r.standing().Doubts, xds.Doubts{})
		})
	}
}

func TestNothingKeepsAGatewayWaitingForLong(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		waits := func() time.Duration {
			arrived := time.Now()
			fixture.Equal(t, "what is unknown", r.CatchUp(t.Context(), false), xds.Doubts{})
			fixture.Equal(t, "the doubts", r.standing().Doubts, xds.Doubts{})
			return time.Since(arrived)
		}
		secret := ns.Secret("tls", anyCertificate)
		r.start(secret).apply(withTLS(site("app", "a", prize), "tls"))
		r.apply(site("other", "a", "other.test"))
		r.apply(site("third", "a", "third.test"))
		fixture.Equal(t, "the wait for an idle replica", waits(), 0)

		r.apply(site("third", "absent", "third.test"))
		time.AfterFunc(delayLimit/2, func() { r.Set(site("other", "absent", "other.test")) })
		fixture.Equal(t, "the wait for a delayed edit, while another begins", waits(), delayLimit)
		elapse(delayLimit)

		r.SecretsOutdated(fixture.NameOf(secret))
		fixture.Equal(t, "the wait for a read that hangs", waits(), longestCatchUp)
		fixture.Equal(t, "the next gateway's wait", waits(), 0)
		fixture.Equal(t, "the secret is stale", r.Store.IsStale("ns/tls"), true)
		r.set(secret)
		fixture.Equal(t, "it is stale once it is read", r.Store.IsStale("ns/tls"), false)

		r.slowSecrets = true
		edit := withTLS(site("app", "b", prize), "slow")
		r.apply(edit)
		r.wantRoute(t, prize, "ns/a")
		fixture.Equal(t, "the wait for an edit whose Secret is slow", waits(), longestCatchUp)
		r.wantRoute(t, prize, "ns/b")
		fixture.Equal(t, "the secrets meanwhile", fmt.Sprint(sets.List(r.names(xds.Secret))), "[ns/tls]")
		fixture.Equal(t, "the next gateway's wait", waits(), 0)

		before := r.published()
		r.set(system.ConfigMap(config.Name, map[string]string{"policy-defaults": "- set: {allow-source-ranges: 192.0.2.0/24}"}))
		table := xds.Key{Kind: xds.Table, Name: envoy.TableFor(prize)}
		fixture.Equal(t, "a new default reaches it meanwhile", r.published()[table] != before[table], true)
		r.set(ns.Secret("slow", renewed))
		fixture.Equal(t, "the secrets at last", fmt.Sprint(sets.List(r.names(xds.Secret))), "[ns/slow]")
		r.wantReady(t, edit)
	})
}

func TestSettingsThatWaitForAnUnreadableSecretSaySo(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		secret := system.Secret("default", anyCertificate)
		r.start().slowSecrets = true
		r.set(system.ConfigMap(config.Name, map[string]string{"certs-secret-name": secret.Name}))
		r.SecretReadFailed(fixture.NameOf(secret), errRefused)
		r.SecretReadFailed(fixture.NameOf(secret), errRefused)
		fixture.Equal(t, "the problems", r.invalidSettings(t), config.Name)
		fixture.Equal(t, "the doubts", r.standing().Doubts, xds.Doubts{Routes: true})
		r.set(secret)
		fixture.Equal(t, "the problems once it is read", r.invalidSettings(t), "")
		fixture.Equal(t, "the doubts once it is read", r.standing().Doubts, xds.Doubts{})
	})
}

func TestEveryPodOfTheGatewaysServiceIsAGateway(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		slice := system.Slice(config.LocalService, pod, pod.Next(), pod.Next().Next())
		slice.Endpoints[1].Conditions.Ready = new(false)
		slice.Endpoints[2].Conditions.Ready, slice.Endpoints[2].Conditions.Terminating = new(false), new(true)
		r.start(slice, ns.Slice(config.LocalService, netip.MustParseAddr("10.9.9.9")))
		fixture.Equal(t, "the pods", fmt.Sprint(r.standing().Pods), "[10.0.0.1 10.0.0.2 10.0.0.3]")
		r.set(system.Slice(config.LocalService))
		fixture.Equal(t, "the pods of an empty slice", len(r.standing().Pods), 0)
	})
}

func TestADeletedConfigNetworkKeepsInternalTLS(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		before := r.start(internalTLS, system.Secret("routing-serving-certs", anyCertificate), site("app", "a", prize)).published()
		r.drop(internalTLS)
		fixture.Equal(t, "what has changed", fmt.Sprint(differences(before, r.published())), "[]")
		fixture.Equal(t, "the problem", r.invalidSettings(t), "config-network")
	})
}

func TestANewGatewayWaitsWhileABadEntryCoversEveryIngress(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		bad := system.ConfigMap(config.Name, map[string]string{"policy-defaults": "- {namespaces: [ns], set: {allow-source-ranges: 10/8}}"})
		fixture.Equal(t, "with no Ingress", r.start(bad).standing().AllClosed, false)
		covered := site("app", "a", prize)
		r.apply(covered)
		fixture.Equal(t, "with one that it covers", r.standing().AllClosed, true)
		r.apply(system.Ingress("other", fixture.Rule([]string{"other.test"}, system.To("a"))))
		fixture.Equal(t, "with another", r.standing().AllClosed, false)
		fixture.Equal(t, "the doubts", r.standing().Doubts, xds.Doubts{Routes: true})
	})
}

func TestBackendsAreKeptOnlyWhileRoutesAreHeld(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		names := func() string { return fmt.Sprint(sets.List(r.names(xds.Endpoints))) }
		r.start(system.ConfigMap(config.Name, map[string]string{"jwt-issuers": "["}), ns.H2CService("c")).apply(site("app", "a", prize))
		r.apply(site("app", "b", prize))
		r.KeptEndpoints([]string{"ns/c/81/http1", "ns/c/tls", "ns/absent", "ns/c/1/http1", "other"})
		elapse(time.Second)
		fixture.Equal(t, "the endpoints", names(), "[ns/a ns/b ns/c/81/http1 ns/c/tls]")
		r.set(system.ConfigMap(config.Name, nil))
		fixture.Equal(t, "the endpoints once it is mended", names(), "[ns/b]")
	})
}

func TestAPanicInTheEncodingCostsOnlyItsIngress(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		r.translator.generate = func(ing *v1alpha1.Ingress, objects generator.Objects, cfg *config.Config) generator.Result {
			result := generator.Translate(ing, objects, cfg)
			if ing.Name == "faulty" {
				result.VirtualHosts[0].Name = "\xff"
			}
			return result
		}
		faulty, other := site("faulty", "a", prize), site("other", "b", "other.test")
		r.start().apply(faulty)
		r.apply(other)
		r.wantState(t, faulty, "False", "TranslationFailed", "bug")
		r.wantRoute(t, prize, "")
		r.wantReady(t, other)
	})
}
