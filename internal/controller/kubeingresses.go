package controller

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"time"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kourier/kourier/internal/address"
	"github.com/kourier/kourier/internal/kubeingress"
	"github.com/kourier/kourier/internal/merge"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/snapshot"
	"github.com/kourier/kourier/internal/status"
	"github.com/kourier/kourier/pkg/envoy"
	"github.com/kourier/kourier/pkg/generator"
)

// kubeIngress is one of Kubernetes' own Ingresses, of any class.
type kubeIngress struct {
	// object is nil from its deletion until that is judged. served is the version that was last translated.
	object, served *networkingv1.Ingress
	// delayStart is when the first edit came that is not served yet.
	delayStart time.Time
	// lastHosts are those that it has asked for since it was last judged.
	lastHosts []string
	// fault is what it adds to the metric, if it is ours.
	fault *string
	told
}

// kubeIngresses translates and judges them. They are merged with the Gateway API's routes.
type kubeIngresses struct {
	*core
	settings   *settings
	translator *translator
	delays     *delays
	admissions *admissions
	announcer  *announcer
	issuers    *issuers
	lacks      *lacks
	merger     *merge.Merger
	book       *address.Book
	// serve is the loop's.
	serve func(name types.NamespacedName, result snapshot.Encoded, edited bool)
}

// set takes nil for one that was deleted.
func (s *kubeIngresses) set(name types.NamespacedName, object *networkingv1.Ingress) {
	ing := cmp.Or(s.index.kube.ingresses[name], &kubeIngress{})
	old := ing.object
	ing.object, s.index.kube.ingresses[name] = object, ing
	switch {
	case old == nil || object == nil || old.UID != object.UID:
		ing.served, ing.told = nil, told{}
		delete(s.admissions.waiting, name)
		s.marks.stale.add(name)
	case !reflect.DeepEqual(old.Spec, object.Spec) || !sameMetadata(old, object):
		if s.delays.timers[name] == nil { // Further edits do not lengthen a delay.
			ing.delayStart = time.Now()
		}
		s.marks.stale.add(name)
	case ing.served == old: // Only the status is new.
		ing.served = object
	}
	if object != nil {
		s.admissions.reconsider(name)
	}
}

// translate serves an Ingress as it is now, but for what it names that may be on its way. Its annotations never wait, since they may bring a guard.
func (s *kubeIngresses) translate(name types.NamespacedName) {
	ing := s.index.kube.ingresses[name]
	if ing == nil {
		return
	}
	objects, version, before := s.newLookups(s.settings), ing.object, s.snapshot.Served(name)
	next := s.translateVersion(version, objects)
	if s.running && before.Hash != "" && next.Hash != "" && ing.served != nil && !reflect.DeepEqual(ing.served.Spec, version.Spec) {
		partial, wait := *version, delayLimit-time.Since(ing.delayStart)
		if slices.ContainsFunc(slices.Collect(maps.Keys(objects.answers)), s.index.unread) { // Its answer marks the Ingress.
			partial.Spec.TLS, version = ing.served.Spec.TLS, &partial
			next = s.translateVersion(version, objects)
		}
		if wait > 0 && s.index.lacksSomething(next.Result) && !s.index.lacksSomething(before) && sameMetadata(ing.served, version) {
			s.delays.begin(name, wait)
			version = ing.served
			next = s.translateVersion(version, objects)
		}
	}
	ing.served = version

	if len(next.Sites) == 0 {
		delete(s.admissions.waiting, name)
	} else if !s.admissions.admit(name, next.Memory) {
		next = generator.SitesResult{Result: leftOut.Result}
	}
	for _, site := range s.merger.Sites(name) {
		ing.lastHosts = append(ing.lastHosts, site.Domain)
	}
	member := merge.Member{Name: name, Sites: next.Sites}
	if version != nil {
		member.Created = version.CreationTimestamp.Time
	}
	s.merger.Set(member)
	s.serve(name, snapshot.Encode(next.Result), false)
	s.index.refer(name, slices.Collect(maps.Keys(objects.answers)))
	s.marks.unjudged.add(name)
}

