package snapshot

import (
	"time"

	"github.com/kourier/kourier/internal/certificate"
	"github.com/kourier/kourier/internal/route"
	"github.com/kourier/kourier/internal/xds"
)

// servedCertificate is an SDS secret. Gateways are given its key only while a host or a setting uses it.
type servedCertificate struct {
	*certificate.Certificate
	users int
}

func certificatesOf(all []route.Host) (certificates []*certificate.Certificate) {
	for _, host := range all {
		if host.Certificate != nil {
			certificates = append(certificates, host.Certificate)
		}
	}
	return certificates
}

func (s *Snapshot) replaceCertificates(old, next []*certificate.Certificate) {
	for _, wanted := range next {
		if s.certificates[wanted.Secret] == nil {
			s.certificates[wanted.Secret] = &servedCertificate{}
		}
		s.certificates[wanted.Secret].users++
		s.Renew(wanted)
	}
	for _, released := range old {
		c := s.certificates[released.Secret]
		c.users--
		if c.users == 0 {
			delete(s.certificates, released.Secret)
			s.remove(xds.Secret, released.Secret.String())
			s.forgetExpiry(c.Certificate)
		}
	}
}

// Renew replaces the certificate from the same Secret, if that is served. No route or listener changes.
func (s *Snapshot) Renew(next *certificate.Certificate) {
	if c := s.certificates[next.Secret]; c != nil && c.Certificate != next {
		s.forgetExpiry(c.Certificate)
		c.Certificate = next
		s.put(xds.EncodeCertificate(c.Certificate, s.settings.Config))
		s.noteExpiry(next)
	}
}

func (s *Snapshot) noteExpiry(c *certificate.Certificate) {
	if s.nearestExpiry.IsZero() || c.NotAfter.Before(s.nearestExpiry) {
		s.nearestExpiry = c.NotAfter
	}
}

// forgetExpiry takes a certificate that is no longer served, or nil. Only the nearest's leaving calls for a look at all the others.
func (s *Snapshot) forgetExpiry(c *certificate.Certificate) {
	s.staleExpiry = s.staleExpiry || (c != nil && c.NotAfter.Equal(s.nearestExpiry))
}

func (s *Snapshot) findNearestExpiry() {
	s.nearestExpiry = time.Time{}
	for _, c := range s.certificates {
		s.noteExpiry(c.Certificate)
	}
}
