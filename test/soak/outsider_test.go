package soak

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

const (
	// guardedRoute is closed by policy-defaults to all but nobodyHere.
	guardedRoute = "guarded"
	nobodyHere   = "192.0.2.0/24"
)

// outsider must get nothing: no answer from a guarded host, and no response from xDS.
type outsider struct {
	*soak
	*rig.Host
	calls, asks *rig.Load
	reached     atomic.Int64
}

func (s *soak) startOutsider() *outsider {
	o := &outsider{soak: s, Host: s.NewHost(s.t)}
	s.serveOverTLS(guardedRoute)
	o.calls = rig.StartLoad(s.t, 1, 10*time.Millisecond, func() error { return s.send(s.Host(guardedRoute), http.StatusForbidden) })
	o.asks = rig.StartLoad(s.t, 4, 250*time.Millisecond, o.askForKey)
	return o
}

func (s *soak) serveOverTLS(name string) *v1alpha1.Ingress {
	s.expose(name)
	ing := s.Route(name, s.To(name))
	ing.Spec.TLS = s.TLS("tls")
	s.Serve(ing)
	return ing
}

// askForKey goes to either replica, and rejects the answer before it has come.
func (o *outsider) askForKey() error {
	ctx, cancel := context.WithTimeout(context.Background(), 250*time.Millisecond)
	defer cancel()
	stream, unreachable := o.AskForKey(ctx, o.controllers[rand.IntN(len(o.controllers))].At(18000), string(o.Namespace)+"/tls")
	if unreachable == nil {
		o.reached.Add(1)
		stream.Reject()
		if _, err := stream.Next(); err == nil {
			return errors.New("the outsider was answered")
		}
	}
	return nil
}

func (o *outsider) stop() {
	o.calls.Stop()
	o.asks.Stop()
	o.t.Logf("the outsider opened %d xDS streams", o.reached.Load())
	for _, c := range o.controllers {
		fixture.Equal(o.t, "the outsider is named", strings.Contains(fmt.Sprint(c.Status().Strangers), o.IP.String()), true)
	}
}

// cutOffController lets one replica fall behind, and then restarts the other, so that the gateways meet the stale one.
func (s *soak) cutOffController() {
	i := s.IntN(len(s.controllers))
	stale, good, mend := s.controllers[i], s.controllers[1-i], s.apis[i].Open
	if s.IntN(2) == 0 {
		s.apis[i].Close()
	} else {
		mend = s.apis[i].Silence(s.t)
	}
	// The stale replica will lack this host, and route to revisions that have gone.
	name := s.newName()
	added := s.serveOverTLS(name)
	s.churn()
	rig.AwaitSync(len(s.gateways), good)
	newHost := rig.StartLoad(s.t, 1, 10*time.Millisecond, func() error { return s.send(s.Host(name), http.StatusOK) })

	good.End(syscall.SIGKILL)
	fixture.Becomes(s.t, "the gateways of the stale replica", func() int { return len(stale.Status().Gateways) }, len(s.gateways))
	good.Restart()
	rig.AwaitSync(len(s.gateways), good)
	newHost.Stop()
	mend()
	stale.AwaitBrokenWatches()
	s.Delete(added, s.Service(name), s.Slice(name))
}

// replaceSettings does what kubectl replace --force does, with a rollout in between.
func (s *soak) replaceSettings() {
	awaitProblems := func(want int) {
		for _, c := range s.controllers {
			fixture.Becomes(s.t, "problems with the settings", func() int { return len(c.Status().InvalidSettings) }, want)
		}
	}
	s.Delete(s.System.ConfigMap(config.Name, nil))
	awaitProblems(1)
	s.rollOut(s.IntN(routes))
	s.Configure(settings)
	awaitProblems(0)
}
