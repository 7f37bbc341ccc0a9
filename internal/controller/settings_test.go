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
		before := r.start(system.ConfigMap(config.Name, map[string]string{"certs-secret-name": "old"}), system.Secret("old", certificate)).published()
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
		r.start(ns.Secret("own", certificate)).apply(ing)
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
				r.start(system.ConfigMap(config.Name, map[string]string{"enable-cryptomb": "true"}), ns.Secret("own", certificate))
				ing := withTLS(site("app", "a", prize), "own")
				r.apply(ing)
				secret := r.Store.List(xds.Secret, true)[0]
				rejection := xds.Rejection{Key: secret.Key, Resource: secret, Complaint: complaint.Read("unknown provider", true)}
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
		r.start(ns.Secret("own", certificate)).apply(ing)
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
			r.start(system.ConfigMap(config.Name, map[string]string{"cipher-suites": current}), ns.Secret("own", certificate)).apply(ing)
			secret := r.Store.List(xds.Secret, true)[0]
			r.Rejected(xds.Rejection{Key: secret.Key, Resource: secret, Complaint: complaint.Read("Failed to initialize cipher suites A:B. The", true)})
			if problems := fixture.Must(r.Report(t.Context())).Settings; len(problems) != wantProblems {
				t.Errorf("with %q the problems are %q", current, problems)
			}
			r.wantReady(t, ing)
		})
	}
}
