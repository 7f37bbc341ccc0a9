package controller

import (
	"strings"
	"testing"
	"testing/synctest"

	"github.com/kourier/kourier/internal/readiness"
	"github.com/kourier/kourier/internal/xds"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/test/fixture"
)

func TestARejectedSettingIsWithdrawnAndReported(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		good := r.start().snapshot()
		r.set(system.ConfigMap(config.Name, map[string]string{"service-access-log-template": "%NONSENSE%"}))
		if len(differences(good, r.snapshot())) == 0 {
			t.Fatal("the template was not applied")
		}
		r.Rejected(xds.Rejection{Key: xds.Key{Kind: xds.Listener}, Complaint: "Not supported field in StreamInfo: NONSENSE"})
		synctest.Wait()
		if different := differences(good, r.snapshot()); len(different) > 0 {
			t.Errorf("%q did not fall back", different)
		}
		if problems := fixture.Must(r.Report(t.Context())).Settings; len(problems) != 1 || !strings.Contains(problems[0].Message, "StreamInfo") {
			t.Errorf("the problems are %q", problems)
		}
	})
}

func TestANewDefaultCertificateWaitsForItsSecret(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		before := r.start(system.ConfigMap(config.Name, map[string]string{"certs-secret-name": "old"}), system.Secret("old", certificate)).snapshot()
		r.slowSecrets = true
		r.set(system.ConfigMap(config.Name, map[string]string{"certs-secret-name": "new"}))
		if different := differences(before, r.snapshot()); len(different) > 0 {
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
		secret := r.Store.Snapshot(xds.Secret, true)[0]
		r.Rejected(xds.Rejection{Key: secret.Key, Resource: secret, Complaint: "not in this build"})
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
