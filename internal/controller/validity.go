package controller

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kourier/kourier/internal/certificate"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/pkg/generator"
)

const (
	// reviewPeriod is how often the certificates' dates are compared with the clock.
	reviewPeriod = 5 * time.Second
	// logPeriod is how often all hosts are compared with the default certificates, for the log.
	logPeriod = time.Minute
	// nearExpiry is when the alert KourierCertificateExpiring fires.
	nearExpiry = 7 * 24 * time.Hour
)

// CertificateExpiring is the reason of a CertificateFinding that is not a fault yet.
const CertificateExpiring problem.Reason = "CertificateExpiring"

// CertificateFinding is why clients refuse a certificate that is served, or soon will.
type CertificateFinding struct {
	Secret string `json:"secret"`
	problem.Problem
	Expiry time.Time `json:"expiry"`
	// Ingresses name the Secret. Default means that a setting does.
	Ingresses []string `json:"ingresses"`
	Default   bool     `json:"default"`
}

// review is what the log has been told of certificates, and when they are next looked through.
type review struct {
	logged sets.Set[loggedFault]
	due    time.Time
}

// loggedFault has no message, since that of a mismatch changes with the hosts.
type loggedFault struct {
	secret string
	expiry int64
	reason problem.Reason
}

// reviewCertificates notices what only the passing of time has changed.
func (j *judge) reviewCertificates() {
	if !j.running {
		return
	}
	now := time.Now()
	for name, s := range j.index.secrets {
		if s != nil && s.noteLapse(now) {
			j.marks.unjudged.add(j.index.users[reference{secretKind, name}]...)
			j.review.due = now
		}
	}
	if now.Before(j.review.due) {
		return
	}
	logged := sets.New[loggedFault]()
	for _, f := range j.certificateFindings(now, 0) {
		fault := loggedFault{f.Secret, f.Expiry.Unix(), f.Reason}
		logged.Insert(fault)
		if !j.review.logged.Has(fault) {
			j.Log.Warnw("Clients will refuse a certificate", "secret", f.Secret, "problem", f.Message)
		}
	}
	j.review = review{logged, now.Add(logPeriod)}
}

// noteLapse reports whether the certificate's validity has changed.
func (s *secret) noteLapse(now time.Time) bool {
	before := s.lapse
	s.lapse = nil
	if s.certificate != nil {
		s.lapse = s.certificate.Lapse(now)
	}
	return (before == nil) != (s.lapse == nil) || (before != nil && *before != *s.lapse)
}

// served adds to an Ingress's translation the problems that depend on the clock, or on an issuer.
func (j *judge) served(name types.NamespacedName) generator.Result {
	result := j.withUnusedGuard(name, j.snapshot.Served(name))
	if len(result.Issuers) > 0 { // These notices come first too, like that of a certificate below.
		result.Problems = slices.Concat(j.issuers.notices(result.Issuers, j.statuses.Recorded(j.index.ingresses[name].object)), result.Problems)
	}
	for _, host := range result.Hosts {
		if host.Certificate == nil {
			continue
		}
		if s := j.index.secrets[host.Certificate.Secret]; s != nil && s.lapse != nil && !slices.Contains(result.Problems, *s.lapse) {
			// A status shows only its first few notices, and this one means that clients are failing.
			result.Problems = slices.Concat([]problem.Problem{*s.lapse}, result.Problems)
		}
	}
	return result
}

// certificateFindings includes the certificates that expire within some notice. The first to expire comes first.
func (j *judge) certificateFindings(now time.Time, notice time.Duration) (findings []CertificateFinding) {
	add := func(certificate *certificate.Certificate, fault problem.Problem, named users) {
		findings = append(findings, CertificateFinding{certificate.Secret.String(), fault, certificate.NotAfter.UTC(), named.names(), named.has(settingsUser)})
	}
	for _, certificate := range j.snapshot.Certificates() {
		fault := certificate.Lapse(now)
		if fault == nil && certificate.NotAfter.Sub(now) < notice {
			fault = &problem.Problem{Reason: CertificateExpiring, Message: fmt.Sprintf(
				"the certificate in Secret %q expires at %s", certificate.Secret, certificate.NotAfter.UTC().Format(time.RFC3339))}
		}
		if fault != nil {
			add(certificate, *fault, j.index.users[reference{secretKind, certificate.Secret}])
		}
	}
	for _, local := range []bool{false, true} {
		if certificate, uncovered := j.snapshot.OutsideDefault(local); len(uncovered) > 0 {
			add(certificate, certificate.Mismatch(uncovered...), users{settingsUser})
		}
	}
	slices.SortStableFunc(findings, func(a, b CertificateFinding) int {
		return cmp.Or(a.Expiry.Compare(b.Expiry), strings.Compare(a.Secret, b.Secret))
	})
	return findings
}
