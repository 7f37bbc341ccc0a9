package xds

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kourier/kourier/internal/proxy"
	"github.com/kourier/kourier/test/fixture"
)

func (p *plane) awaitRejection() Rejection {
	p.t.Helper()
	var rejections []Rejection
	fixture.Eventually(p.t, func() error {
		_, rejections = p.heard()
		if len(rejections) != 1 {
			return fmt.Errorf("the rejections are %v, want one", rejections)
		}
		return nil
	})
	return rejections[0]
}

func TestRejectedTableCostsOnlyItself(t *testing.T) {
	forEachLayout(t, func(t *testing.T, l layout) {
		all := []*Resource{table("a.ns", 0), table("b.ns", 0), table("bad.ns", 0), table("c.ns", 0), table("d.ns", 0)}
		p := start(t, append(all, endpoints("marker", 0))...)
		c := p.connect(l)
		c.fetch(Cluster)
		c.subscribe(Table, namesOf(p.List(Table, l == deltaScoped))...)

		// The complaint names no table, so halving takes five responses: 5 tables, 2, 3, the bad one, and 2.
		accepted := sets.New[string]()
		for range 5 {
			if r := c.next(); slices.Contains(r.hosts, "bad.ns/0") {
				c.nack(r, "duplicate domain")
			} else {
				accepted.Insert(r.hosts...)
				c.ack(r)
			}
		}
		if want := sets.New("a.ns/0", "b.ns/0", "c.ns/0", "d.ns/0"); !accepted.Equal(want) {
			t.Errorf("the gateway has %v", sets.List(accepted))
		}
		c.fetch(Endpoints, "marker")

		logged := p.logs.All()
		if len(logged) != 1 || logged[0].ContextMap()["resource"] != "bad.ns" || logged[0].ContextMap()["reason"] != "duplicate domain" {
			t.Errorf("the log has %v", logged)
		}
		bad := []Key{{Table, "bad.ns"}}
		rejection, found := p.Rejection(bad)
		if _, blamed := p.Rejection([]Key{{Table, "a.ns"}}); !found || blamed || !p.Current(rejection) {
			t.Errorf("found %v, blamed another %v, current %v", found, blamed, p.Current(rejection))
		}

		p.Publish(put(table("bad.ns", 1)))
		if _, found := p.Rejection(bad); found || p.Current(rejection) {
			t.Error("the rejection outlives what was rejected")
		}
		c.expect(Table, l.tableFor("bad.ns"))
	})
}

func TestTableWaitsForItsRejectedCluster(t *testing.T) {
	forEachLayout(t, func(t *testing.T, l layout) {
		p := start(t, staticCluster("bad", 0), staticCluster("good", 0), table("x.ns", 0, "bad"))
		c := p.connect(l)
		c.subscribe(Cluster)
		const complaint = "Error adding/updating cluster(s) bad: no such thing"
		c.nack(c.expect(Cluster, "bad", "good"), complaint)
		c.ack(c.expect(Cluster, "good"))
		c.nack(c.next(), complaint)
		if got := p.awaitRejection(); got.Key != (Key{Cluster, "bad"}) || !strings.HasSuffix(got.String(), complaint) {
			t.Errorf("the rejection is %v", got)
		}

		c.subscribe(Table, l.tableFor("x.ns"))
		standIn := c.expect(Table, l.tableFor("x.ns"))
		c.ack(standIn)
		p.Publish(put(staticCluster("bad", 1)))
		c.ack(c.next())
		if r := c.expect(Table, l.tableFor("x.ns")); len(standIn.hosts) != 0 || len(r.hosts) != 1 {
			t.Errorf("the table had %v before its cluster was accepted, and %v after", standIn.hosts, r.hosts)
		}
	})
}

func TestRejectedListenersAllGoAgainWithTheNextChange(t *testing.T) {
	forEachLayout(t, func(t *testing.T, l layout) {
		p := start(t)
		p.Publish(Update{Listeners: listeners(listener("http", 0), listener("https", 0))})
		c := p.connect(l)
		c.fetch(Cluster)
		c.subscribe(Listener)
		c.nack(c.expect(Listener, "http", "https"), "Error adding/updating listener(s) https: no such cipher")
		rejection := p.awaitRejection()
		if rejection.Key != (Key{Listener, "https"}) || !p.Current(rejection) {
			t.Errorf("the rejection is %v, and current: %v", rejection, p.Current(rejection))
		}

		p.Publish(Update{Listeners: listeners(listener("http", 0), listener("https", 1))})
		c.expect(Listener, "http", "https")
		if p.Current(rejection) {
			t.Error("the rejection outlives what was rejected")
		}
	})
}

func TestComplaintsRevealNoPrivateKey(t *testing.T) {
	certificate := fixture.NewCertificate("example.com")
	key := string(certificate.KeyPEM)
	for name, dump := range map[string]string{
		"on later lines": "\nprivate_key {\n" + key,
		"on one line":    fmt.Sprintf("private_key { inline_string: %q }", key),
	} {
		t.Run(name, func(t *testing.T) {
			p := start(t, Encode(proxy.NewCertificateSecret("tls", string(certificate.PEM), key, false)))
			c := p.connect(deltaScoped)
			c.subscribe(Secret, "tls")
			c.nack(c.expect(Secret, "tls"), "validation failed: "+dump)

			rejection := p.awaitRejection()
			for _, shown := range []string{rejection.String(), fmt.Sprint(p.logs.All()[0].ContextMap()), p.Gateways()[0].LastRejection} {
				if !strings.Contains(shown, "validation failed") || strings.Contains(shown, strings.Split(key, "\n")[1]) {
					t.Errorf("want the reason without the key, got %s", shown)
				}
			}
		})
	}
}
