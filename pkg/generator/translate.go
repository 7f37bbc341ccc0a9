// Package generator translates Knative Ingresses into Envoy's resources. Its functions are pure:
// they use no client, clock, environment or log, and never change their arguments.
package generator

import (
	"context"
	"encoding/hex"
	"slices"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"
	"knative.dev/networking/pkg/ingress"

	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/pkg/config"
)

// Objects gives a translation what its Ingress refers to.
type Objects interface {
	// Service returns nil if there is no such Service.
	Service(name types.NamespacedName) *corev1.Service
	// Certificate returns what ParseCertificate makes of a Secret.
	Certificate(secret types.NamespacedName) (*Certificate, *Problem)
	// Holder returns the Ingress that holds one of the hosts that Claims lists.
	Holder(host string) types.NamespacedName
	// TrustsBackends reports whether there is any root to verify backends against.
	TrustsBackends() bool
}

// Result is all that can be served of an Ingress, and why the rest cannot.
type Result struct {
	Hosts []Host
	// VirtualHosts each have domains of one table only; see envoy.TableFor.
	VirtualHosts []*routev3.VirtualHost
	Backends     []Backend
	// Hash is what Probes are answered with once a gateway has these routes.
	Hash     string
	Probes   []Probe
	Problems []Problem
}

// translation is the state of one call to Translate.
type translation struct {
	Result
	ingress   *v1alpha1.Ingress
	name      types.NamespacedName
	objects   Objects
	cfg       *config.Config
	policies  policies
	overLimit bool
	// clusters indexes Result.Backends.
	clusters map[string]int
}

// Translate turns one Ingress into resources that Envoy accepts, whatever the Ingress holds.
func Translate(ing *v1alpha1.Ingress, objects Objects, cfg *config.Config) Result {
	t := &translation{
		ingress:  ing,
		name:     types.NamespacedName{Namespace: ing.Namespace, Name: ing.Name},
		objects:  objects,
		cfg:      cfg,
		clusters: map[string]int{},
	}
	t.Hash = hash(ing)
	t.readPolicies()
	groups := t.groupHosts()
	if t.overLimit = !t.withinLimits(groups); !t.overLimit {
		t.readPaths(groups)
		t.chooseCertificates()
	}
	redirect := t.redirects()
	for _, group := range groups {
		t.VirtualHosts = append(t.VirtualHosts, t.virtualHost(group, redirect))
	}
	t.planProbes(groups)
	return t.Result
}

func (t *translation) redirects() bool {
	option, err := typed.Choice(string(t.ingress.Spec.HTTPOption), "", string(v1alpha1.HTTPOptionEnabled), string(v1alpha1.HTTPOptionRedirected))
	if err != nil {
		t.report(InvalidRule, "httpOption is %s: want Enabled or Redirected", typed.Quote(string(t.ingress.Spec.HTTPOption)))
	}
	return option == string(v1alpha1.HTTPOptionRedirected) && !t.cfg.NeverRedirect
}

// hash is Knative's probe hash, which is taken after defaults.
func hash(ing *v1alpha1.Ingress) string {
	defaulted := &v1alpha1.Ingress{ObjectMeta: ing.ObjectMeta, Spec: *ing.Spec.DeepCopy()}
	// SetDefaults panics on a rule without paths.
	if !slices.ContainsFunc(ing.Spec.Rules, func(rule v1alpha1.IngressRule) bool { return rule.HTTP == nil }) {
		defaulted.SetDefaults(context.Background())
	}
	sum, _ := ingress.ComputeHash(defaulted) // A spec that was decoded can be encoded.
	return hex.EncodeToString(sum[:])
}
