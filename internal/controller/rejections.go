package controller

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kourier/kourier/internal/xds"
	"github.com/kourier/kourier/pkg/generator"
)

// fallBack withdraws what only Envoy could judge, when a gateway rejects what was built from it.
func (c *Controller) fallBack(rejection xds.Rejection) {
	s := &c.settings
	// A second gateway's complaint about the same resources must not cost a second setting.
	if s.fallingBack || !c.Store.Current(rejection) {
		return
	}
	complaint := rejection.Complaint
	switch {
	case rejection.Kind == xds.Listener:
		s.fallingBack = s.loader.Refuse(complaint)
	case rejection.Kind != xds.Secret:
	case strings.Contains(complaint, "cipher suites"):
		// Envoy tries the suites only when it has a certificate, and then blames that.
		if suites := s.config.CipherSuites; len(suites) > 0 && strings.Contains(complaint, strings.Join(suites, ":")) {
			s.fallingBack = s.loader.Refuse(complaint)
		}
	case s.config.CryptoMB:
		s.fallingBack = s.loader.Refuse("CryptoMB: " + complaint)
	default:
		c.refuseSecret(rejection)
	}
	s.stale = s.stale || s.fallingBack
}

// refuseSecret takes a certificate out of the listeners, which Envoy would otherwise reject for everyone.
func (c *Controller) refuseSecret(rejection xds.Rejection) {
	var name types.NamespacedName
	name.Namespace, name.Name, _ = strings.Cut(rejection.Name, "/")
	if s := c.secrets.byName[name]; s != nil {
		c.setCertificate(name, s, nil, &generator.Problem{
			Reason: generator.InvalidSecret, Message: fmt.Sprintf("Secret %q is unusable: a gateway rejected it (%s)", name, rejection.Complaint),
		})
	}
}
