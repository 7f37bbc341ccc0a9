package controller

import (
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kourier/kourier/internal/kube"
	"github.com/kourier/kourier/internal/xds"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/envoy"
	"github.com/kourier/kourier/pkg/generator"
)

// service is a name that a Service, a slice or an Ingress has used.
type service struct {
	object   *corev1.Service
	slices   []*discoveryv1.EndpointSlice
	users    sets.Set[*ingress]
	backends []*backend
}

// backend is a cluster in the snapshot.
type backend struct {
	generator.Backend
	users int
	// lack is why it has no endpoints, if it has none.
	lack generator.Reason
}

func (c *Controller) service(name types.NamespacedName) *service {
	if c.services[name] == nil {
		c.services[name] = &service{}
	}
	return c.services[name]
}

func (s *service) addUser(ing *ingress) {
	if s.users == nil {
		s.users = sets.New[*ingress]()
	}
	s.users.Insert(ing)
}

func (c *Controller) tidyService(name types.NamespacedName) {
	if s := c.services[name]; s.object == nil && len(s.slices)+len(s.users)+len(s.backends) == 0 {
		delete(c.services, name)
	}
}

func (c *Controller) setService(name types.NamespacedName, object *corev1.Service) {
	s := c.service(name)
	if s.object == nil || object == nil || !reflect.DeepEqual(s.object.Spec, object.Spec) {
		c.stale.Insert(s.users.UnsortedList()...)
	}
	s.object = object
	c.tidyService(name)
}

func (c *Controller) setSlice(name types.NamespacedName, slice *discoveryv1.EndpointSlice) {
	var owner types.NamespacedName
	if slice != nil {
		owner = types.NamespacedName{Namespace: name.Namespace, Name: slice.Labels[discoveryv1.LabelServiceName]}
	}
	if before, known := c.sliceOwners[name]; known {
		s := c.services[before]
		s.slices = slices.DeleteFunc(s.slices, func(other *discoveryv1.EndpointSlice) bool { return other.Name == name.Name })
		delete(c.sliceOwners, name)
		if before != owner {
			c.endpointsChanged(before)
		}
	}
	if owner.Name != "" {
		c.sliceOwners[name] = owner
		s := c.service(owner)
		s.slices = append(s.slices, slice)
		c.endpointsChanged(owner)
	}
}

// endpointsChanged translates no Ingress: it encodes the Service's load assignments and nothing else.
func (c *Controller) endpointsChanged(name types.NamespacedName) {
	s := c.services[name]
	for _, b := range s.backends {
		lacked := b.lack
		if c.assign(b); b.lack != lacked {
			c.unjudged.Insert(s.users.UnsortedList()...)
		}
	}
	for ing := range c.holding {
		if s.users.Has(ing) {
			c.stale.Insert(ing)
		}
	}
	if env := c.Environment; !env.Standalone && name == (types.NamespacedName{Namespace: env.GatewayNamespace, Name: config.LocalService}) {
		c.Prober.SetGateways(kube.ReadyAddresses(s.slices...))
	}
	c.tidyService(name)
}

func (c *Controller) assign(b *backend) {
	if !b.HasEndpoints() {
		c.remove(xds.Endpoints, b.Name)
		return
	}
	endpoints, problem := b.Endpoints(c.services[b.Service].slices)
	if b.lack = ""; problem != nil {
		b.lack = problem.Reason
	}
	c.put(xds.Encode(envoy.NewLoadAssignment(b.Name, endpoints)))
}

// useBackends counts an Ingress's new backends before it lets go of its old ones.
func (c *Controller) useBackends(old, next []generator.Backend) {
	for _, wanted := range next {
		wanted.Awaited = false // That is the Ingress's concern, not the cluster's.
		b := c.backends[wanted.Name]
		if b == nil {
			b = &backend{}
			c.backends[wanted.Name] = b
			s := c.service(wanted.Service)
			s.backends = append(s.backends, b)
		}
		if b.users++; b.Backend != wanted {
			b.Backend = wanted
			c.put(xds.Encode(b.Cluster()))
			c.assign(b)
		}
	}
	for _, unwanted := range old {
		b := c.backends[unwanted.Name]
		if b.users--; b.users == 0 {
			delete(c.backends, b.Name)
			c.remove(xds.Cluster, b.Name)
			c.remove(xds.Endpoints, b.Name)
			s := c.services[b.Service]
			s.backends = slices.DeleteFunc(s.backends, func(other *backend) bool { return other == b })
		}
	}
}

// endpointProblems lists the backends that keep a translation from turning Ready.
func (c *Controller) endpointProblems(result generator.Result) []generator.Problem {
	var problems []generator.Problem
	for _, b := range result.Backends {
		if s := c.services[b.Service]; s != nil && b.Awaited && b.HasEndpoints() {
			if _, problem := b.Endpoints(s.slices); problem != nil {
				problems = append(problems, *problem)
			}
		}
	}
	return problems
}
