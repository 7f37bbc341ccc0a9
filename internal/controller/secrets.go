package controller

import (
	"fmt"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"knative.dev/networking/pkg/certificates"

	"github.com/kourier/kourier/internal/certificate"
	"github.com/kourier/kourier/internal/problem"
)

// keptCertificates is how many renewals in a row a gateway can reject, before it is heard, with a good one left to go back to.
const keptCertificates = 3

// secret is what is kept of a Secret, or of its absence.
type secret struct {
	uid types.UID
	// version is the resource version that was read, if the source has one.
	version string
	// certificate is the one to serve. If there is a problem too, it is the last good one.
	certificate *certificate.Certificate
	problem     *problem.Problem
	// lapse is why certificate was not valid when the clock was last read; see validity.go.
	lapse *problem.Problem
	// written is what the Secret holds now, or fault why that cannot be served.
	written *certificate.Certificate
	fault   *problem.Problem
	// usable has the latest certificates that no gateway has rejected, the newest last.
	usable    []*certificate.Certificate
	authority []byte
	// unreadable means that problem is the error of reading it.
	unreadable bool
}

// secretChange is what an event did to a Secret.
type secretChange int

const (
	unchanged secretChange = iota
	// renewal means that one valid certificate took the place of another with the same names.
	renewal
	otherChange
)

// follow has the source read a Secret. Its entry is nil until then. Other kinds are all watched anyway.
func (x *index) follow(ref reference) {
	if ref.kind == secretKind {
		x.secrets[ref.name] = nil
		x.unreadSecrets++
		x.setOutdated(ref.name, true)
		x.source.FollowSecret(ref.name)
	}
}

func (x *index) forget(ref reference) {
	if x.unread(ref) {
		x.unreadSecrets--
	}
	if ref.kind == secretKind {
		delete(x.secrets, ref.name)
		x.setOutdated(ref.name, false)
		x.source.ForgetSecret(ref.name)
	}
}

// unread reports whether a reference is to a Secret that may exist, for all that is known.
func (x *index) unread(ref reference) bool {
	return ref.kind == secretKind && x.secrets[ref.name] == nil
}

// awaits reports whether a Secret is followed, and the source has yet to answer for it.
func (x *index) awaits(name types.NamespacedName) bool {
	s, followed := x.secrets[name]
	return followed && s == nil
}

// setUnreadable ends the wait for a Secret that has never been read.
func (x *index) setUnreadable(name types.NamespacedName, cause error) secretChange {
	if !x.awaits(name) {
		return unchanged
	}
	x.unreadSecrets--
	x.secrets[name] = &secret{unreadable: true, problem: &problem.Problem{
		Reason: problem.SecretMissing, Message: fmt.Sprintf("Secret %q cannot be read: %v", name, cause),
	}}
	return otherChange
}

// certificateParser is the type of certificate.Parse.
type certificateParser func(types.NamespacedName, *corev1.Secret) (*certificate.Certificate, *problem.Problem)

// setSecret takes nil for a Secret that does not exist.
func (x *index) setSecret(name types.NamespacedName, object *corev1.Secret, parse certificateParser) secretChange {
	x.setOutdated(name, false)
	old, followed := x.secrets[name]
	next := &secret{}
	if object != nil {
		next.uid, next.version, next.authority = object.UID, object.ResourceVersion, object.Data[certificates.CaCertName]
	}
	if !followed || (old != nil && next.version != "" && next.version == old.version) {
		return unchanged
	}
	if old != nil && object != nil && old.uid == next.uid {
		next.written, next.fault, next.usable = old.written, old.fault, old.usable
	}
	next.read(parse(name, object))
	x.secrets[name] = next
	if old == nil {
		x.unreadSecrets--
	} else if old.faultless() && next.faultless() && slices.Equal(old.certificate.Names(), next.certificate.Names()) {
		return renewal
	}
	return otherChange
}

func (s *secret) faultless() bool { return s.problem == nil && s.lapse == nil }

// read takes a Secret's content. The same certificate again is no renewal, and stays rejected if it was.
func (s *secret) read(written *certificate.Certificate, fault *problem.Problem) {
	if written == nil || !reflect.DeepEqual(written, s.written) {
		s.written, s.fault = written, fault
		if written != nil {
			s.usable = append(slices.Clone(s.usable[max(0, len(s.usable)-keptCertificates):]), written)
		}
	}
	s.choose()
}

// reject gives up the certificate that is served.
func (s *secret) reject(complaint string) {
	rejected := s.certificate
	s.usable = slices.DeleteFunc(s.usable, func(c *certificate.Certificate) bool { return reflect.DeepEqual(c, rejected) })
	if s.fault == nil {
		s.fault = &problem.Problem{
			Reason: problem.InvalidSecret, Message: fmt.Sprintf("Secret %q is unusable: a gateway rejected it (%s)", rejected.Secret, complaint),
		}
	}
	s.choose()
}

func (s *secret) choose() {
	s.certificate, s.problem = nil, s.fault
	if len(s.usable) > 0 {
		s.certificate = s.usable[len(s.usable)-1]
	}
	s.noteLapse(time.Now())
	if s.certificate != nil && s.fault != nil {
		s.problem = &problem.Problem{Reason: problem.RenewalIgnored, Message: fmt.Sprintf(
			"%s; serving its last good certificate, valid until %s", s.fault.Message, s.certificate.NotAfter.UTC().Format(time.RFC3339))}
	}
}

// certificate treats a Secret that has not been read as missing.
func (x *index) certificate(name types.NamespacedName) (*certificate.Certificate, *problem.Problem) {
	if s := x.secrets[name]; s != nil {
		return s.certificate, s.problem
	}
	return certificate.Parse(name, nil)
}
