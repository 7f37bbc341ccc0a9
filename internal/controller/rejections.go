package controller

import (
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kourier/kourier/internal/complaint"
	"github.com/kourier/kourier/internal/xds"
)

// suspicion is why a setting was last withdrawn.
type suspicion struct {
	complaint.Complaint
	// disproved means that the complaint went on without the setting, which is therefore back.
	disproved bool
}

// Rejected implements xds.Observer. It withdraws a setting or a certificate that only Envoy could judge.
func (c *Controller) Rejected(rejection xds.Rejection) {
	c.post(func() {
		c.marks.unjudged.add(c.statuses.Unsettled()...)
		switch {
		case rejection.Kind != xds.Listener && rejection.Kind != xds.Secret, rejection.IsOfGateway(), !c.Store.Current(rejection):
		case rejection.Complaint.Setting != "":
			c.settings.suspect(rejection.Complaint)
		case rejection.Kind == xds.Secret:
			c.withdrawCertificate(rejection)
		}
	})
}

// suspect withdraws the setting that a complaint points to, or brings it back if doing without it has not helped.
func (s *settings) suspect(about complaint.Complaint) {
	key := about.Setting
	// Each gateway rejects the same resources in its own time. A later complaint must not cost a second value.
	if s.withdrawing.Has(key) {
		return
	}
	changed := false
	switch key {
	case complaint.CipherSuites:
		// Envoy tries the suites only when it has a certificate, and then blames that. They may be an older listener's.
		changed = about.Quotes(s.config.CipherSuites) && s.loader.Withdraw(key, about.Text)
	case complaint.CryptoMB:
		changed = s.loader.Withdraw(key, about.Text)
	default:
		changed = s.tryWithout(about)
	}
	if changed {
		s.withdrawing.Insert(key)
		s.stale = true
	}
}

// tryWithout is for the settings whose complaints can have other causes, such as a port that is taken.
func (s *settings) tryWithout(about complaint.Complaint) (changed bool) {
	key := about.Setting
	earlier, suspected := s.suspicions[key]
	again := suspected && earlier.Cause == about.Cause
	if again && earlier.disproved {
		return false
	}
	withdrawn := s.loader.Withdraw(key, about.Text)
	if !withdrawn && again {
		s.loader.Reinstate(key)
	}
	if withdrawn || again {
		s.suspicions[key] = suspicion{about, !withdrawn}
	}
	return withdrawn || again
}

// retrySuspects follows an edit of the settings, which may have mended the true cause.
func (s *settings) retrySuspects() {
	for key, suspicion := range s.suspicions {
		if suspicion.Guessed {
			s.loader.Reinstate(key)
		}
	}
	clear(s.suspicions)
}

// withdrawCertificate takes a certificate out of the listeners, which Envoy would otherwise reject for everyone.
func (c *Controller) withdrawCertificate(rejection xds.Rejection) {
	var name types.NamespacedName
	name.Namespace, name.Name, _ = strings.Cut(rejection.Name, "/")
	// The index is ahead of the store if the Secret was just renewed, or another gateway was first to complain.
	current, _ := c.index.certificate(name)
	if current != nil && rejection.Resource != nil && xds.EncodeCertificate(current, c.settings.config).Version == rejection.Resource.Version {
		c.index.secrets[name].reject(rejection.Complaint.Text)
		c.recorder.markSecret(name, otherChange)
	}
}
