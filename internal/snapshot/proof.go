package snapshot

import (
	"k8s.io/apimachinery/pkg/types"

	"github.com/kourier/kourier/internal/probe"
	"github.com/kourier/kourier/internal/readiness"
	"github.com/kourier/kourier/internal/xds"
)

// Proof says what would prove that a gateway serves an owner's share, and which resources that depends on.
func (s *Snapshot) Proof(owner types.NamespacedName) (target readiness.Target, resources []xds.Key) {
	sh, ports := s.shareOf(owner), s.settings.Config.Ports
	target = readiness.Target{Hash: sh.Hash, Probes: sh.Probes}
	needs := func(name string, kinds ...xds.Kind) {
		target.Cues = append(target.Cues, name)
		for _, kind := range kinds {
			resources = append(resources, xds.Key{Kind: kind, Name: name})
		}
	}
	for _, part := range sh.parts {
		needs(part.table, xds.Table)
	}
	for _, b := range sh.Backends {
		needs(b.Name, xds.Cluster, xds.Endpoints)
	}
	for _, host := range sh.Hosts {
		if host.Certificate == nil {
			continue
		}
		current := s.certificates[host.Certificate.Secret] // It may have been renewed since the translation.
		needs(current.Secret.String(), xds.Secret)
		shakeHands := func(port uint16) {
			target.Handshakes = append(target.Handshakes,
				readiness.Handshake{Port: port, ServerName: probe.Host(host.Name, sh.Hash), Fingerprint: current.Fingerprint})
		}
		if host.Public {
			shakeHands(ports.ProbeTLS)
		}
		if host.Local {
			shakeHands(ports.LocalTLS)
		}
	}
	return target, resources
}
