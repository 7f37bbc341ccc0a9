package controller

import (
	"maps"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/pkg/generator"
)

// holdLimit is how long an edit may wait for the objects that it names. Each kind has its own watch,
// so a Service made just before the edit can be seen just after, and requests would fail in between.
const holdLimit = time.Second

// ingress is all that the controller knows of one Ingress.
type ingress struct {
	name   types.NamespacedName
	object *v1alpha1.Ingress
	// claims are the hosts that its spec asks for, and recorded those that its status lists. Both are sorted.
	claims, recorded []string
	// edited is when this spec was first seen. Further edits do not put off holdEnds.
	edited, holdEnds time.Time

	// served is the translation in the snapshot, less its virtual hosts, which are in tables.
	served generator.Result
	tables []string
	refers references
	progress
}

// references is the generator's view of the objects. It notes what is looked up.
type references struct {
	controller        *Controller
	services, secrets []types.NamespacedName
}

func (r *references) Service(name types.NamespacedName) *corev1.Service {
	r.services = append(r.services, name)
	if s := r.controller.services[name]; s != nil {
		return s.object
	}
	return nil
}

func (r *references) Certificate(name types.NamespacedName) (*generator.Certificate, *generator.Problem) {
	r.secrets = append(r.secrets, name)
	if s := r.controller.secrets.byName[name]; s != nil {
		return s.certificate, s.problem
	}
	return generator.ParseCertificate(name, nil)
}

func (r *references) Holder(host string) types.NamespacedName {
	return r.controller.hosts[host].holder.name
}

func (r *references) TrustsBackends() bool { return r.controller.settings.shared.TrustsBackends }

func (c *Controller) setIngress(name types.NamespacedName, object *v1alpha1.Ingress) {
	ing := c.ingresses[name]
	if ing != nil && (object == nil || object.UID != ing.object.UID) {
		c.deleteIngress(ing)
		ing = nil
	}
	if object == nil {
		return
	}
	if ing == nil {
		ing = &ingress{name: name}
		c.ingresses[name] = ing
	}

	old, claims := ing.object, ing.claims
	ing.object, ing.recorded = object, recordedHosts(object)
	c.countState(old, object)
	switch {
	case old == nil || !reflect.DeepEqual(old.Spec, object.Spec):
		c.standDown(ing)
		ing.edited, claims = time.Now(), generator.Claims(object, c.Environment)
		if !c.holding.Has(ing) {
			ing.holdEnds = ing.edited.Add(holdLimit)
		}
		c.stale.Insert(ing)
	case !maps.Equal(old.Annotations, object.Annotations) || !maps.Equal(old.Labels, object.Labels):
		c.stale.Insert(ing)
	}
	c.claim(ing, claims)
	c.unjudged.Insert(ing)
}

func (c *Controller) deleteIngress(ing *ingress) {
	c.countState(ing.object, nil)
	c.standDown(ing)
	c.claim(ing, nil)
	c.serve(ing, generator.Result{})
	c.refer(ing, references{})
	delete(c.ingresses, ing.name)
	c.stale.Delete(ing)
	c.bulk.Delete(ing)
	c.unjudged.Delete(ing)
	c.holding.Delete(ing)
}

func (c *Controller) translate(ing *ingress) {
	c.bulk.Delete(ing)
	refers := references{controller: c}
	result := generator.Translate(ing.object, &refers, c.settings.config)

	if wait := time.Until(ing.holdEnds); wait > 0 && c.shouldHold(ing, result) {
		c.holding.Insert(ing)
		refers.services = append(refers.services, ing.refers.services...)
		refers.secrets = append(refers.secrets, ing.refers.secrets...)
		c.revisit(ing, wait)
	} else {
		c.holding.Delete(ing)
		c.serve(ing, result)
		c.unjudged.Insert(ing)
	}
	c.refer(ing, refers)
}

// shouldHold reports whether an edit would trade working routes for ones that lack something.
func (c *Controller) shouldHold(ing *ingress, next generator.Result) bool {
	if !c.running || len(ing.served.Hosts) == 0 || next.Hash == ing.served.Hash || c.lacksSomething(ing.served) {
		return false
	}
	for _, served := range ing.served.Hosts {
		// A host in two Ingresses' routes would make Envoy reject the table.
		if h := c.hosts[served.Name]; h != nil && h.holder != ing {
			return false
		}
		// A listener would wait for the lost secret, and hold up everyone's certificates.
		if served.Certificate != nil && !c.secrets.byName[served.Certificate.Secret].published {
			return false
		}
	}
	return c.lacksSomething(next)
}

func (c *Controller) lacksSomething(result generator.Result) bool {
	missing := func(p generator.Problem) bool { return p.Reason.Severity() == generator.Missing }
	return slices.ContainsFunc(result.Problems, missing) || len(c.endpointProblems(result)) > 0
}

// serve replaces an Ingress's share of the snapshot.
func (c *Controller) serve(ing *ingress, result generator.Result) {
	c.useBackends(ing.served.Backends, result.Backends)
	c.setServerNames(ing, ing.served.Hosts, result.Hosts)
	c.setVirtualHosts(ing, result.VirtualHosts)
	result.VirtualHosts = nil
	ing.served = result
}

// refer notes what an Ingress depends on, so that a change there translates it again.
func (c *Controller) refer(ing *ingress, next references) {
	for _, name := range relist(&ing.refers.services, next.services) {
		c.services[name].users.Delete(ing)
		c.tidyService(name)
	}
	for _, name := range ing.refers.services {
		c.service(name).addUser(ing)
	}
	for _, name := range relist(&ing.refers.secrets, next.secrets) {
		c.secrets.byName[name].users.Delete(ing)
		c.tidySecret(name)
	}
	for _, name := range ing.refers.secrets {
		c.useSecret(name, ing)
	}
}

// relist replaces a list with the distinct names in next, and returns those that it no longer has.
func relist(list *[]types.NamespacedName, next []types.NamespacedName) (dropped []types.NamespacedName) {
	old := *list
	*list = nil
	seen := make(map[types.NamespacedName]bool, len(next))
	for _, name := range next {
		if !seen[name] {
			seen[name] = true
			*list = append(*list, name)
		}
	}
	return slices.DeleteFunc(old, func(name types.NamespacedName) bool { return seen[name] })
}

// revisit looks at an Ingress again after a while, in place of any earlier such plan.
func (c *Controller) revisit(ing *ingress, after time.Duration) {
	ing.stopTimer()
	ing.timer = time.AfterFunc(after, func() {
		c.post(func() {
			if c.holding.Has(ing) {
				c.stale.Insert(ing)
			} else if c.ingresses[ing.name] == ing {
				c.unjudged.Insert(ing)
			}
		})
	})
}
