package controller

import (
	"fmt"
	"runtime/debug"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/internal/certificate"
	"github.com/kourier/kourier/internal/knative"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/route"
	"github.com/kourier/kourier/internal/snapshot"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/generator"
)

// Every replica reads every object, so one that made the translator panic would end them all, again and again.
// This file has the calls that hand a tenant's object to the translator. They change no state, so it is safe to go on.

// translationFailed is the reason of an Ingress whose translation panicked.
const translationFailed problem.Reason = "TranslationFailed"

// ourBug ends the message about such an object. The panic's own text may quote anything, so only the log has it.
const ourBug = "because of a bug in Kourier; the controller's log has the details"

// contain runs work on one object, and reports whether it came to its end.
func (c *Controller) contain(kind string, name types.NamespacedName, work func()) (finished bool) {
	defer func() {
		if cause := recover(); cause != nil {
			c.Log.Errorw("Reading an object panicked", "kind", kind, "object", name.String(), "panic", fmt.Sprint(cause), "stack", string(debug.Stack()))
		}
	}()
	work()
	return true
}

// translateAlone is generator.Translate, with the result encoded and its model apart.
func (c *Controller) translateAlone(name types.NamespacedName, ing *v1alpha1.Ingress, objects generator.Objects) (result snapshot.Encoded, model []*route.VirtualHost) {
	try := func(translate func(*v1alpha1.Ingress, generator.Objects, *config.Config) generator.Result) bool {
		return c.contain("Ingress", name, func() {
			translated := translate(ing, objects, c.settings.config)
			result, model = snapshot.Encode(translated), translated.Model
		})
	}
	if try(c.translator) {
		return result, model
	}
	if !try(generator.Unavailable) {
		result.Hash = "none" // The snapshot keeps no problems for a result without one.
	}
	result.Problems = []problem.Problem{{Reason: translationFailed, Message: "the Ingress cannot be served, " + ourBug}}
	return result, model
}

// claimsOf gives no hosts after a panic. The translation reads the same rules, and reports it.
func (c *Controller) claimsOf(name types.NamespacedName, ing *v1alpha1.Ingress) (claims []string) {
	c.contain("Ingress", name, func() { claims = knative.Claims(ing, c.Environment) })
	return claims
}

func (c *Controller) parseCertificate(name types.NamespacedName, secret *corev1.Secret) (parsed *certificate.Certificate, fault *problem.Problem) {
	if !c.contain("Secret", name, func() { parsed, fault = certificate.Parse(name, secret) }) {
		fault = &problem.Problem{Reason: problem.InvalidSecret, Message: fmt.Sprintf("Secret %q cannot be read, %s", name, ourBug)}
	}
	return parsed, fault
}
