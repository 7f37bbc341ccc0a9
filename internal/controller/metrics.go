package controller

import (
	"time"

	"knative.dev/networking/pkg/apis/networking/v1alpha1"
)

// countState moves an Ingress between the series of a metric. Either version may be nil.
func (c *Controller) countState(old, next *v1alpha1.Ingress) {
	count := func(ing *v1alpha1.Ingress, change int64) {
		if ing != nil {
			v := c.recordedVerdict(ing).orPending()
			c.Metrics.Ingresses(change, string(v.ready), v.reason)
		}
	}
	count(old, -1)
	count(next, +1)
}

func (c *Controller) reportExpiry() {
	if !c.secrets.expiryChanged || (!c.running && c.secrets.unread > 0) {
		return
	}
	c.secrets.expiryChanged = false
	var nearest time.Time
	for _, s := range c.secrets.byName {
		if s.published && (nearest.IsZero() || s.certificate.NotAfter.Before(nearest)) {
			nearest = s.certificate.NotAfter
		}
	}
	c.Metrics.CertificateExpiry(nearest)
}
