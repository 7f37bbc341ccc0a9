package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/kourier/kourier/test/fixture"
)

// BenchmarkTwoTables has the domain template {{.Name}}-{{.Namespace}}.{{.Domain}}, which puts a Route's
// public host in another table than its cluster-local ones.
func BenchmarkTwoTables(b *testing.B) {
	s := newScene(b)
	s.publicHost = func(name string) string { return fmt.Sprintf("%s-%s.example.com", name, s.Namespace) }
	s.measureShape("1,000 Routes with two tables", 1000)
}

// BenchmarkSharedTable has public hosts with the same first two labels, so that one table holds them all.
func BenchmarkSharedTable(b *testing.B) {
	s := newScene(b)
	s.publicHost = func(name string) string { return "www.shop." + name + ".example.com" }
	s.measureShape("2,000 hosts in one table", 2000)
}

func (s *scene) measureShape(name string, size int) {
	defer s.print()
	s.column(name)
	s.grow(size)
	s.measureNewIngress()
	s.measureNewGateway()
}

// BenchmarkDomainMappings maps a domain to each of 1,000 Routes.
func BenchmarkDomainMappings(b *testing.B) {
	const size = 1000
	s := newScene(b)
	defer s.print()
	s.column("1,000 DomainMappings")
	s.grow(size)
	atOnce(b, 0, size, func(i int) error { return s.Put(s.ExternalName(routeService(i), s.LocalGateway())) })

	all := make([]*watched, size)
	s.set("A mapping for each at once, to all Ready", "%s", short(timed(func() {
		atOnce(b, 0, size, func(i int) (err error) {
			all[i], err = s.createMapping(revision(i)+".test", i)
			return err
		})
		for _, w := range all {
			s.await(w)
		}
	})))
	s.settle()

	floor := s.measureNewIngress()
	var news, rollouts []time.Duration
	for i := range samples {
		time.Sleep(pause)
		news = append(news, timed(func() { s.await(fixture.Must(s.createMapping(s.newName()+".test", i))) }))
		time.Sleep(pause)
		rollouts = append(rollouts, timed(func() {
			w := s.watch(revision(i))
			s.Apply(s.Route(revision(i), s.To(revision(i+1))))
			s.await(w)
		}))
	}
	s.set("A new mapping, to Ready (median)", "%s", againstFloor(median(news), floor))
	s.set("A mapped Route's next revision, to Ready (median)", "%s", againstFloor(median(rollouts), floor))
	s.measureNewGateway()
}

// routeService names the ExternalName Service of a Route. Here the Route's own name is taken by its revision.
func routeService(route int) string { return revision(route) + "-route" }

func (s *scene) createMapping(host string, route int) (*watched, error) {
	mapping, w := s.DomainMapping(host, routeService(route)), s.watch(host)
	mapping.Spec.Rules[0].HTTP.Paths[0].RewriteHost = s.LocalHost(revision(route))
	return w, s.Put(mapping)
}
