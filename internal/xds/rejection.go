package xds

import (
	"fmt"
	"slices"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kourier/kourier/internal/complaint"
	"github.com/kourier/kourier/internal/proxy"
	"github.com/kourier/kourier/internal/slots"
)

// Rejection is a gateway's refusal of one version of a resource.
type Rejection struct {
	Key
	Gateway   string
	Complaint complaint.Complaint
	Resource  *Resource

	// listeners are all that were refused together, in that form.
	listeners []change
	form      listenerForm
}

func (r Rejection) String() string { return "gateway " + r.Gateway + " rejected " + r.summary() }

// IsOfGateway reports whether only a Gateway's own listener is at fault.
func (r Rejection) IsOfGateway() bool {
	return r.Kind == Listener && r.listeners == nil && proxy.IsGatewayListener(r.Name)
}

func (r Rejection) summary() string {
	return fmt.Sprintf("%s %q: %s", r.Kind, r.Name, r.Complaint.Text)
}

// reject finds the resources at fault in a refused response, so that the others get through. It sends the response
// again in two parts, and those in two again, until a refused part has only one resource. That version is then left out.
//
// Where a response must repeat all that the gateway is to keep, each part also repeats what the gateway has acknowledged.
// If the refused response was a stream's first, that is nothing, so the gateway loses the other part until it is sent.
func (s *stream) reject(sub *subscription, batch []change, message string) {
	if sub.kind == Cluster {
		s.warming = sets.New[string]() // Envoy answers for clusters only when none is warming.
	}
	batch = slices.DeleteFunc(batch, func(c change) bool { return !sub.wants(c.name) })
	if len(batch) == 0 {
		return
	}
	for i := range batch {
		batch[i].refusals++
	}
	slices.SortFunc(batch, func(a, b change) int { return strings.Compare(a.name, b.name) })
	named := func(c change) bool { return complaint.Names(message, c.name) }
	culprit := batch[max(0, slices.IndexFunc(batch, named))]
	unnamed := slices.DeleteFunc(slices.Clone(batch), named)
	rejection := Rejection{Key: Key{sub.kind, culprit.name}, Gateway: s.inbox.gateway.Address, Resource: culprit.resource}

	switch blamed := slices.DeleteFunc(slices.Clone(batch), func(c change) bool { return !named(c) }); {
	case sub.kind == Listener && len(blamed) > 0 && !slices.ContainsFunc(blamed, func(c change) bool { return !proxy.IsGatewayListener(c.name) }):
		s.rejectGatewayListeners(blamed, unnamed, message)
	case sub.kind == Listener:
		// Listeners cannot be sent in parts, since Envoy would close the ports of those left out. Nor does it always say
		// which ones it applied. So their versions are forgotten, and they are all sent again with the next change.
		for _, c := range batch {
			sub.acked.set(c.name, &Resource{Key: Key{Listener, c.name}, versionOnly: true})
		}
		// The one with slots must be able to start, even while another's port is taken.
		if len(blamed) > 0 && !complaint.IsCut(message) {
			s.noteApplied(unnamed)
		}
		rejection.listeners, rejection.form = slices.DeleteFunc(batch, func(c change) bool { return c.resource == nil }), s.listenerForm
		s.report(Key{Kind: Listener}, rejection, message)
	case len(batch) == 1:
		if sub.kind == Secret {
			// Envoy builds new listeners on the refused secret until it is sent another, so going back to the one before is a change.
			sub.acked.set(culprit.name, &Resource{Key: rejection.Key, versionOnly: true})
		}
		s.report(rejection.Key, rejection, message)
		// The store may have a newer version by now. So take the resource again: wasRejected forgets the rejection if it differs.
		s.inbox.note(sub.kind, 0, culprit.name)
	case len(unnamed) > 0 && len(unnamed) < len(batch):
		sub.suspects = append(sub.suspects, blamed, unnamed)
	default:
		half := len(batch) / 2
		sub.suspects = append(sub.suspects, batch[half:], batch[:half:half])
	}
}

// rejectGatewayListeners is for the fault of some Gateways' own listeners, such as a port that is taken. It says nothing
// of the settings, and concerns no other object. Only a delta gateway has such listeners, so the others can be sent again alone.
func (s *stream) rejectGatewayListeners(blamed, others []change, message string) {
	sub := &s.subs[Listener]
	for _, c := range blamed {
		key := Key{Listener, c.name}
		sub.acked.set(c.name, &Resource{Key: key, versionOnly: true})
		s.report(key, Rejection{Key: key, Gateway: s.inbox.gateway.Address, Resource: c.resource}, complaint.About(message, c.name))
	}
	if len(others) > 0 {
		sub.suspects = append(sub.suspects, others)
	}
}

