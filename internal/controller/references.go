package controller

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kourier/kourier/pkg/generator"
)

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
