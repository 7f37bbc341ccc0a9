package controller

import (
	"maps"
	"slices"

	coordinationv1 "k8s.io/api/coordination/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kourier/kourier/internal/hosts"
	"github.com/kourier/kourier/internal/kubeingress"
	"github.com/kourier/kourier/internal/owner"
)

// kubeIndex has Kubernetes' own Ingresses, of every class, and what decides which of them are served.
type kubeIndex struct {
	// ingresses are by their owners' names.
	ingresses map[types.NamespacedName]*kubeIngress
	classes   kubeingress.Classes
	// ourClasses is what Classes.Of gives for our controller, or none while the feature is off.
	ourClasses []string
	// leases are by host.
	leases map[string]*coordinationv1.Lease
}

func newKubeIndex() kubeIndex {
	return kubeIndex{ingresses: map[types.NamespacedName]*kubeIngress{}, classes: kubeingress.Classes{}, leases: map[string]*coordinationv1.Lease{}}
}

// isOurs takes nil too.
func (x *kubeIndex) isOurs(ing *networkingv1.Ingress) bool {
	return ing != nil && slices.Contains(x.ourClasses, kubeingress.ClassOf(ing))
}

// recorded returns the namespace that a host's Lease names, if it has one.
func (x *kubeIndex) recorded(host string) string {
	if lease := x.leases[host]; lease != nil {
		holding, _ := kubeingress.HoldingOf(lease)
		return holding.Namespace
	}
	return ""
}

// ingressAPI follows the switch for Kubernetes' Ingresses, records their objects, and keeps the Leases of their hosts.
// The loop translates and judges the Ingresses themselves by kubeingresses.go.
type ingressAPI struct {
	feature
	ingresses *kubeIngresses
}

// record reports whether an object is of one of the feature's kinds.
func (a *ingressAPI) record(object metav1.Object, exists bool) bool {
	switch o := object.(type) {
	case *networkingv1.Ingress:
		a.edits[kubeingress.NameOf(o)] = edit{o, exists}
	case *networkingv1.IngressClass:
		a.edits[owner.Kind("IngressClass").Name("", o.Name)] = edit{o, exists}
	case *coordinationv1.Lease:
		if holding, isRecord := kubeingress.HoldingOf(o); isRecord {
			a.edits[owner.Host.Name("", holding.Host)] = edit{o, exists}
		}
	default:
		return false
	}
	return true
}

// follow puts the edits that are due in the index.
func (a *ingressAPI) follow(on bool) {
	x, classesChanged := &a.index.kube, a.turn(on)
	for name, each := range a.dueEdits() {
		switch o := each.object.(type) {
		case *networkingv1.Ingress:
			a.ingresses.set(name, orNil(o, each.exists))
		case *networkingv1.IngressClass:
			if x.classes[o.Name], classesChanged = o, true; !each.exists {
				delete(x.classes, o.Name)
			}
		case *coordinationv1.Lease:
			a.setLease(name, orNil(o, each.exists))
		}
		a.unjudged.add(name)
	}
	if !classesChanged {
		return
	}
	var ours []string
	if on {
		ours = x.classes.Of(kubeingress.Controller(a.Environment))
	}
	if !slices.Equal(ours, x.ourClasses) {
		x.ourClasses = ours
		a.marks.stale.add(slices.Collect(maps.Keys(x.ingresses))...)
		a.markLeases()
	}
}

// setLease has the record keep new DomainMappings from its host, but not a Knative Service, whose name is not its author's choice.
func (a *ingressAPI) setLease(name types.NamespacedName, lease *coordinationv1.Lease) {
	_, object := owner.Split(name)
	host, claim := object.Name, hosts.Claim{}
	if a.index.kube.leases[host] = lease; lease == nil {
		delete(a.index.kube.leases, host)
	} else { // The date puts it behind a listener of the shared Gateway, and the term before a ListenerSet's.
		claim = hosts.Claim{Hosts: []string{host}, Proof: hosts.Proof{Hosts: []string{host}, Term: hosts.WeakTerm}, Created: lease.CreationTimestamp.Time, Yields: true}
	}
	a.ingresses.delays.claim(name, claim)
	if a.ingresses.merger.Namespace(host) != a.index.kube.recorded(host) {
		a.ingresses.merger.Touch(host)
	}
}

func (a *ingressAPI) markLeases() {
	for host := range a.index.kube.leases {
		a.unjudged.add(owner.Host.Name("", host))
	}
}

// judgeMarked takes the Ingresses first, since each marks its hosts.
func (a *ingressAPI) judgeMarked() {
	if a.lags() {
		return
	}
	var held names
	for name := range a.unjudged.take() {
		if owner.KindOf(name) == owner.Host {
			held.add(name)
		}
		for _, host := range a.ingresses.judge(name) {
			held.add(owner.Host.Name("", host))
		}
	}
	// The records outlast the last class, which may be half way through `kubectl replace --force`.
	for name := range held {
		if len(a.index.kube.ourClasses) > 0 && a.index.source.Leads(name) {
			a.judgeLease(name)
		}
	}
}

func (a *ingressAPI) judgeLease(name types.NamespacedName) {
	_, object := owner.Split(name)
	holding, stored := kubeingress.Holding{Host: object.Name, Namespace: a.ingresses.merger.Namespace(object.Name)}, a.index.kube.leases[object.Name]
	switch next := holding.Lease(a.Environment.GatewayNamespace); {
	case holding.Namespace == a.index.kube.recorded(holding.Host):
	case holding.Namespace == "":
		a.index.source.DeleteLease(stored)
	case stored != nil:
		next.ResourceVersion = stored.ResourceVersion
		a.index.source.WriteLease(next)
	default:
		a.index.source.WriteLease(next)
	}
}
