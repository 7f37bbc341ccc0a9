package generator

import (
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kourier/kourier/internal/kubeingress"
	"github.com/kourier/kourier/internal/link"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/route"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/envoy"
)

// SitesResult is a Kubernetes Ingress, ready to be merged with others. Its Result has no hosts.
type SitesResult struct {
	Result
	Sites []route.Site
}

// TranslateKubernetesIngress reads and links the paths of each of its hosts.
func TranslateKubernetesIngress(written *networkingv1.Ingress, objects Objects, cfg *config.Config) SitesResult {
	read := kubeingress.Read(written, objects, cfg)
	linked := link.Rules(read.Object, finderOf(objects, cfg), cfg)
	problems := read.Problems
	problems.Add(linked.Problems...)
	result := SitesResult{Sites: read.Sites, Result: Result{Hash: read.Hash, Problems: problems, GuardsInUse: linked.GuardsInUse, Issuers: linked.Issuers}}

	var total envoy.Size
	for i, host := range linked.VirtualHosts {
		site := &result.Sites[i]
		host.HTTPSOnly = true // Another Ingress may give the host a certificate, so there must be room for the redirects.
		if site.Routes = host.Routes(); route.Count(site.Routes)+total.Routes <= route.MaxRoutes {
			site.Size = envoy.Size{}.Plus(mergedHost(envoy.SharedSpace, host, nil, cfg))
		}
		total = envoy.Size{Routes: total.Routes + max(site.Size.Routes, route.Count(site.Routes)), Bytes: total.Bytes + site.Size.Bytes, Memory: total.Memory + site.Size.Memory}
		if read.TooLarge || checkSize(total) != nil {
			return RefuseSites(read.Name, read.Sites, *problem.New(problem.LimitExceeded,
				"it has more than %d paths, or makes more than %d routes or %d MiB, so all requests for its hosts are refused", kubeingress.MaxPaths, route.MaxRoutes, route.MaxBytes>>20))
		}
	}
	result.listSharedBackends(linked.VirtualHosts)
	result.Memory = total.Memory + int64(len(result.Backends)*backendMemory) + sitesMemory(result.Sites) + int64(slotsAdjustment(securedHosts(result.Sites, objects), cfg))
	return result
}

// RefuseSites refuses all requests for some hosts, even those of their other Ingresses. It is not known which paths are its own, and need its guards.
func RefuseSites(name types.NamespacedName, sites []route.Site, why problem.Problem) SitesResult {
	result := SitesResult{Result: Result{Hash: "none", Problems: []problem.Problem{why}}}
	for _, site := range sites {
		site.Routes = []*route.Route{route.Closing(name, why)}
		site.Size = route.SizeOfStubs(site.Routes)
		result.Sites = append(result.Sites, site)
	}
	result.Memory = sitesMemory(result.Sites)
	return result
}

// sitesMemory counts a certificate that is yet to come too, since its Ingress keeps its place then.
func sitesMemory(sites []route.Site) int64 {
	tables, secrets := sets.New[string](), sets.New[types.NamespacedName]()
	for _, site := range sites {
		if tables.Insert(envoy.TableFor(site.Domain)); site.Secured {
			secrets.Insert(site.Secret)
		}
	}
	return int64(len(tables)*tableMemory + len(secrets)*certificateMemory)
}

// securedHosts returns the sites that have a certificate.
func securedHosts(sites []route.Site, objects Objects) (hosts []route.Host) {
	for _, site := range sites {
		if site.Secret.Name != "" {
			found, _ := objects.Certificate(site.Secret)
			hosts = append(hosts, route.Host{Name: site.Domain, Public: true, Certificate: found})
		}
	}
	return hosts
}
