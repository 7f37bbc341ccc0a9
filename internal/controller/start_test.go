package controller

import (
	"fmt"
	"testing"
	"time"

	"knative.dev/networking/pkg/apis/networking"
	networkconfig "knative.dev/networking/pkg/config"

	"github.com/kourier/kourier/internal/source"
	"github.com/kourier/kourier/test/fixture"
)

// isBlocked does not wait for the end of a slow start, as Report does.
func (r *replica) isBlocked(t *testing.T) bool {
	return fixture.Must(askWhen(t.Context(), r.Controller, func() bool { return true }, r.Controller.start.blocked))
}

func TestAFirstListBlocksTheStartOnlyWhileItHangs(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		r.Lagging(source.Ingresses, nil)
		r.Lagging(source.Services, nil)
		r.start()
		listFor := func(rounds int, watches ...source.Watch) {
			for range rounds {
				for _, watch := range watches {
					r.Listing(watch)
				}
				elapse(longestListSilence * 2 / 3)
			}
		}
		listFor(10, source.Ingresses, source.Services)
		fixture.Equal(t, "blocked while slow", r.isBlocked(t), false)
		listFor(1, source.Services)
		fixture.Equal(t, "blocked while one hangs", r.isBlocked(t), true)
		fixture.Equal(t, "the cause", fixture.Must(r.Report(t.Context())).BrokenWatches[0], BrokenWatch{source.Ingresses, errListHangs.Error()})
		listFor(1, source.Ingresses, source.Services)
		fixture.Equal(t, "blocked when it goes on", r.isBlocked(t), false)
	})
}

func TestAFailingReadBlocksTheStartUntilItsSecretIsSettled(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		r.slowSecrets = true
		r.start(withTLS(site("app", "a", prize), "failing"), withTLS(site("other", "b", "other.test"), "slow"))
		fixture.Equal(t, "blocked while slow", r.isBlocked(t), false)
		failing := ns.Secret("failing", anyCertificate)
		r.SecretReadFailed(fixture.NameOf(failing), errRefused)
		elapse(time.Hour)
		fixture.Equal(t, "blocked", r.isBlocked(t), true)
		fixture.Equal(t, "the cause", fixture.Must(r.Report(t.Context())).BlockingSecret, `Secret "ns/failing" cannot be read: refused`)
		r.set(failing)
		fixture.Equal(t, "blocked once it is read", r.isBlocked(t), false)
	})
}

func TestAnUnreadableRoutingSecretBlocksAStartThatHasNoOtherRoot(t *testing.T) {
	routing := system.Secret(networkconfig.ServingRoutingCertName, anyCertificate)
	bundle := system.ConfigMap("bundle", map[string]string{"ca.crt": string(anyCertificate.PEM)})
	bundle.Labels = map[string]string{networking.TrustBundleLabelKey: "true"}
	for name, mend := range map[string]func(*replica){
		"it is read":     func(r *replica) { r.set(routing) },
		"it is absent":   func(r *replica) { r.drop(routing) },
		"a bundle comes": func(r *replica) { r.set(bundle) },
	} {
		scenario(t, func(t *testing.T, r *replica) {
			r.slowSecrets = true
			r.start(internalTLS, site("app", "a", prize)).SecretUnreadable(fixture.NameOf(routing), errRefused)
			elapse(time.Hour)
			report := fixture.Must(r.Report(t.Context()))
			fixture.Equal(t, "open", r.open(), false)
			fixture.Equal(t, "blocked", report.Blocked, true)
			fixture.Equal(t, "the cause", report.BlockingSecret,
				fmt.Sprintf("Secret %q cannot be read: refused; system-internal-tls has no other root", fixture.NameOf(routing)))
			mend(r)
			fixture.Equal(t, "open when "+name, r.open(), true)
		})
	}
}
