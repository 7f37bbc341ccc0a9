package controller

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kourier/kourier/internal/xds"
	"github.com/kourier/kourier/pkg/generator"
)

// Rejected implements xds.Observer. It withdraws a setting or a certificate that only Envoy could judge.
func (c *Controller) Rejected(rejection xds.Rejection) {
	c.post(func() {
		c.marks.unjudged.add(c.statuses.Unsettled()...)
		// Each gateway rejects the same resources in its own time. A later complaint must not cost a second setting.
		if c.settings.withdrawing || !c.Store.Current(rejection) {
			return
		}
		switch complaint := rejection.Complaint; {
		case rejection.Kind == xds.Listener:
			c.settings.withdraw(complaint.Text, complaint.Settings...)
		case rejection.Kind != xds.Secret:
		case complaint.CipherSuites != nil:
			// Envoy tries the suites only when it has a certificate, and then blames that. They may be an older listener's.
			if slices.Equal(complaint.CipherSuites, c.settings.config.CipherSuites) {
				c.settings.withdraw(complaint.Text, "cipher-suites")
			}
		case c.settings.config.CryptoMB:
			c.settings.withdraw("CryptoMB: "+complaint.Text, "enable-cryptomb")
		default:
			c.withdrawCertificate(rejection)
		}
	})
}

// withdraw takes back the first of these keys that is not at its default.
func (s *settings) withdraw(reason string, suspects ...string) {
	s.withdrawing = slices.ContainsFunc(suspects, func(key string) bool { return s.loader.Withdraw(key, reason) })
	s.stale = s.stale || s.withdrawing
}

// withdrawCertificate takes a certificate out of the listeners, which Envoy would otherwise reject for everyone.
func (c *Controller) withdrawCertificate(rejection xds.Rejection) {
	var name types.NamespacedName
	name.Namespace, name.Name, _ = strings.Cut(rejection.Name, "/")
	if s := c.index.secrets[name]; s != nil {
		s.certificate, s.problem = nil, &generator.Problem{
			Reason: generator.InvalidSecret, Message: fmt.Sprintf("Secret %q is unusable: a gateway rejected it (%s)", name, rejection.Complaint.Text),
		}
		c.markSecret(name, otherChange)
	}
}
