package controller

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/kourier/kourier/internal/address"
	"github.com/kourier/kourier/internal/gatewayapi"
	"github.com/kourier/kourier/internal/hosts"
	"github.com/kourier/kourier/internal/owner"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/snapshot"
	"github.com/kourier/kourier/internal/status"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/envoy"
	"github.com/kourier/kourier/pkg/generator"
)

// gateway is a Gateway of any class, or a ListenerSet of any Gateway.
type gateway struct {
	// For a ListenerSet, object is what gatewayapi.AsGateway makes of set.
	object *gatewayv1.Gateway
	set    *gatewayv1.ListenerSet
	// read is nil unless it is ours, and the Gateway API is on.
	read *gatewayapi.Gateway
	// wasOurs means that this replica has read it. serviceRefusal is the API server's last, until its Service is as it should be.
	wasOurs        bool
	serviceRefusal string
}

// gateways translates and judges Gateways, and their classes.
type gateways struct {
	*core
	settings   *settings
	translator *translator
	delays     *delays
	admissions *admissions
	lacks      *lacks
	routes     *routes
	book       *address.Book
}

// setClass takes nil for one that was deleted.
func (s *gateways) setClass(name string, class *gatewayv1.GatewayClass) {
	old := s.index.api.classes[name]
	if s.index.api.classes[name] = class; class == nil {
		delete(s.index.api.classes, name)
	}
	if old == nil || class == nil || old.UID != class.UID || !reflect.DeepEqual(old.Spec, class.Spec) {
		s.marks.stale.add(slices.Collect(maps.Keys(s.index.api.gateways))...)
	}
}

// set takes nil for one that was deleted. That stays in the index, with no object, until it is translated.
func (s *gateways) set(name types.NamespacedName, object *gatewayv1.Gateway) {
	g := cmp.Or(s.index.api.gateways[name], &gateway{})
	old := g.object
	g.object, s.index.api.gateways[name] = object, g
	if old == nil || object == nil || old.UID != object.UID || old.Generation != object.Generation || !reflect.DeepEqual(old.Spec, object.Spec) {
		s.marks.stale.add(name)
	}
	if object == nil {
		delete(s.admissions.waiting, name)
	} else {
		s.admissions.reconsider(name)
	}
}

// ourClass returns nil unless a class names our controller, and the Gateway API is on.
func (s *gateways) ourClass(name string) *gatewayv1.GatewayClass {
	if class := s.index.api.classes[name]; s.settings.config.GatewayAPI && class != nil && class.Spec.ControllerName == gatewayapi.Controller(s.Environment) {
		return class
	}
	return nil
}

func (s *gateways) classOf(g *gateway) *gatewayv1.GatewayClass {
	if g == nil || g.object == nil {
		return nil
	}
	return s.ourClass(string(g.object.Spec.GatewayClassName))
}

func (s *gateways) translate(name types.NamespacedName, newSettings bool) {
	g := s.index.api.gateways[name]
	if g == nil {
		return
	}
	objects, old := s.newLookups(s.settings), g.read
	g.read = nil
	if class := s.classOf(g); class != nil {
		s.translator.contain(name, func() {
			read := gatewayapi.ReadGateway(g.object, class, objects, s.settings.config)
			read.Join(g.object, s.setsOf(name), objects, s.settings.config)
			read.AwaitSecrets(old, func(secret types.NamespacedName) bool { return s.index.unread(reference{secretKind, secret}) }, objects)
			g.read, g.wasOurs = read, true
		})
	}
	next, created := cmp.Or(g.read, &gatewayapi.Gateway{Name: name}), cmp.Or(g.object, &gatewayv1.Gateway{}).CreationTimestamp.Time
	ports := s.open(next, created)
	s.snapshot.ServeGateway(name, ports)
	s.index.refer(name, slices.Collect(maps.Keys(objects.answers)))
	s.takeSets(cmp.Or(old, &gatewayapi.Gateway{}), next, ports)

	if known := cmp.Or(g.read, old); known != nil {
		if newSettings { // No route would have the hosts of the listeners that have none rendered again.
			s.routes.merger.SetListeners(known.Space, nil)
		}
		s.routes.merger.SetListeners(known.Space, next.Accepted())
		s.routes.reattach(name)
	}
	s.delays.claim(name, hosts.Claim{Hosts: next.Claims(), Proof: hosts.Proof{Hosts: next.Claims(), Term: hosts.WeakTerm}})
	s.statuses.Forget(name)
	s.marks.unjudged.add(name)
	if g.object == nil {
		delete(s.index.api.gateways, name)
	}
}

// open returns the ports that gateways are to have. It refuses those for which there is no room, or no target.
func (s *gateways) open(g *gatewayapi.Gateway, created time.Time) (ports []snapshot.GatewayPort) {
	s.admitSets(g)
	cost := generator.GatewayMemory(len(g.Ports()), g.CertificateCount())
	if delete(s.admissions.waiting, g.Name); g.Space != envoy.SharedSpace && !s.admissions.admit(g.Name, cost) {
		g.Refuse(leftOut.Problems[0])
		cost = 0
	}
	s.admissions.charge(g.Name, cost)

	targets := map[uint16]uint16{envoy.UsualPort("http"): s.Environment.Ports.Public, envoy.UsualPort("https"): s.Environment.Ports.PublicTLS}
	if g.Space == envoy.SharedSpace {
		s.book.Ask(g.Name, created, nil)
	} else {
		s.book.Ask(g.Name, created, g.Ports())
		targets = s.book.Of(g.Name).Targets
	}
	for number, why := range s.book.Of(g.Name).Refused {
		g.RefusePort(number, why)
	}
	for _, port := range g.Ports() {
		if target := targets[port.Number]; target != 0 {
			ports = append(ports, snapshot.GatewayPort{Port: port, Target: target, Certificates: g.CertificatesOn(port), Brought: g.WildcardsOfSets(port)})
		}
	}
	return ports
}

