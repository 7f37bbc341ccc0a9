package xds

import (
	"reflect"
	"slices"
	"strings"
	"time"

	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kourier/kourier/internal/certificate"
	"github.com/kourier/kourier/internal/proxy"
	"github.com/kourier/kourier/internal/slots"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/envoy"
)

// With certificate-slots, package slots decides what a scoped gateway's public TLS listener has, and what its slots hold.
// This file passes it the store's changes and the gateway's requests, and sends what it returns. Slots are in no subscription's ledger.

// slotsVersionEnd follows what package slots puts at the start of a listener's version.
const slotsVersionEnd = "|"

// EncodeCertificate returns the secret of a certificate.
func EncodeCertificate(c *certificate.Certificate, cfg *config.Config) *Resource {
	r := Encode(proxy.SecretOf(c, cfg))
	r.content = &slots.Content{Secret: r.Name, Version: r.Version, Encoded: r.encoded, Certificate: c}
	// Envoy registers the key providers of all a chain's certificates for each connection, and CryptoMB ends the process at its second.
	if cfg.CryptoMB {
		r.content.Encoded = Encode(proxy.SecretOf(c, &config.Config{})).encoded
	}
	return r
}

// portInputs is all that the listeners of the usual ports are made from.
type portInputs struct {
	cfg           *config.Config
	public, local proxy.Certificates
}

func (in portInputs) listeners() *Listeners {
	return NewListeners(func(tier envoy.Tier) []*listenerv3.Listener {
		return proxy.Listeners(in.cfg, in.public, in.local, tier)
	})
}

// Ports makes the listeners of the usual ports. With slots, a new certificate changes nothing in those that gateways share, so it keeps the last.
type Ports struct {
	inputs  portInputs
	slotted *Listeners
}

// Listeners takes the certificates of the two ports that have TLS.
func (p *Ports) Listeners(cfg *config.Config, public, local proxy.Certificates) *Listeners {
	l := portInputs{cfg, public, local}.listeners()
	l.plan = slots.NewPlan(cfg, public)
	if cfg.CertificateSlots == 0 {
		*p = Ports{}
		return l
	}
	if inputs := (portInputs{cfg, public.LeftOut(), local}); !reflect.DeepEqual(inputs, p.inputs) {
		*p = Ports{inputs, inputs.listeners()}
	}
	for form, build := range p.slotted.forms {
		if form.slots {
			l.forms[form] = build
		}
	}
	return l
}

// certificate implements slots.Secrets.
func (s *Store) certificate(secret string) (content *slots.Content, stale bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r := s.resources[Secret][secret]; r != nil {
		content = r.content
	}
	return content, s.staleSecrets.Has(secret)
}

func (s *Store) plan() *slots.Plan {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.listeners == nil {
		return nil
	}
	return s.listeners.plan
}

// SuggestedSlots returns a value for certificate-slots if the certificates call for a higher one, and otherwise 0.
func (s *Store) SuggestedSlots() int {
	if plan := s.plan(); plan != nil {
		return plan.Suggestion(s.certificate)
	}
	return 0
}

// resumeSlots takes the versions in a gateway's first request for listeners, and leaves them without the slots' part.
func (s *stream) resumeSlots(versions map[string]string) (rest map[string]string) {
	rest = map[string]string{}
	for name, version := range versions {
		if ofSlots, after, found := strings.Cut(version, slotsVersionEnd); found {
			s.placed.Resume(ofSlots)
			s.appliedSlots, version = ofSlots, after
		}
		rest[name] = version
	}
	return rest
}

// subscribeSlots returns a request for secrets without its slots.
func (s *stream) subscribeSlots(req request) request {
	for _, name := range req.unsubscribe {
		if slots.IsSlot(name) {
			s.placed.Unsubscribe(name)
		}
	}
	for _, name := range req.names {
		if slots.IsSlot(name) {
			s.placed.Subscribe(name, req.versions[name])
		}
	}
	req.names, req.unsubscribe = slices.DeleteFunc(req.names, slots.IsSlot), slices.DeleteFunc(req.unsubscribe, slots.IsSlot)
	return req
}