// translateVersion gives nothing for one that is gone, or of another class.
func (s *kubeIngresses) translateVersion(version *networkingv1.Ingress, objects *lookups) (result generator.SitesResult) {
	if !s.index.kube.isOurs(version) {
		return result
	}
	name := kubeingress.NameOf(version)
	if !s.translator.contain(name, func() { result = generator.TranslateKubernetesIngress(version, objects, s.settings.config) }) {
		result = generator.RefuseSites(name, s.merger.Sites(name), problem.Problem{Reason: translationFailed, Message: "the Ingress cannot be served, " + ourBug})
	}
	return result
}

// problemsOf adds to a translation's what merging has done, and what depends on the clock or on an issuer. The worst come first.
func (s *kubeIngresses) problemsOf(name types.NamespacedName) (problems problem.List) {
	for _, remark := range s.merger.Remarks(name) {
		problems.Add(remark.Problem)
	}
	served := s.snapshot.Served(name)
	problems.Add(slices.Concat(served.Problems, s.issuers.notices(served.Issuers, status.Verdict{}))...)
	for _, site := range s.merger.Sites(name) {
		if secret := s.index.secrets[site.Secret]; secret != nil && secret.lapse != nil {
			problems.Add(*secret.lapse)
		}
	}
	slices.SortStableFunc(problems, func(a, b problem.Problem) int { return cmp.Compare(b.Reason.Severity(), a.Reason.Severity()) })
	return problems
}

// faultOf returns the reason for which an Ingress is not served whole, if there is one.
func faultOf(problems problem.List) string {
	if problems.OnlyNotices() {
		return ""
	}
	return string(problems[0].Reason)
}

// inheritedGateway is every Ingress's problem while a ready gateway cannot serve it.
var inheritedGateway = problem.Problem{Reason: "GatewayTooOld", Message: "some ready gateway gets none of Kubernetes' Ingresses, which need Envoy 1.40 and Kourier's bootstrap"}

// judge returns the hosts whose Leases may have to change.
func (s *kubeIngresses) judge(name types.NamespacedName) (hosts []string) {
	ing := s.index.kube.ingresses[name]
	if ing == nil || ing.served != ing.object {
		return nil
	}
	hosts, ing.lastHosts = ing.lastHosts, nil
	holdsAny := false
	for _, site := range s.merger.Sites(name) {
		hosts, holdsAny = append(hosts, site.Domain), holdsAny || s.merger.Serves(name, site.Domain)
	}
	problems, ours := s.problemsOf(name), s.index.kube.isOurs(ing.object)
	if ing.fault != nil {
		s.Metrics.KubernetesIngresses(-1, *ing.fault)
	}
	if ing.fault = nil; ours {
		ing.fault = new(faultOf(problems))
		s.Metrics.KubernetesIngresses(+1, *ing.fault)
	}
	switch {
	case ing.object == nil:
		delete(s.index.kube.ingresses, name)
	case !ours && ing.led && len(s.index.kube.ourClasses) > 0 && s.hasOurAddress(ing.object): // It has just left. Only then, since its next controller may share the address.
		ing.told = told{}
		s.writeStatus(ing.object, false)
	case !ours || !s.index.source.Leads(name):
		ing.told = told{}
	case s.lacks.ask().Features&envoy.MergedHosts != 0: // An address would have DNS lead clients there.
		s.announcer.updateKubernetes(ing, append(problems, inheritedGateway), s.hasOurAddress(ing.object))
	default:
		s.announcer.updateKubernetes(ing, problems, s.hasOurAddress(ing.object))
		s.writeStatus(ing.object, holdsAny)
	}
	return hosts
}

func (s *kubeIngresses) hasOurAddress(ing *networkingv1.Ingress) bool {
	recorded := ing.Status.LoadBalancer.Ingress
	return len(recorded) > 0 && equality.Semantic.DeepEqual(recorded, s.book.IngressAddresses(s.settings.config))
}

// writeStatus takes the address from an Ingress that holds no host. It leaves an address alone while the public Service has none,
// and gives one only when gateways have said that they can serve it: external-dns follows each change at once.
func (s *kubeIngresses) writeStatus(ing *networkingv1.Ingress, holdsAny bool) {
	next := *ing
	if next.Status = (networkingv1.IngressStatus{}); holdsAny {
		if next.Status.LoadBalancer.Ingress = s.book.IngressAddresses(s.settings.config); next.Status.LoadBalancer.Ingress == nil || !s.lacks.ask().AllAnswered {
			return
		}
	}
	if !equality.Semantic.DeepEqual(next.Status, ing.Status) {
		s.index.source.WriteIngressStatus(&next)
	}
}