// assignPorts reports whether it has marked any Gateway.
func (s *gateways) assignPorts() bool {
	changed := s.book.Assign()
	s.marks.stale.add(changed...)
	return len(changed) > 0
}

// judge takes the owner's name of a Gateway, a ListenerSet or a class, which need not exist.
func (s *gateways) judge(name types.NamespacedName) {
	kind, object := owner.Split(name)
	switch g := s.index.api.gateways[name]; {
	case !s.settings.config.GatewayAPI || !s.index.source.Leads(name):
		s.statuses.Forget(name)
	case kind == owner.GatewayClass:
		s.judgeClass(s.ourClass(object.Name))
	case kind == owner.ListenerSet:
		s.judgeSet(name, g)
	case s.lacksClass(g):
		s.judgeClassless(name, g)
	case s.classOf(g) == nil:
		if service := s.book.Service(name); service != nil {
			s.index.source.DeleteService(service)
		}
	case g.read != nil && !g.read.AwaitsSecrets():
		s.statuses.JudgeGateway(status.GatewayFacts{Object: g.object, Read: g.read, Progress: gatewayapi.Progress{
			Addresses: s.book.Addresses(g.read, s.settings.config), Attached: s.routes.attached[name], Waiting: cmp.Or(s.updateService(g), s.obstacle(g)),
		}})
	}
}

// updateService returns what a Gateway waits for while its Service is not as it should be. That may be what makes it private.
func (s *gateways) updateService(g *gateway) *problem.Problem {
	service := s.book.NextService(g.object, s.classOf(g))
	if service == nil {
		g.serviceRefusal = ""
		return nil
	}
	s.index.source.ApplyService(service)
	return problem.New(problem.Reason(gatewayv1.GatewayReasonPending), "its Service is not up to date: %s", cmp.Or(g.serviceRefusal, "the API server has yet to take it"))
}

// ServiceRefused says why the API server did not take one that ApplyService was given. It is tried again.
func (c *Controller) ServiceRefused(service *corev1.Service, cause error) {
	c.post(func() {
		name, _ := address.GatewayOf(service)
		if g, text := c.index.api.gateways[name], fmt.Sprintf("%.1000s", cause); g != nil && g.serviceRefusal != text {
			g.serviceRefusal = text
			c.marks.unjudged.add(name)
		}
	})
}

// lacksClass reports whether a Gateway names a class that no controller has.
func (s *gateways) lacksClass(g *gateway) bool {
	return g != nil && g.object != nil && g.set == nil && s.index.api.classes[string(g.object.Spec.GatewayClassName)] == nil
}

// judgeClassless takes back what we have said of a Gateway. Its Service stays, so that a slip in the class's name loses no address.
func (s *gateways) judgeClassless(name types.NamespacedName, g *gateway) {
	s.statuses.Forget(name)
	_, object := owner.Split(name)
	next := *g.object
	next.Status = gatewayapi.OrphanStatus(g.object, owner.GatewayClass.Name("", string(g.object.Spec.GatewayClassName)))
	if ours := g.wasOurs || s.book.Service(name) != nil || gatewayapi.IsShared(object, s.Environment); ours && !equality.Semantic.DeepEqual(next.Status, g.object.Status) {
		s.index.source.WriteAPIStatus(&next)
	}
}

func (s *gateways) judgeClass(class *gatewayv1.GatewayClass) {
	if class == nil {
		return
	}
	next := *class
	if next.Status = gatewayapi.ClassStatus(class); !equality.Semantic.DeepEqual(next.Status, class.Status) {
		s.index.source.WriteAPIStatus(&next)
	}
}

// plainGateway is what every Gateway's status says while a ready gateway cannot serve it.
var plainGateway = problem.New(problem.Reason(gatewayv1.GatewayReasonNoResources),
	"some ready gateway gets no routes of the Gateway API, which need Envoy 1.40 and Kourier's bootstrap")

// obstacle is why a Gateway is not programmed, as far as is known without probes.
func (s *gateways) obstacle(g *gateway) *problem.Problem {
	pending := problem.Reason(gatewayv1.GatewayReasonPending)
	_, recorded := gatewayapi.Recorded(g.object)
	// Until the gateways have answered, the status stays as it is. Otherwise each restart would write it twice.
	switch lacks := s.lacks.ask(); {
	case lacks.Features&envoy.MergedHosts != 0 || (!lacks.AllAnswered && recorded.Message == plainGateway.Message):
		return plainGateway
	case len(s.book.Of(cmp.Or(g.read.Parent, g.read.Name)).Planned) > 0:
		return problem.New(pending, "its Service, which is made after %s/%s, does not have all its ports yet",
			s.Environment.GatewayNamespace, config.PublicService)
	case !lacks.AllAnswered && !g.read.IsProved(g.object):
		return problem.New(pending, "no gateway is ready, or one does not answer")
	default:
		return nil
	}
}
