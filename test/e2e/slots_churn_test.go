package e2e

import (
	"crypto/tls"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

// customDomain is one host whose certificate keeps changing.
type customDomain struct {
	host string
	// holder is empty while nobody has the host.
	holder    fixture.Namespace
	secret    string
	websocket *socket

	mu sync.Mutex
	// history has each certificate that was meant for the host. Those before settled may no longer be shown.
	history []*fixture.Certificate
	settled int
}

func (d *customDomain) expect(next ...*fixture.Certificate) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.history = append(d.history, next...)
}

func (d *customDomain) shakeHands(g *rig.Gateway) error {
	d.mu.Lock()
	oldest := d.settled
	d.mu.Unlock()
	state, err := handshake(g, rig.PublicTLS, &tls.Config{ServerName: d.host})
	if err != nil {
		return fmt.Errorf("%s: %w", d.host, err)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if leaf := state.PeerCertificates[0]; !slices.ContainsFunc(d.history[oldest:], func(c *fixture.Certificate) bool { return leaf.Equal(c.Leaf) }) {
		return fmt.Errorf("%s was shown a certificate for %v", d.host, leaf.DNSNames)
	}
	return nil
}

// churn changes the certificates of hosts that crowd into two chains.
type churn struct {
	*rig.Installation
	t        *testing.T
	dice     *rand.Rand
	tenants  []fixture.Namespace
	fallback *fixture.Certificate
	names    []string
	secrets  int
}

// issue gives most certificates only their host, and the others a name that overlaps with other hosts' too.
func (c *churn) issue(host string) *fixture.Certificate {
	switch c.dice.IntN(6) {
	case 0:
		return fixture.NewCertificate(host, "*.example.org")
	case 1, 2:
		return fixture.NewCertificate(host, c.names[c.dice.IntN(len(c.names))])
	default:
		return fixture.NewCertificate(host)
	}
}

// change starts one change, and returns its name.
func (c *churn) change(d *customDomain) string {
	next, old := c.issue(d.host), domainIn(d.holder, d.host, d.secret)
	bring := func(tenant fixture.Namespace) {
		c.secrets++
		d.holder, d.secret = tenant, fmt.Sprint("secret", c.secrets)
		c.Apply(tenant.Secret(d.secret, next), domainIn(tenant, d.host, d.secret))
	}
	kind := []string{"renew", "renew", "replace", "move", "remove"}[c.dice.IntN(5)]
	if d.holder == "" {
		kind = "add"
	}
	if kind != "renew" { // A chain of its own goes with its Secret.
		d.websocket = nil
	}
	switch kind {
	case "add":
		d.expect(next)
		bring(c.tenants[c.dice.IntN(2)])
	case "renew":
		d.expect(next)
		c.Apply(d.holder.Secret(d.secret, next))
	case "replace":
		d.expect(next)
		bring(d.holder)
	case "move": // The next holder's Secret is read only once it has the host.
		d.expect(c.fallback, next)
		bring(c.tenants[1-slices.Index(c.tenants, d.holder)])
		c.Delete(old)
	case "remove":
		d.expect(c.fallback)
		d.holder = ""
		c.Delete(old)
	}
	return kind
}

func (c *churn) settle(d *customDomain) {
	awaitCertificate(c.t, c.Gateway, rig.PublicTLS, d.host, d.history[len(d.history)-1])
	d.mu.Lock()
	d.settled = len(d.history) - 1
	d.mu.Unlock()
	if d.holder != "" && d.websocket == nil {
		c.AwaitReady(domainIn(d.holder, d.host, d.secret))
		d.websocket = new(openWebsocket(c.t, c.Installation, d.host, rig.PublicTLS))
	}
}

func TestCertificatesInSlotsComeGoAndChangeHands(t *testing.T) {
	t.Parallel()
	in := cluster.Install(t, rig.Options{Settings: settings{"certificate-slots": fewSlots, "certs-secret-name": "default"}})
	other, _ := neighbour(t, in)
	c := &churn{
		Installation: in, t: t, dice: rand.New(rand.NewPCG(1, 2)), tenants: []fixture.Namespace{in.Namespace, other},
		fallback: fixture.NewCertificate("default"), names: slices.Concat(hostsInChain(0, 6), hostsInChain(1, 4)),
	}
	pod := streamsPod(t)
	in.Expose("a", pod.IP)
	in.Apply(other.Slice("a", pod.IP), in.System.Secret("default", c.fallback))
	var domains []*customDomain
	for _, name := range c.names {
		domains = append(domains, &customDomain{host: name, history: []*fixture.Certificate{c.fallback}})
		c.settle(domains[len(domains)-1])
	}
	load := rig.StartLoad(t, 2, 2*time.Millisecond, func() error { return domains[rand.IntN(len(domains))].shakeHands(in.Gateway) })

	for round := range 24 {
		var changes []string
		for _, i := range c.dice.Perm(len(domains))[:4] {
			changes = append(changes, c.change(domains[i])+" "+domains[i].host)
		}
		t.Logf("round %d: %s", round, strings.Join(changes, ", "))
		switch round {
		case 7, 20:
			in.Controller.Restart()
		case 14:
			former := in.Controller
			in.Controller = in.StartController()
			in.RouteXDS(in.Controller.At(18000))
			former.End(syscall.SIGKILL)
		}
		for _, d := range domains {
			c.settle(d)
		}
		if round%8 == 7 {
			awaitDrained(t, in)
		}
		for _, d := range domains {
			if d.websocket != nil {
				d.websocket.echo()
			}
		}
	}
	load.Stop()
	usage := in.Controller.Status().Gateways[0].CertificateSlots
	fixture.Equal(t, fmt.Sprintf("both kinds of chain are in use: %+v", usage), usage.Hosts > 0 && usage.OwnChains > 0, true)
}
