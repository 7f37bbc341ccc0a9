package controller

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	networkconfig "knative.dev/networking/pkg/config"

	"github.com/kourier/kourier/internal/source"
	"github.com/kourier/kourier/pkg/config"
)

// lateSecretsLimit is how long a start waits for Secrets that were first named while it was under way.
// Without it, a tenant that keeps naming new ones could keep the controller from ever serving.
const lateSecretsLimit = 5 * time.Second

// start is what the controller waits for before it answers any gateway, which would otherwise lose certificates.
type start struct {
	// secrets are those of the first translation, from the first that is still unread. It is nil before that.
	secrets []types.NamespacedName
	// timer runs from when they are all read, and then sets overdue.
	timer   *time.Timer
	overdue bool
	// failedReads has the latest error of each Secret whose read has failed.
	failedReads map[types.NamespacedName]error
}

// finishStart opens the store once every Ingress is translated and its Secrets are read.
func (c *Controller) finishStart() {
	s := &c.start
	if s.secrets == nil {
		s.secrets = slices.AppendSeq([]types.NamespacedName{}, maps.Keys(c.index.secrets))
	}
	for len(s.secrets) > 0 && !c.index.awaits(s.secrets[0]) {
		s.secrets = s.secrets[1:]
	}
	if s.timer == nil && len(s.secrets) == 0 {
		s.timer = time.AfterFunc(lateSecretsLimit, func() { c.post(func() { s.overdue = true }) })
	}
	if (c.index.unreadSecrets == 0 || s.overdue) && len(c.marks.bulk) == 0 && !c.settings.awaitsBundles && c.unreadableRoot() == "" {
		c.running, s.failedReads = true, nil
		c.declareStanding()
		c.Store.Open()
		c.Log.Infow("Serving", "ingresses", len(c.index.ingresses))
	}
}

// SecretReadFailed says that one read of a followed Secret failed, and will be tried again.
func (c *Controller) SecretReadFailed(name types.NamespacedName, cause error) {
	c.post(func() {
		if !c.running {
			c.start.failedReads[name] = cause
		} else if c.index.awaits(name) && c.index.users[reference{secretKind, name}].has(settingsUser) {
			c.reportAwaitedSecret(name)
		}
	})
}

// blocked reports whether the start waits for something that is broken, and not merely slow.
func (c *Controller) blocked() bool {
	needed := func(broken BrokenWatch) bool {
		return broken.Watch != source.Secrets && (broken.Watch != source.TrustBundles || c.settings.awaitsBundles)
	}
	return !c.running && (slices.ContainsFunc(c.brokenWatches(), needed) || c.blockingSecret() != "" || c.lacksSettings())
}

// lacksSettings reports whether config-kourier is needed, and known not to exist. It may be half way through
// `kubectl replace --force`, and the defaults would lift the authorizer and every enforced policy.
func (c *Controller) lacksSettings() bool {
	return c.AwaitsSettings && c.synced && c.settings.kourier == nil && !c.anyLags(source.KourierConfig)
}

// reportAbsentSettings is for the time before any settings are applied.
func (c *Controller) reportAbsentSettings() {
	if c.lacksSettings() {
		c.setProblems([]config.Problem{{Key: config.Name, Message: fmt.Sprintf(
			"ConfigMap %s/%s does not exist, and nothing is served until it does; it may be empty", c.Environment.SystemNamespace, config.Name)}})
	}
}

// blockingSecret says why a Secret blocks the start, if one does.
func (c *Controller) blockingSecret() string {
	if c.running {
		return ""
	}
	return cmp.Or(c.unreadableRoot(), c.failingRead())
}

// failingRead drops the Secrets that are no longer awaited, so that each step need not pass them again.
func (c *Controller) failingRead() string {
	for name, cause := range c.start.failedReads {
		if c.index.awaits(name) {
			return fmt.Sprintf("Secret %q cannot be read: %v", name, cause)
		}
		delete(c.start.failedReads, name)
	}
	return ""
}

// unreadableRoot describes a fault with which every revision would answer 503, while an older replica may have the root.
func (c *Controller) unreadableRoot() string {
	cfg := c.settings.config
	if cfg == nil || !cfg.InternalTLS || c.settings.trustsBackends {
		return ""
	}
	routing := c.index.secrets[c.routingSecret()]
	if routing == nil || !routing.unreadable {
		return ""
	}
	return routing.problem.Message + "; " + networkconfig.SystemInternalTLSKey + " has no other root"
}
