package controller

import (
	"maps"
	"reflect"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/pkg/generator"
)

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

	if wait := c.holdFor(ing, result, refers.secrets); wait > 0 {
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

// serve replaces an Ingress's share of the snapshot.
func (c *Controller) serve(ing *ingress, result generator.Result) {
	c.useBackends(ing.served.Backends, result.Backends)
	c.setServerNames(ing, ing.served.Hosts, result.Hosts)
	c.setVirtualHosts(ing, result.VirtualHosts)
	result.VirtualHosts = nil
	ing.served = result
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
