package snapshot

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kourier/kourier/internal/certificate"
	"github.com/kourier/kourier/internal/hosts"
	"github.com/kourier/kourier/internal/probe"
	"github.com/kourier/kourier/internal/readiness"
	"github.com/kourier/kourier/internal/xds"
)

// Proof says what would prove that a gateway serves an owner's share, and which resources that depends on.
func (s *Snapshot) Proof(owner types.NamespacedName) (target readiness.Target, resources []xds.Key) {
	if g := s.gateways[owner]; g != nil {
		return s.gatewayProof(g.ports)
	}
	if ports := s.listenerSets[owner]; ports != nil {
		return s.gatewayProof(ports)
	}
	sh, cfg := s.shareOf(owner), s.settings.Config
	target = readiness.Target{Hash: sh.Hash, Probes: slices.Clone(sh.Probes)}
	needs := func(name string, kinds ...xds.Kind) {
		target.Cues = append(target.Cues, name)
		for _, kind := range kinds {
			resources = append(resources, xds.Key{Kind: kind, Name: name})
		}
	}
	for _, part := range sh.parts {
		needs(part.table, xds.Table)
	}
	// Serving deletes the old revision once the target is Ready, so every host that leads to it must have the new routes too.
	for _, mapping := range slices.SortedFunc(maps.Keys(s.mappings[owner]), hosts.Compare) {
		other := s.shares[mapping]
		for _, listed := range other.Targets {
			if listed.Ingress != owner {
				continue
			}
			for _, host := range listed.ProbeHosts {
				target.Probes = append(target.Probes, probe.Request{Host: host, Backend: sh.Hash, RoutesOnly: true, Merged: other.Merged, Space: string(other.Space)})
			}
		}
		for _, part := range other.parts {
			needs(part.table, xds.Table)
		}
	}
	for _, b := range sh.Backends {
		needs(b.Name, xds.Cluster)
		needs(b.EndpointsName(), xds.Endpoints)
	}
	for _, host := range sh.Hosts {
		if host.Certificate == nil {
			continue
		}
		current := s.certificates[host.Certificate.Secret] // It may have been renewed since the translation.
		needs(current.Secret.String(), xds.Secret)
		shakeHands := func(port uint16, proxyProtocol bool) {
			target.Handshakes = append(target.Handshakes, handshake(port, probe.Host(host.Name, sh.Hash), current.Certificate, proxyProtocol))
		}
		if host.Public {
			shakeHands(cfg.Ports.PublicTLS, cfg.ProxyProtocol)
		}
		if host.Local {
			shakeHands(cfg.Ports.LocalTLS, false)
		}
	}
	return target, resources
}

func handshake(port uint16, serverName string, shown *certificate.Certificate, proxyProtocol bool) readiness.Handshake {
	return readiness.Handshake{Port: port, ServerName: serverName, Fingerprint: shown.Fingerprint, Opaque: shown.Opaque, ProxyProtocol: proxyProtocol}
}

func (s *Snapshot) replaceTargets(old, next *share) {
	for _, target := range old.Targets {
		s.mappings[target.Ingress].Delete(old.owner)
		if len(s.mappings[target.Ingress]) == 0 {
			delete(s.mappings, target.Ingress)
		}
	}
	for _, target := range next.Targets {
		if s.mappings[target.Ingress] == nil {
			s.mappings[target.Ingress] = sets.New[types.NamespacedName]()
		}
		s.mappings[target.Ingress].Insert(next.owner)
	}
}
