package controller

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"knative.dev/networking/pkg/certificates"

	"github.com/kourier/kourier/pkg/generator"
)

// secret is what is kept of a Secret, or of its absence.
type secret struct {
	// version is the resource version that was read, if the source has one.
	version     string
	certificate *generator.Certificate
	problem     *generator.Problem
	authority   []byte
	// unreadable means that problem is the error of reading it.
	unreadable bool
}

// secretChange is what an event did to a Secret.
type secretChange int

const (
	unchanged secretChange = iota
	// renewal means that one usable certificate took the place of another.
	renewal
	otherChange
)

// follow has the source read a Secret. Its entry is nil until then. Other kinds are all watched anyway.
func (x *index) follow(ref reference) {
	if ref.kind == secretKind {
		x.secrets[ref.name] = nil
		x.unreadSecrets++
		x.source.FollowSecret(ref.name)
	}
}

func (x *index) forget(ref reference) {
	if x.unread(ref) {
		x.unreadSecrets--
	}
	if ref.kind == secretKind {
		delete(x.secrets, ref.name)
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
	x.secrets[name] = &secret{unreadable: true, problem: &generator.Problem{
		Reason: generator.SecretMissing, Message: fmt.Sprintf("Secret %q cannot be read: %v", name, cause),
	}}
	return otherChange
}

// setSecret takes nil for a Secret that does not exist.
func (x *index) setSecret(name types.NamespacedName, object *corev1.Secret) secretChange {
	old, followed := x.secrets[name]
	next := &secret{}
	if object != nil {
		next.version, next.authority = object.ResourceVersion, object.Data[certificates.CaCertName]
	}
	if !followed || (old != nil && next.version != "" && next.version == old.version) {
		return unchanged
	}
	next.certificate, next.problem = generator.ParseCertificate(name, object)
	x.secrets[name] = next
	if old == nil {
		x.unreadSecrets--
	} else if old.certificate != nil && next.certificate != nil {
		return renewal
	}
	return otherChange
}

// certificate treats a Secret that has not been read as missing.
func (x *index) certificate(name types.NamespacedName) (*generator.Certificate, *generator.Problem) {
	if s := x.secrets[name]; s != nil {
		return s.certificate, s.problem
	}
	return generator.ParseCertificate(name, nil)
}
