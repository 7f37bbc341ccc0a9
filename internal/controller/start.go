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
)

// lateSecretsLimit is how long a start waits for Secrets that were first named while it was under way.
// Without it, a tenant that keeps naming new ones could keep the controller from ever serving.
const lateSecretsLimit = 5 * time.Second

// start is what the controller waits for before it answers any gateway, which would otherwise lose certificates.
type start struct {
	*core
	watches  *watches
	settings *settings
	// secrets are those of the first translation, from the first that is still unread. It is nil before that.
	secrets []types.NamespacedName
	// timer runs from when they are all read, and then sets overdue.
	timer   *time.Timer
	overdue bool
	// failedReads has the latest error of each Secret whose read has failed.
	failedReads map[types.NamespacedName]error
}

// isOver reports whether every Ingress is translated and its Secrets are read.
func (s *start) isOver() bool {
	if s.secrets == nil {
		s.secrets = slices.AppendSeq([]types.NamespacedName{}, maps.Keys(s.index.secrets))
	}
	for len(s.secrets) > 0 && !s.index.awaits(s.secrets[0]) {
		s.secrets = s.secrets[1:]
	}
	if s.timer == nil && len(s.secrets) == 0 {
		s.timer = time.AfterFunc(lateSecretsLimit, func() { s.post(func() { s.overdue = true }) })
	}
	return (s.index.unreadSecrets == 0 || s.overdue) && len(s.marks.bulk) == 0 && !s.settings.awaitsBundles && s.settings.unreadableRoot() == ""
}

// SecretReadFailed says that one read of a followed Secret failed, and will be tried again.
func (c *Controller) SecretReadFailed(name types.NamespacedName, cause error) {
	c.post(func() {
		if !c.running {
			c.start.failedReads[name] = cause
		} else if c.index.awaits(name) && c.index.users[reference{secretKind, name}].has(settingsUser) {
			c.settings.reportAwaitedSecret(name)
		}
	})
}

// blocked reports whether the start waits for something that is broken, and not merely slow.
func (s *start) blocked() bool {
	needed := func(broken BrokenWatch) bool {
		return broken.Watch != source.Secrets && broken.Watch != source.GatewayPods && (broken.Watch != source.TrustBundles || s.settings.awaitsBundles)
	}
	return !s.running && (slices.ContainsFunc(s.watches.broken(), needed) || s.blockingSecret() != "" || s.settings.areAbsent())
}

// blockingSecret says why a Secret blocks the start, if one does.
func (s *start) blockingSecret() string {
	if s.running {
		return ""
	}
	return cmp.Or(s.settings.unreadableRoot(), s.failingRead())
}

// failingRead drops the Secrets that are no longer awaited, so that each step need not pass them again.
func (s *start) failingRead() string {
	for name, cause := range s.failedReads {
		if s.index.awaits(name) {
			return fmt.Sprintf("Secret %q cannot be read: %v", name, cause)
		}
		delete(s.failedReads, name)
	}
	return ""
}

// unreadableRoot describes a fault with which every revision would answer 503, while an older replica may have the root.
func (s *settings) unreadableRoot() string {
	cfg := s.config
	if cfg == nil || !cfg.InternalTLS || s.trustsBackends {
		return ""
	}
	routing := s.index.secrets[s.routingSecret()]
	if routing == nil || !routing.unreadable {
		return ""
	}
	return routing.problem.Message + "; " + networkconfig.SystemInternalTLSKey + " has no other root"
}