// followSlots does not wait for a round, or for the gateway to be ready for listeners.
func (s *stream) followSlots(secrets []change) {
	changed := sets.New[string]()
	for _, c := range secrets {
		changed.Insert(c.name)
	}
	s.placed.Follow(s.store.plan(), changed)

	filters := &s.subs[Extension]
	if s.placed.Reroute(func(gate string) bool { return filters.acked.get(gate) != nil }) {
		s.inbox.retakeListeners()
	}
	if gate := s.placed.Gate(s.appliedSlots); gate != nil && filters.wants(gate.GetName()) && filters.latest(gate.GetName()) == nil {
		s.enqueueExtension(change{name: gate.GetName(), resource: Encode(gate)})
	}
}

// noteApplied takes changes to listeners that the gateway has applied.
func (s *stream) noteApplied(listeners []change) {
	for _, c := range listeners {
		if c.resource == nil {
			continue
		}
		if ofSlots, _, found := strings.Cut(c.resource.Version, slotsVersionEnd); found {
			s.appliedSlots = ofSlots
		}
	}
}

// withSlots returns the listeners in this gateway's form, with the chains that were left out of one.
func (s *stream) withSlots(listeners *Listeners) listenerSet {
	set := listeners.of(s.listenerForm)
	i := slices.IndexFunc(set, func(l sharedListener) bool { return l.bare != nil })
	if i < 0 {
		s.placed.Retire()
		return set
	}
	set = slices.Clone(set)
	shared := set[i]
	version, build := s.placed.Listener(listeners.plan, shared.bare)
	if build == nil {
		set[i].Resource = s.subs[Listener].latest(shared.Name)
		return set
	}
	// A megabyte for each gateway is too much to keep, so it is encoded as it is sent.
	rest := func() []byte { return marshal(build()) }
	set[i].Resource = &Resource{Key: shared.Key, Version: version + slotsVersionEnd + shared.Version, encoded: shared.encoded, rest: rest}
	return set
}

// sendSlots uses a turn in which no other secrets are on their way.
func (s *stream) sendSlots() error {
	sub := &s.subs[Secret]
	if !sub.idle() {
		return nil
	}
	secrets, removals, due := s.placed.Next()
	if !due {
		return nil
	}
	out := sub.startResponse(s.nextNonce(), nil)
	out.removals = removals
	for _, secret := range secrets {
		out.resources = append(out.resources, &Resource{Key: Key{Secret, secret.Name}, Version: secret.Version, encoded: secret.Encoded})
	}
	s.metrics.Pushed(Secret.String())
	return s.send(out)
}

// answerSlots takes the answer to such a response. A rejected certificate is reported under its own name, as without slots.
func (s *stream) answerSlots(req request) {
	s.subs[Secret].endResponse()
	if !req.rejected {
		shown := s.placed.Accepted()
		for _, secret := range shown {
			s.inbox.forgetRejection(Key{Secret, secret})
		}
		s.observer.Acknowledged(shown)
		return
	}
	rejection := Rejection{Gateway: s.inbox.gateway.Address}
	switch culprit, brokenSet := s.placed.Rejected(); {
	case culprit != nil:
		rejection.Key = Key{Secret, culprit.Secret}
		rejection.Resource = &Resource{Key: rejection.Key, Version: culprit.Version, encoded: culprit.Encoded}
		s.inbox.note(Secret, 0, culprit.Secret) // As in reject.
	case brokenSet != "":
		rejection.Key = Key{Secret, brokenSet}
	default:
		return
	}
	s.report(rejection.Key, rejection, req.complaint)
}

// releaseSlots waits until the last listener must have taken over. Envoy acknowledges one before it has the secrets that it needs.
func (s *stream) releaseSlots(now time.Time) {
	sent := !s.inbox.hasNewListeners() && len(s.afterClusters[Listener]) == 0 && s.subs[Listener].idle()
	if sent && s.subs[Secret].idle() && now.After(s.restsUntil.Add(s.removalDelay)) {
		s.placed.Release(s.appliedSlots)
	}
}
