package controller

import (
	"fmt"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/test/fixture"
)

func (r *replica) certificateReport(t *testing.T) (lines string) {
	for _, f := range fixture.Must(r.Report(t.Context())).Certificates {
		lines += fmt.Sprintln(f.Secret, f.Reason, f.Ingresses, f.Default)
	}
	return lines
}

func (r *replica) observeWarnings() *observer.ObservedLogs {
	core, logs := observer.New(zap.WarnLevel)
	r.Log = zap.New(core).Sugar()
	return logs
}

func TestTimeAloneChangesWhatIsSaidOfACertificate(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		ing, logs := withTLS(site("app", "a", prize), "tls"), r.observeWarnings()
		r.start(ns.Secret("tls", fixture.NewCertificateValid(time.Now().Add(time.Hour), time.Now().Add(2*time.Hour), prize))).apply(ing)
		r.wantState(t, ing, "True", "CertificateNotYetValid", `Secret "ns/tls" is not valid before 2000-01-01T01:00:00Z`)
		before, translated := r.published(), r.translated

		elapse(time.Hour)
		r.wantReady(t, ing)
		fixture.Equal(t, "the report", r.certificateReport(t), "ns/tls CertificateExpiring [ns/app] false\n")

		elapse(time.Hour + reviewPeriod)
		r.wantState(t, ing, "True", "CertificateExpired", `Secret "ns/tls" expired at 2000-01-01T02:00:00Z`)
		fixture.Equal(t, "the report", r.certificateReport(t), "ns/tls CertificateExpired [ns/app] false\n")
		writes := r.writes
		elapse(time.Hour)
		fixture.Equal(t, "later writes", r.writes-writes, 0)
		fixture.Equal(t, "lines in the log", logs.FilterField(zap.String("secret", "ns/tls")).Len(), 2)
		fixture.Equal(t, "translations", r.translated-translated, 0)
		fixture.Equal(t, "changed resources", len(differences(before, r.published())), 0)

		r.set(ns.Secret("tls", newCertificate(2100, prize)))
		r.wantReady(t, ing)
		fixture.Equal(t, "the report", r.certificateReport(t), "")
	})
}

func TestARenewalIsJudgedAnew(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		ing := withTLS(site("app", "a", prize), "tls")
		r.start(ns.Secret("tls", anyCertificate)).apply(ing)
		for reason, bad := range map[string]*fixture.Certificate{
			"CertificateMismatch": newCertificate(2100, "elsewhere"), "CertificateExpired": newCertificate(1999, anyCertificate.Leaf.DNSNames...),
		} {
			r.set(ns.Secret("tls", bad))
			r.wantState(t, ing, "True", reason, `Secret "ns/tls"`)
			r.set(ns.Secret("tls", anyCertificate))
			r.wantReady(t, ing)
		}
	})
}

func TestTheLastGoodCertificateCanExpire(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		ing := withTLS(site("app", "a", prize), "tls")
		r.start(ns.Secret("tls", fixture.NewCertificateValid(time.Now(), time.Now().Add(time.Minute), prize))).apply(ing)
		r.set(ns.Secret("tls", &fixture.Certificate{PEM: anyCertificate.PEM, KeyPEM: renewed.KeyPEM}))
		elapse(time.Minute + reviewPeriod)
		r.wantState(t, ing, "True", "CertificateExpired", "is unusable")
	})
}

func TestFaultsOfDefaultCertificatesAreTheOperators(t *testing.T) {
	scenario(t, func(t *testing.T, r *replica) {
		logs, covered, outside := r.observeWarnings(), ns.Route("covered", ns.To("a")), ns.Route("outside", ns.To("a"))
		r.follower = true
		r.start(system.ConfigMap(config.Name, map[string]string{"certs-secret-name": "public", "cluster-cert-secret": "local"}),
			system.Secret("public", newCertificate(1999, ns.Host("covered"))), system.Secret("local", newCertificate(2100, ns.LocalHost("covered"))),
			covered, ns.Secret("own", anyCertificate), withTLS(site("own", "a", prize), "own"))
		const expired = "knative-serving/public CertificateExpired [] true\n"
		fixture.Equal(t, "the report", r.certificateReport(t), expired)

		elapse(reviewPeriod)
		r.apply(outside)
		fixture.Equal(t, "the report", r.certificateReport(t),
			expired+"knative-serving/public CertificateMismatch [] true\nknative-serving/local CertificateMismatch [] true\n")
		elapse(3 * logPeriod)
		fixture.Equal(t, "lines in the log", logs.Len(), 3)
		mismatch := zap.String("problem", `the certificate in Secret "knative-serving/public" is not for outside.ns.example.com: it is for covered.ns.example.com`)
		fixture.Equal(t, "lines about the public host", logs.FilterField(mismatch).Len(), 1)
	})
}
