package controller

import (
	"fmt"
	"runtime/debug"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/internal/certificate"
	"github.com/kourier/kourier/internal/gatewayapi"
	"github.com/kourier/kourier/internal/knative"
	"github.com/kourier/kourier/internal/owner"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/route"
	"github.com/kourier/kourier/internal/snapshot"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/generator"
)

// translator has the calls that read a tenant's object. Every replica reads every object, so one that caused
// a panic would end them all, again and again. These calls change no state, so it is safe to go on.
type translator struct {
	*core
	settings *settings
	// These are generator.Translate and TranslateRoute. Tests count their calls.
	generate      func(*v1alpha1.Ingress, generator.Objects, *config.Config) generator.Result
	generateRoute func(*gatewayapi.Route, generator.RouteObjects, *config.Config) generator.RouteResult
}

// translationFailed is the reason of an Ingress whose translation panicked.
const translationFailed problem.Reason = "TranslationFailed"

// ourBug ends the message about such an object. The panic's own text may quote anything, so only the log has it.
const ourBug = "because of a bug in Kourier; the controller's log has the details"

// contain runs work on the object with an owner's name, and reports whether it came to its end.
func (t *translator) contain(name types.NamespacedName, work func()) (finished bool) {
	defer func() {
		if cause := recover(); cause != nil {
			kind, object := owner.Split(name)
			t.Log.Errorw("Reading an object panicked", "kind", kind, "object", object.String(), "panic", fmt.Sprint(cause), "stack", string(debug.Stack()))
		}
	}()
	work()
	return true
}

// translate is generator.Translate, with the result encoded and its model apart.
func (t *translator) translate(name types.NamespacedName, ing *v1alpha1.Ingress, objects generator.Objects) (result snapshot.Encoded, model []*route.VirtualHost) {
	try := func(translate func(*v1alpha1.Ingress, generator.Objects, *config.Config) generator.Result) bool {
		return t.contain(name, func() {
			translated := translate(ing, objects, t.settings.config)
			result, model = snapshot.Encode(translated), translated.Model
		})
	}
	if try(t.generate) {
		return result, model
	}
	if !try(generator.Unavailable) {
		result.Hash = "none" // The snapshot keeps no problems for a result without one.
	}
	result.Problems = []problem.Problem{{Reason: translationFailed, Message: "the Ingress cannot be served, " + ourBug}}
	return result, model
}

// claimsOf gives no hosts after a panic. The translation reads the same rules, and reports it.
func (t *translator) claimsOf(name types.NamespacedName, ing *v1alpha1.Ingress) (claims []string) {
	t.contain(name, func() { claims = knative.Claims(ing, t.Environment) })
	return claims
}

func (t *translator) parseCertificate(name types.NamespacedName, secret *corev1.Secret) (parsed *certificate.Certificate, fault *problem.Problem) {
	if !t.contain(owner.Kind("Secret").Name(name.Namespace, name.Name), func() { parsed, fault = certificate.Parse(name, secret) }) {
		fault = &problem.Problem{Reason: problem.InvalidSecret, Message: fmt.Sprintf("Secret %q cannot be read, %s", name, ourBug)}
	}
	return parsed, fault
}
