package controller

import (
	"strings"
	"testing"
	"testing/synctest"

	"github.com/kourier/kourier/internal/complaint"
	"github.com/kourier/kourier/internal/readiness"
	"github.com/kourier/kourier/internal/source"
	"github.com/kourier/kourier/internal/xds"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/test/fixture"
)

func TestARejectedSettingIsWithdrawnAndReported(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		good := r.start().published()
		r.set(system.ConfigMap(config.Name, map[string]string{"service-access-log-template": "%NONSENSE%"}))
		if len(differences(good, r.published())) == 0 {
			t.Fatal("the template was not applied")
		}
		r.Rejected(xds.Rejection{Key: xds.Key{Kind: xds.Listener}, Complaint: complaint.Read("Not supported field in StreamInfo: NONSENSE", false)})
		synctest.Wait()
		if different := differences(good, r.published()); len(different) > 0 {
			t.Errorf("%q did not fall back", different)
		}
		if problems := fixture.Must(r.Report(t.Context())).Settings; len(problems) != 1 || !strings.Contains(problems[0].Message, "StreamInfo") {
			t.Errorf("the problems are %q", problems)
		}
	})
}

func TestANewDefaultCertificateWaitsForItsSecret(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		before := r.start(system.ConfigMap(config.Name, map[string]string{"certs-secret-name": "old"}), system.Secret("old", anyCertificate)).published()
		r.slowSecrets = true
		r.set(system.ConfigMap(config.Name, map[string]string{"certs-secret-name": "new"}))
		if different := differences(before, r.published()); len(different) > 0 {
			t.Errorf("%q changed before the Secret was read", different)
		}
		r.set(system.Secret("new", renewed))
		if secrets := r.names(xds.Secret); len(secrets) != 1 || !secrets.Has("knative-serving/new") {
			t.Errorf("the secrets are %v", secrets)
		}
	})
}

func TestARejectedCertificateLeavesTheListeners(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		ing := withTLS(site("app", "a", "app.test"), "own")
		r.start(ns.Secret("own", anyCertificate)).apply(ing)
		secret := r.Store.List(xds.Secret, true)[0]
		r.Rejected(xds.Rejection{Key: secret.Key, Resource: secret, Complaint: complaint.Read("not in this build", true)})
		synctest.Wait()
		r.wantState(t, ing, "False", "InvalidSecret", "not in this build")
		if secrets := r.names(xds.Secret); len(secrets) > 0 {
			t.Errorf("the secrets are %v", secrets)
		}
		r.set(ns.Secret("own", renewed))
		r.answer(readiness.Outcome{Passed: true})
		r.wantReady(t, ing)
	})
}

func TestASecondGatewaysRejectionCostsNoSecondSetting(t *testing.T) {
	for name, sameStep := range map[string]bool{"at the same moment": true, "after the first was dealt with": false} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(t *testing.T, r *replica) {
				r.start(system.ConfigMap(config.Name, map[string]string{"enable-cryptomb": "true"}), ns.Secret("own", anyCertificate))
				ing := withTLS(site("app", "a", prize), "own")
				r.apply(ing)
				secret := r.Store.List(xds.Secret, true)[0]
				rejection := xds.Rejection{Key: secret.Key, Resource: secret, Complaint: complaint.Read("Failed to load private key provider: cryptomb", true)}
				if sameStep {
					r.Lagging(source.Services, nil)
				}
				r.Rejected(rejection)
				synctest.Wait()
				r.Rejected(rejection)
				r.CaughtUp(source.Services)
				synctest.Wait()

				if problems := fixture.Must(r.Report(t.Context())).Settings; len(problems) != 1 || problems[0].Key != "enable-cryptomb" {
					t.Errorf("the problems are %q", problems)
				}
				r.wantReady(t, ing)
			})
		})
	}
}

func TestARejectionOfAnEarlierCertificateLeavesTheRenewedOne(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		ing := withTLS(site("app", "a", prize), "own")
		r.start(ns.Secret("own", anyCertificate)).apply(ing)
		earlier := r.Store.List(xds.Secret, true)[0]
		r.set(ns.Secret("own", renewed))
		r.Rejected(xds.Rejection{Key: earlier.Key, Resource: earlier, Complaint: complaint.Read("not in this build", true)})
		synctest.Wait()
		r.wantReady(t, ing)
	})
}

