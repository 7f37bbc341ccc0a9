package serving

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	duckv1 "knative.dev/pkg/apis/duck/v1"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

// Retries are off, so nothing hides a request that goes astray.
func TestOneHostServesTwoServicesThroughRollouts(t *testing.T) {
	s := shareServing(t, nil)
	shop := service{Name: "shop", Annotations: annotations{"kourier.knative.dev/paths": "/api=api", "kourier.knative.dev/strip-prefix": "true"}}
	api, mapped := service{Name: "api"}, s.mappedHost("shop")
	revisions := map[string]string{"shop": s.deploy(shop), "api": s.deploy(api)} // The first is Ready while its prefix leads nowhere.
	s.mapDomain(domainMapping{Host: mapped, Service: "shop"})

	eachWay := func(check func(r request, name string, resp rig.Response) error) error {
		for layout, g := range s.gateways {
			for _, host := range []string{s.Host("shop"), mapped} {
				for path, name := range map[string]string{"/apiary": "shop", "/api/cart": "api"} {
					r := request{Host: host, Path: path, Method: http.MethodPost, Body: "load"}
					if err := check(r, name, g.Try(r)); err != nil {
						return fmt.Errorf("%s%s on the %s gateway: %w", host, path, layout, err)
					}
				}
			}
		}
		return nil
	}
	load := rig.StartLoad(t, 2, 20*time.Millisecond, func() error {
		return eachWay(func(_ request, name string, resp rig.Response) error {
			if !strings.HasPrefix(echoOf(resp).Revision, name) {
				return fmt.Errorf("got %d %.100q", resp.Status, resp.Body)
			}
			return nil
		})
	})
	for _, next := range []service{api, shop} {
		previous := revisions[next.Name]
		next.Template = annotations{"example.com/edition": "2"}
		revisions[next.Name] = s.deploy(next)
		// Nothing here waits: Ready covers every host that leads to a Service.
		fixture.NoError(t, eachWay(func(r request, name string, resp rig.Response) error {
			seen := echoOf(resp)
			return fixture.Differs("the request", seen.Revision+" "+seen.Host+seen.Header.Get("X-Forwarded-Prefix")+seen.Path, revisions[name]+" "+r.Host+r.Path)
		}))
		s.pods(previous, 0)
	}
	load.Stop()

	s.pods(revisions["api"], 0)
	s.onEachGateway(func(t *testing.T, g gateway) {
		seen := g.echo(request{Host: mapped, Path: "/api/wake"})
		fixture.Equal(t, "after a scale to zero", seen.Revision+" "+seen.Path, revisions["api"]+" /wake")
	})
}

func TestVisitorsStayOnTheirRevision(t *testing.T) {
	const visitors = 1000
	s := shareServing(t, nil)
	shop := service{Name: "shop", Annotations: annotations{"kourier.knative.dev/sticky-cookie": "canary"}, Template: steady(1, direct)}
	stable := s.deploy(shop)
	shop.Template, shop.Traffic = steady(1, throughActivators), []target{{Revision: stable, Percent: 90}, {Revision: "shop-00002", Percent: 10}}
	canary := s.deploy(shop)

	gateways := s.ReadyGateways()
	visit := func(gateway int, cookie string) (revision, given string) {
		resp := gateways[gateway%len(gateways)].Expect(request{Host: s.Host("shop"), Headers: rig.Headers{"Cookie": cookie}}, http.StatusOK)
		given, _, _ = strings.Cut(resp.Header.Get("Set-Cookie"), ";")
		return echoOf(resp).Revision, given
	}
	var placed, cookies [visitors]string
	onCanary := 0
	for i := range visitors {
		placed[i], cookies[i] = visit(i, "")
		if placed[i] == canary {
			onCanary++
		}
	}
	t.Logf("%d of %d visitors are on the canary", onCanary, visitors)
	// That is over five standard deviations each way.
	if onCanary < 50 || onCanary > 155 {
		t.Errorf("%d of %d visitors are on a canary with 10%%", onCanary, visitors)
	}

	shop.Traffic[0].Percent, shop.Traffic[1].Percent = 50, 50
	s.deploy(shop)
	for i := range visitors {
		revision, given := visit(i+1, cookies[i])
		fixture.Equal(t, "the revision at the other gateway, and a new cookie", revision+given, placed[i])
	}
}

func TestAMappingToAPlainService(t *testing.T) {
	s := shareServing(t, nil)
	s.Revision("wiki") // A pod and a Service that Knative knows nothing of.
	host := s.mappedHost("wiki")
	mapping := s.newObject(mappingKind, host, annotations{"kourier.knative.dev/response-headers": "X-Frame-Options: DENY"})
	mapping.Spec.Ref = &duckv1.KReference{APIVersion: "v1", Kind: "Service", Name: "wiki"}
	s.applyAndAwait(mapping)
	s.onEachGateway(func(t *testing.T, g gateway) {
		resp := g.Expect(request{Host: host}, http.StatusOK)
		fixture.Equal(t, "the hosts", resp.Echo().Host+" "+resp.Echo().Header.Get("K-Original-Host"), s.LocalHost("wiki")+" "+host)
		fixture.Equal(t, "the policy", resp.Header.Get("X-Frame-Options"), "DENY")
	})
}
