package controller

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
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
	if (c.index.unreadSecrets == 0 || s.overdue) && len(c.marks.bulk) == 0 {
		c.running = true
		c.Store.Open()
		c.Log.Infow("Serving", "ingresses", len(c.index.ingresses))
	}
}