func TestCipherSuitesAreBlamedOnlyIfTheyAreTheCurrentOnes(t *testing.T) {
	for current, wantProblems := range map[string]int{"A, B": 1, "a:b": 1, "A": 0} {
		scenario(t, func(t *testing.T, r *replica) {
			ing := withTLS(site("app", "a", prize), "own")
			r.start(system.ConfigMap(config.Name, map[string]string{"cipher-suites": current}), ns.Secret("own", anyCertificate)).apply(ing)
			secret := r.Store.List(xds.Secret, true)[0]
			r.Rejected(xds.Rejection{Key: secret.Key, Resource: secret, Complaint: complaint.Read("Failed to initialize cipher suites A:B. The", true)})
			if problems := fixture.Must(r.Report(t.Context())).Settings; len(problems) != wantProblems {
				t.Errorf("with %q the problems are %q", current, problems)
			}
			r.wantReady(t, ing)
		})
	}
}

// rejectListeners returns the keys that have a problem afterwards.
func (r *replica) rejectListeners(t *testing.T, cause string) string {
	t.Helper()
	r.Rejected(xds.Rejection{Key: xds.Key{Kind: xds.Listener}, Complaint: complaint.Read("Error adding/updating listener(s) listener_8080: "+cause, false)})
	return r.invalidSettings(t)
}

func (r *replica) invalidSettings(t *testing.T) (keys string) {
	t.Helper()
	for _, problem := range fixture.Must(r.Report(t.Context())).Settings {
		keys += problem.Key
	}
	return keys
}

func TestAWronglySuspectedSettingComesBack(t *testing.T) {
	for cause, suspect := range map[string]string{
		"something new": "service-access-log-template", "cannot bind '0.0.0.0:8080': Address already in use": "listen-ip-addresses",
	} {
		scenario(t, func(t *testing.T, r *replica) {
			r.start(system.ConfigMap(config.Name, map[string]string{"service-access-log-template": "good", "listen-ip-addresses": "0.0.0.0,::"}))
			for _, want := range []string{suspect, "", ""} {
				fixture.Equal(t, "what is withdrawn for "+cause, r.rejectListeners(t, cause), want)
			}
		})
	}
}

func TestAnEditEndsAGuess(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		r.start(system.ConfigMap(config.Name, map[string]string{"service-access-log-template": "good", "enable-proxy-protocol": "true"}))
		fixture.Equal(t, "withdrawn for a certificate", r.rejectListeners(t, "Failed to load certificate chain from <inline>"), "")
		fixture.Equal(t, "the guess", r.rejectListeners(t, "something new"), "service-access-log-template")
		r.set(system.ConfigMap(config.Name, map[string]string{"service-access-log-template": "good"}))
		fixture.Equal(t, "withdrawn after the edit", r.invalidSettings(t), "")
	})
}

func TestARejectedRenewalCostsOnlyItself(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		ing := withTLS(site("app", "a", prize), "own")
		r.start(system.ConfigMap(config.Name, map[string]string{"enable-cryptomb": "true"}), ns.Secret("own", anyCertificate)).apply(ing)
		good := r.published()
		r.set(ns.Secret("own", renewed))
		secret := r.Store.List(xds.Secret, true)[0]
		for range 2 { // By two gateways.
			r.Rejected(xds.Rejection{Key: secret.Key, Resource: secret, Complaint: complaint.Read("Failed to load certificate chain", true)})
		}
		r.set(ns.Secret("own", renewed)) // As when only its labels change.
		r.wantState(t, ing, "True", "RenewalIgnored", "Failed to load certificate chain")
		fixture.Equal(t, "what differs from before", strings.Join(differences(good, r.published()), " "), "")
		fixture.Equal(t, "the invalid settings", r.invalidSettings(t), "")
	})
}

func TestTheLastGoodCertificateGoesWithItsSecret(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		ing, emptied := withTLS(site("app", "a", prize), "own"), ns.Secret("own", &fixture.Certificate{})
		r.start(ns.Secret("own", anyCertificate)).apply(ing)
		r.set(emptied)
		r.wantState(t, ing, "True", "RenewalIgnored", "no tls.crt")
		recreated := emptied.DeepCopy()
		recreated.UID = "another"
		r.set(recreated)
		fixture.Equal(t, "the secrets that are served", len(r.names(xds.Secret)), 0)
	})
}
