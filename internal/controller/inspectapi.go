package controller

import (
	"cmp"
	"maps"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/kourier/kourier/internal/gatewayapi"
	"github.com/kourier/kourier/internal/hosts"
	"github.com/kourier/kourier/internal/owner"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/snapshot"
	"github.com/kourier/kourier/pkg/envoy"
)

// APIReport is the state of the Gateway API's objects that are ours.
type APIReport struct {
	Gateways []GatewayReport `json:"gateways"`
	// Routes counts those with a parent of ours, and Faulty those of them that are not served whole.
	Routes   int             `json:"routes"`
	Faulty   int             `json:"faultyRoutes"`
	Problems []ObjectFinding `json:"problems"`
	// Orphans name a Gateway, a ListenerSet or a class that does not exist, so nobody can tell whose they are.
	Orphans []ObjectFinding `json:"orphans"`
	// Objects names all those Gateways, their ListenerSets and those routes, as an ObjectFinding would.
	Objects sets.Set[string] `json:"-"`
}

// GatewayReport is what a Gateway's status says.
type GatewayReport struct {
	Name       string   `json:"name"`
	Addresses  []string `json:"addresses"`
	Programmed bool     `json:"programmed"`
	Message    string   `json:"message,omitempty"`
}

// ObjectFinding is one remark on an object, such as HTTPRoute team/shop.
type ObjectFinding struct {
	Object string `json:"object"`
	problem.Problem
}

// report returns nil while the Gateway API is off.
func (a *gatewayAPI) report() *APIReport {
	if !a.on {
		return nil
	}
	report := &APIReport{Gateways: []GatewayReport{}, Problems: []ObjectFinding{}, Orphans: []ObjectFinding{}, Objects: sets.New[string]()}
	for _, name := range slices.SortedFunc(slices.Values(a.index.api.owners()), hosts.Compare) {
		if missing := a.missingParentOf(name); missing.Name != "" {
			report.Orphans = append(report.Orphans, ObjectFinding{owner.Describe(name), *problem.New("ParentMissing", "%s does not exist", owner.Describe(missing))})
		}
		var problems []problem.Problem
		if g := a.index.api.gateways[name]; g != nil && g.read != nil && g.object != nil {
			if problems = g.read.Problems(); g.set == nil {
				report.Gateways = append(report.Gateways, gatewayReport(g.object))
			}
		} else if r := a.index.api.routes[name]; r != nil && len(r.outcome.Parents) > 0 {
			o := a.routes.outcomeOf(name, r)
			if report.Routes, problems = report.Routes+1, o.Findings(); o.Fault() != "" {
				report.Faulty++
			}
		} else {
			continue
		}
		report.Objects.Insert(owner.Describe(name))
		for _, p := range problems {
			report.Problems = append(report.Problems, ObjectFinding{owner.Describe(name), p})
		}
	}
	return report
}

// missingParentOf returns the first thing that a route, a ListenerSet or a Gateway attaches to, and which does not exist. It has no name if all do.
func (a *gatewayAPI) missingParentOf(name types.NamespacedName) types.NamespacedName {
	x := a.index.api
	var parents []types.NamespacedName
	switch g, r := x.gateways[name], x.routes[name]; {
	case a.gateways.lacksClass(g):
		return owner.GatewayClass.Name("", string(g.object.Spec.GatewayClassName))
	case g != nil && g.set != nil:
		parents = append(parents, gatewayapi.ParentOf(g.set))
	case r != nil && r.object != nil:
		for _, ref := range r.object.Parents() {
			if parent, known := gatewayapi.GatewayOf(ref, name.Namespace); known {
				parents = append(parents, parent)
			}
		}
	}
	return cmp.Or(slices.DeleteFunc(parents, func(parent types.NamespacedName) bool { return x.gateways[parent] != nil })...)
}

func gatewayReport(object *gatewayv1.Gateway) GatewayReport {
	_, programmed := gatewayapi.Recorded(object)
	report := GatewayReport{Name: object.Namespace + "/" + object.Name, Addresses: []string{}, Message: programmed.Message}
	report.Programmed = programmed.Status == metav1.ConditionTrue && programmed.ObservedGeneration == object.Generation
	for _, address := range object.Status.Addresses {
		report.Addresses = append(report.Addresses, address.Value)
	}
	return report
}

// IngressReport is the state of the Kubernetes Ingresses of our classes.
type IngressReport struct {
	// Faulty counts those of the Ingresses that are not served whole.
	Ingresses int             `json:"ingresses"`
	Faulty    int             `json:"faultyIngresses"`
	Problems  []ObjectFinding `json:"problems"`
	// Orphans name a class that does not exist.
	Orphans []ObjectFinding `json:"orphans"`
}

// report returns nil while they are off.
func (a *ingressAPI) report() *IngressReport {
	if !a.on {
		return nil
	}
	report := &IngressReport{Problems: []ObjectFinding{}, Orphans: []ObjectFinding{}}
	for _, name := range slices.SortedFunc(maps.Keys(a.index.kube.ingresses), hosts.Compare) {
		ing := a.index.kube.ingresses[name]
		if !a.index.kube.isOurs(ing.served) {
			if class := ptr.Deref(cmp.Or(ing.served, &networkingv1.Ingress{}).Spec.IngressClassName, ""); class != "" && a.index.kube.classes[class] == nil {
				report.Orphans = append(report.Orphans, ObjectFinding{owner.Describe(name), *problem.New("ParentMissing", "IngressClass %s does not exist", class)})
			}
			continue
		}
		problems := a.ingresses.problemsOf(name)
		if ing.led && a.ingresses.lacks.ask().Features&envoy.MergedHosts != 0 { // Only the leader asks the gateways.
			problems = append(problems, inheritedGateway)
		}
		if report.Ingresses++; !problems.OnlyNotices() {
			report.Faulty++
		}
		for _, p := range problems {
			report.Problems = append(report.Problems, ObjectFinding{owner.Describe(name), p})
		}
	}
	return report
}

// addMerged adds the merged hosts that a request meets before the Ingress that has been found for it, or in its place.
func (c *Controller) addMerged(found *snapshot.Found, host string) {
	found.Problems = map[types.NamespacedName][]problem.Problem{}
	for _, domain := range slices.Compact(hosts.Patterns(host)) {
		if domain == found.Domain {
			return
		}
		merged := c.routes.merger.Find(found.Port.Space, domain, c.routes.holders())
		if merged == nil {
			continue
		}
		found.Merged = append(found.Merged, merged)
		for _, each := range merged.Routes() {
			switch r := c.index.api.routes[each.Owner]; {
			case found.Problems[each.Owner] != nil:
			case r != nil:
				found.Problems[each.Owner] = c.routes.outcomeOf(each.Owner, r).Findings()
			default:
				found.Problems[each.Owner] = c.kubeIngresses.problemsOf(each.Owner)
			}
			websockets, _ := each.Forward().ForWebsockets()
			for _, split := range slices.Concat(each.Forward().Splits, websockets.Splits) {
				found.Addresses[split.Name] = c.snapshot.Addresses(split.Backend)
			}
		}
		if envoy.TableFor(domain) == envoy.FallbackTable { // There is nothing further to go on to.
			found.Domain, found.Owner, found.VirtualHost = "", types.NamespacedName{}, nil
			return
		}
	}
}
