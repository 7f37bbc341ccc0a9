// Package kubeingress reads Kubernetes' own Ingress, that of networking.k8s.io, into the route model. Its functions are pure.
//
//	kubeingress.go  its hosts
//	paths.go        the routes of each
//	tls.go          the certificate of each
//	nginx.go        what becomes of ingress-nginx's annotations
//	class.go        whether it is ours
//	lease.go        the record of which namespace holds a host
package kubeingress

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kourier/kourier/internal/backend"
	"github.com/kourier/kourier/internal/certificate"
	"github.com/kourier/kourier/internal/hosts"
	"github.com/kourier/kourier/internal/owner"
	"github.com/kourier/kourier/internal/policy"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/route"
	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/envoy"
)

// AnyHost is the domain of a rule that has no host.
const AnyHost = "*"

// MaxPaths counts those of all an Ingress's hosts, and a host that has none as one.
const MaxPaths = 1000

// Objects gives a reading what its Ingress refers to.
type Objects interface {
	backend.Services
	// Certificate returns what certificate.Parse makes of a Secret, or an earlier certificate with a problem that says why.
	Certificate(secret types.NamespacedName) (*certificate.Certificate, *problem.Problem)
}

// Ingress is one as it has been read. Its Object has a virtual host for each of the Sites, in the same order.
type Ingress struct {
	*route.Object
	Sites    []route.Site
	Problems problem.List
	// TooLarge means that its paths have not been read.
	TooLarge bool
}

// NameOf returns an Ingress's owner's name.
func NameOf(ing metav1.Object) types.NamespacedName {
	return owner.KubernetesIngress.Name(ing.GetNamespace(), ing.GetName())
}

// reader is the state of one call to Read.
type reader struct {
	Ingress
	spec     networkingv1.IngressSpec
	objects  Objects
	cfg      *config.Config
	nginx    nginx
	settings *policy.Settings
}

// path is one of an Ingress's, and where it stands there.
type path struct {
	networkingv1.HTTPIngressPath
	where string
}

// Read returns all that an Ingress asks for. Package merge decides which of its hosts it gets.
func Read(ing *networkingv1.Ingress, objects Objects, cfg *config.Config) Ingress {
	r := &reader{spec: ing.Spec, objects: objects, cfg: cfg}
	meta := ing.ObjectMeta
	meta.Name = NameOf(ing).Name
	r.Object = &route.Object{Name: NameOf(ing), Meta: &meta, Hash: fmt.Sprint("generation ", meta.Generation)}
	if meta.Annotations = r.readNginx(ing.Annotations); r.nginx.isCanary {
		return r.Ingress
	}
	r.settings = policy.Of(&meta, cfg).Settings

	domains, paths := r.readRules()
	for _, domain := range domains {
		r.Sites = append(r.Sites, route.Site{Domain: domain, Closure: r.nginx.closure})
		r.VirtualHosts = append(r.VirtualHosts, &route.VirtualHost{Domains: []string{domain}, Public: true, Rules: []*route.Rule{{Routes: r.routesOf(paths[domain])}}})
	}
	r.readTLS()
	return r.Ingress
}

// readRules returns the domains that the Ingress may ask for, sorted, and the paths of each.
func (r *reader) readRules() (domains []string, paths map[string][]path) {
	paths = map[string][]path{}
	count := 0
	add := func(domain string, more ...path) {
		if _, known := paths[domain]; !known {
			domains = append(domains, domain)
		}
		paths[domain], count = append(paths[domain], more...), count+max(1, len(more))
	}
	takesAnyHost := slices.Contains(r.cfg.HostlessNamespaces, r.Name.Namespace)
	for i, rule := range r.spec.Rules {
		domain, valid := r.readHost(rule.Host)
		if domain == AnyHost && !takesAnyHost {
			r.reportHostless(fmt.Sprintf("rules[%d]", i))
		} else if valid {
			add(domain, pathsOf(rule, i)...)
		}
	}
	switch {
	case r.spec.DefaultBackend != nil && takesAnyHost:
		add(AnyHost)
	case r.spec.DefaultBackend != nil && len(r.spec.Rules) == 0:
		r.reportHostless("defaultBackend")
	case len(r.spec.Rules) == 0:
		r.Problems.Addf(problem.InvalidRule, "it has neither rules nor a defaultBackend")
	}
	// A certificate needs a host that is held, so each that only spec.tls names gets what any other host would.
	if hostless, found := paths[AnyHost]; found {
		for _, written := range r.hostsWithTLS() {
			domain, valid := r.readHost(written)
			if _, known := paths[domain]; valid && !known && !strings.HasPrefix(domain, "*") && count <= MaxPaths {
				add(domain, hostless...)
			}
		}
	}
	slices.Sort(domains)
	if r.TooLarge = count > MaxPaths; r.TooLarge {
		return domains[:min(len(domains), MaxPaths)], nil
	}
	return domains, paths
}

func pathsOf(rule networkingv1.IngressRule, index int) (paths []path) {
	for i, each := range cmp.Or(rule.HTTP, &networkingv1.HTTPIngressRuleValue{}).Paths {
		paths = append(paths, path{each, fmt.Sprintf("rules[%d].http.paths[%d]", index, i)})
	}
	return paths
}

func (r *reader) readHost(written string) (domain string, valid bool) {
	if strings.TrimSpace(written) == "" {
		return AnyHost, true
	}
	domain = typed.Host(written)
	fault := hosts.Check(domain, written, r.Name.Namespace, r.cfg.ClusterDomain)
	if fault == nil && strings.HasPrefix(domain, "*") && strings.Count(domain, ".") >= envoy.MaxLabels {
		fault = problem.New(problem.LimitExceeded, "the wildcard %q has more than %d labels", domain, envoy.MaxLabels)
	}
	if fault != nil {
		r.Problems.Add(*fault)
	}
	return domain, fault == nil
}

func (r *reader) reportHostless(what string) {
	r.Problems.Addf(problem.InvalidHost, "%s has no host, and is not served. Give it one, or have the operator list the namespace %q in %s",
		what, r.Name.Namespace, config.HostlessKey)
}
