package serving

import (
	"context"
	"net"
	"net/http"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

func TestCreate(t *testing.T) {
	s := shareServing(t, nil)
	for protocol, svc := range map[string]service{"HTTP/1.1": {Name: "plain"}, "HTTP/2.0": {Name: "multiplexed", H2C: true}} {
		revision := s.deploy(svc)
		short := svc.Name + "." + string(s.Namespace)
		// Nothing here waits: Ready promises that every gateway answers.
		s.onEachGateway(func(t *testing.T, g gateway) {
			for _, r := range []request{
				{Host: s.Host(svc.Name)}, {Host: s.Host(svc.Name), HTTP2: true},
				{Port: rig.Local, Host: short}, {Port: rig.Local, Host: short + ".svc"}, {Port: rig.Local, Host: s.LocalHost(svc.Name)},
			} {
				r.Method, r.Path, r.Body = http.MethodPut, "/a/b?c=d", "four"
				seen := g.echo(r)
				fixture.Equal(t, "revision", seen.Revision, revision)
				fixture.Equal(t, "host", seen.Host, r.Host)
				fixture.Equal(t, "request", seen.Method+" "+seen.Path+" "+seen.Proto, "PUT /a/b?c=d "+protocol)
				fixture.Equal(t, "body's length", seen.BodyBytes, 4)
			}
			g.Expect(request{Host: s.LocalHost(svc.Name)}, http.StatusNotFound)
		})
	}
}

// Serving points a Route's name at the address in its Ingress's status, and that is how pods call each other.
func TestCallByClusterLocalName(t *testing.T) {
	s := shareServing(t, nil)
	revision := s.deploy(service{Name: "hello"})
	host := s.LocalHost("hello")

	var client *rig.Client
	fixture.Eventually(t, func() error {
		addresses, err := (&net.Resolver{PreferGo: true}).LookupNetIP(context.Background(), "ip4", host)
		if err == nil {
			client = rig.NewClient(t, addresses[0])
		}
		return err
	})
	// The Service gives each new connection to the next gateway.
	for range s.gateways {
		fixture.Equal(t, "revision", echoOf(client.Expect(request{Port: 80, Host: host, Close: true}, http.StatusOK)).Revision, revision)
	}
}

func TestScaleFromZero(t *testing.T) {
	s := shareServing(t, nil)
	// Only the first request finds no pod, so each gateway gets a Service of its own.
	revisions, firstPods := map[string]string{}, sets.New[string]()
	for layout := range s.gateways {
		// The activators leave the path while there is a pod, so the gateways have to follow them back in.
		revisions[layout] = s.deploy(service{Name: layout, Template: annotations{burstCapacity: string(direct)}})
		firstPods.Insert(echoOf(s.gateways[layout].Expect(request{Host: s.Host(layout)}, http.StatusOK)).Pod.String())
	}
	s.onEachGateway(func(t *testing.T, g gateway) {
		// The activator may still send a request to the pod that is leaving. That must succeed too, but is no cold start.
		fixture.Eventually(t, func() error {
			s.pods(revisions[g.layout], 0)
			seen := g.echo(request{Host: s.Host(g.layout), Method: http.MethodPost, Body: "wake"})
			fixture.Equal(t, "revision", seen.Revision, revisions[g.layout])
			fixture.Equal(t, "body's length", seen.BodyBytes, 4)
			return fixture.Differs("answered by a pod from before", firstPods.Has(seen.Pod.String()), false)
		})
	})
}

// Retries are off, so nothing hides a request that goes astray.
func TestRollOutUnderLoad(t *testing.T) {
	s := shareServing(t, nil)
	previous := s.deploy(service{Name: "hello", Template: steady(1, direct)})
	mapped := s.mappedHost("shop")
	s.mapDomain(domainMapping{Host: mapped, Service: "hello"})
	load := s.loadOn(s.Host("hello"), mapped)

	for _, next := range []service{
		{Name: "hello", Template: steady(1, throughActivators)},
		{Name: "hello", Template: steady(2, direct), H2C: true},
	} {
		revision := s.deploy(next)
		s.onEachGateway(func(t *testing.T, g gateway) {
			fixture.Equal(t, "revision", g.echo(request{Host: s.Host("hello")}).Revision, revision)
		})
		s.pods(previous, 0)
		previous = revision
	}
	load.Stop()
}

func TestTagsAndSplits(t *testing.T) {
	s := shareServing(t, nil)
	const blueRevision, greenRevision = "hello-00001", "hello-00002"
	// Every revision stays up, whatever its share.
	template := steady(1, throughActivators)
	s.deploy(service{Name: "hello", Template: template})
	template["example.com/change"] = "makes a second revision"
	split := func(blue, green int) {
		s.deploy(service{Name: "hello", Template: template, Traffic: []target{
			{Revision: blueRevision, Tag: "blue", Percent: blue}, {Revision: greenRevision, Tag: "green", Percent: green},
		}})
	}
	const requests = 400
	greenShare := func(g gateway) (green int) {
		for range requests {
			if g.echo(request{Host: s.Host("hello")}).Revision == greenRevision {
				green++
			}
		}
		return green
	}

	split(100, 0)
	s.onEachGateway(func(t *testing.T, g gateway) {
		fixture.Equal(t, "requests to a revision with no share", greenShare(g), 0)
		for tag, revision := range map[string]string{"blue": blueRevision, "green": greenRevision} {
			fixture.Equal(t, "public tag", g.echo(request{Host: s.Host(tag + "-hello")}).Revision, revision)
			fixture.Equal(t, "cluster-local tag", g.echo(request{Port: rig.Local, Host: s.LocalHost(tag + "-hello")}).Revision, revision)
		}
		// The activator goes by this header, so a client's own must not reach it.
		chosen := g.echo(request{Host: s.Host("hello"), Headers: rig.Headers{"Knative-Serving-Revision": greenRevision}})
		fixture.Equal(t, "revision when the client names another", chosen.Revision, blueRevision)
	})

	split(75, 25)
	s.onEachGateway(func(t *testing.T, g gateway) {
		// The bounds are over six standard deviations from 100.
		if green := greenShare(g); green < 45 || green > 155 {
			t.Errorf("a share of 25%% got %d of %d requests", green, requests)
		}
	})
}

func TestAnnotationsReachTheGateway(t *testing.T) {
	const origin = "https://app.example.com"
	s := shareServing(t, nil)
	hello := service{Name: "hello", Template: steady(1, throughActivators)}
	revision := s.deploy(hello)
	fromBrowser := request{Host: s.Host("hello"), Headers: rig.Headers{"Origin": origin}}
	allowedOrigin := func(g gateway) string { return g.Try(fromBrowser).Header.Get("Access-Control-Allow-Origin") }
	s.onEachGateway(func(t *testing.T, g gateway) { fixture.Equal(t, "allowed origin at first", allowedOrigin(g), "") })

	// Annotations make no new generation, so Ready says nothing of them.
	hello.Annotations = annotations{"kourier.knative.dev/cors-allow-origins": origin}
	s.deploy(hello)
	s.onEachGateway(func(t *testing.T, g gateway) {
		fixture.Becomes(t, "allowed origin", func() string { return allowedOrigin(g) }, origin)
	})

	hello.Annotations = annotations{"kourier.knative.dev/rate-limit": "3/h"}
	s.deploy(hello)
	s.onEachGateway(func(t *testing.T, g gateway) {
		g.Await(fromBrowser, http.StatusTooManyRequests)
		fixture.Equal(t, "allowed origin once the annotation is gone", allowedOrigin(g), "")
		fixture.Equal(t, "revision", g.echo(request{Port: rig.Local, Host: s.LocalHost("hello")}).Revision, revision)
	})
}

func TestDelete(t *testing.T) {
	s := shareServing(t, nil)
	revision := s.deploy(service{Name: "doomed"})
	s.deploy(service{Name: "kept"})
	mapped := s.mappedHost("shop")
	s.mapDomain(domainMapping{Host: mapped, Service: "doomed"})
	load := s.loadOn(s.Host("kept"))

	s.deleteMapping(mapped)
	s.onEachGateway(func(_ *testing.T, g gateway) {
		g.Await(request{Host: mapped}, http.StatusNotFound)
		g.Expect(request{Host: s.Host("doomed")}, http.StatusOK)
	})
	s.deleteService("doomed")
	s.onEachGateway(func(_ *testing.T, g gateway) {
		g.Await(request{Host: s.Host("doomed")}, http.StatusNotFound)
		g.Await(request{Port: rig.Local, Host: s.LocalHost("doomed")}, http.StatusNotFound)
	})
	fixture.Becomes(t, "Ingresses left", func() int { return len(s.ingresses()) }, 1)
	s.awaitEndpoints(revision, nil)
	load.Stop()
}