// outgoing returns the resource as it is to be sent. Envoy remembers the hash of a secret that it has rejected, and accepts
// the same bytes again without looking at them, so the search would never find that one. Each time a certificate is sent
// again, its PEM text therefore ends in one more line break.
func (c change) outgoing() *Resource {
	if c.refusals == 0 || c.resource.Kind != Secret {
		return c.resource
	}
	var secret tlsv3.Secret
	_ = proto.Unmarshal(c.resource.encoded, &secret) // Encode made the bytes.
	if chain := secret.GetTlsCertificate().GetCertificateChain(); chain != nil {
		chain.Specifier = &corev3.DataSource_InlineString{InlineString: chain.GetInlineString() + strings.Repeat("\n", int(c.refusals))}
	}
	return &Resource{Key: c.resource.Key, Version: c.resource.Version, encoded: marshal(&secret)}
}

// report records a rejection, and announces it unless the gateway has refused that version before.
func (s *stream) report(key Key, rejection Rejection, message string) {
	rejection.Complaint = complaint.Read(message, key.Kind == Secret)
	earlier, again := s.inbox.rejections[key]
	s.inbox.addRejection(key, rejection)
	if !again || !earlier.Resource.sameAs(rejection.Resource) {
		s.metrics.Rejected()
		s.log.Warnw("A gateway rejected an update",
			"gateway", rejection.Gateway, "kind", key.Kind.String(), "resource", rejection.Name, "reason", rejection.Complaint.Text)
		s.observer.Rejected(rejection)
	}
}

// wasRejected reports whether a change must be left out, being the very version that the gateway refused.
// Any other version clears the record of that refusal.
func (s *stream) wasRejected(kind Kind, c change) bool {
	key := Key{kind, c.name}
	if rejection, found := s.inbox.rejections[key]; found && rejection.Resource.sameAs(c.resource) {
		return c.flags&forced == 0
	}
	s.inbox.forgetRejection(key)
	return false
}

// retryRejected follows the acceptance of a response with whatever may have failed for the lack of it.
func (s *stream) retryRejected(accepted Kind, batch []change) {
	switch accepted {
	case Cluster:
		s.inbox.note(Table, urgent, s.blocked.UnsortedList()...)
		s.blocked = sets.New[string]()
	case Listener:
		// When Envoy rejects listeners it drops the scopes that it had fetched for them, and does not ask again.
		if s.inbox.forgetRejection(Key{Kind: Listener}) {
			s.inbox.note(Scope, urgent|forced, slices.Collect(s.subs[Scope].acked.names())...)
		}
		// Envoy accepts a listener with bad cipher suites, and rejects its secrets instead. These listeners may have good ones.
		for key := range s.inbox.rejections {
			if key.Kind == Secret && slots.IsSlot(key.Name) {
				s.inbox.forgetRejection(key)
			} else if key.Kind == Secret {
				s.inbox.note(Secret, urgent|forced, key.Name)
			}
		}
	case Secret:
		for _, c := range batch {
			s.inbox.forgetRejection(Key{Secret, c.name}) // It may be the same version, sent again as above.
		}
	default:
	}
}

// withoutBlockedTables leaves out the tables that route to a cluster which the gateway has rejected,
// so that it goes on with their earlier versions. They are tried again when it next accepts a cluster.
func (s *stream) withoutBlockedTables(batch []change) []change {
	tables, clusters := &s.subs[Table], &s.subs[Cluster]
	sendable := batch[:0]
	for _, c := range batch {
		blocked := false
		for name := range c.resource.clusters() {
			blocked = blocked || clusters.acked.get(name) == nil
		}
		if !blocked {
			sendable = append(sendable, c)
			continue
		}
		s.blocked.Insert(c.name)
		switch earlier, asked := tables.acked.get(c.name), c.flags&forced != 0; {
		case earlier == nil || (asked && s.scoped()):
			// It has no earlier version, and a listener does not start until each of its tables has had some answer.
			sendable = append(sendable, change{name: c.name, resource: NewTable(c.name, nil), flags: forced})
		case asked && !earlier.versionOnly:
			sendable = append(sendable, change{name: c.name, resource: earlier, flags: c.flags})
		}
	}
	return sendable
}
