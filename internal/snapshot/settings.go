package snapshot

import (
	"reflect"
	"slices"
	"time"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"

	"github.com/kourier/kourier/internal/certificate"
	"github.com/kourier/kourier/internal/proxy"
	"github.com/kourier/kourier/internal/xds"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/envoy"
)

// drainTime outlasts the draining listeners that still use a cluster, such as a former authorizer's.
const drainTime = time.Minute

func encodeOutlastingDrain(cluster *clusterv3.Cluster) *xds.Resource {
	r := xds.Encode(cluster)
	r.RemovalDelay = drainTime
	return r
}

// Settings is what belongs to no Ingress.
type Settings struct {
	Config *config.Config
	Shared proxy.Shared
	// Public and Local are the default certificates of the two TLS ports. Either may be nil.
	Public, Local *certificate.Certificate
}

func (s Settings) certificates() []*certificate.Certificate {
	return slices.DeleteFunc([]*certificate.Certificate{s.Public, s.Local}, func(c *certificate.Certificate) bool { return c == nil })
}

func (s Settings) publicNames() []string {
	if s.Public == nil {
		return nil
	}
	return s.Public.Names()
}

// Configure replaces the settings. The listeners are built again only if something that they show has changed.
func (s *Snapshot) Configure(next Settings) {
	old := s.settings
	s.settings = next
	s.replaceCertificates(old.certificates(), next.certificates())
	s.replaceShared(old.Shared, next.Shared)
	hadAuthorizer := s.retiring || (old.Config != nil && old.Config.Authorization.Enabled())
	if s.retiring = hadAuthorizer && !next.Config.Authorization.Enabled(); !s.retiring {
		s.putFilters()
	}
	if (old.Public == nil) != (next.Public == nil) || (old.Local == nil) != (next.Local == nil) {
		s.staleListeners = true
	}
	if len(s.sharedSecrets) > 0 && !slices.Equal(old.publicNames(), next.publicNames()) { // See gatewaySecrets.
		s.staleListeners = true
	}
	if !reflect.DeepEqual(old.Config, next.Config) {
		s.staleListeners = true
		for _, g := range s.gateways {
			g.listeners = nil
		}
		s.staleTables.Insert(envoy.FallbackTable)
		for _, c := range s.certificates { // CryptoMB is a setting, and part of each secret.
			s.put(xds.EncodeCertificate(c.Certificate, next.Config))
		}
	}
}

func (s *Snapshot) replaceShared(old, next proxy.Shared) {
	for _, cluster := range old.Clusters {
		s.remove(xds.Cluster, cluster.GetName())
	}
	for _, secret := range old.Secrets {
		s.remove(xds.Secret, secret.GetName())
	}
	for _, cluster := range next.Clusters {
		s.put(encodeOutlastingDrain(cluster))
	}
	for _, secret := range next.Secrets {
		s.put(xds.Encode(secret))
	}
}

// RetireAuthorizer takes away the filters of one that the settings no longer have, and reports whether there were any. It is called
// once every host has been translated anew. Until then, a host that has yet to get the guard which replaces the authorizer is still asked about.
func (s *Snapshot) RetireAuthorizer() (retired bool) {
	if retired, s.retiring = s.retiring, false; retired {
		s.putFilters()
	}
	return retired
}

func (s *Snapshot) putFilters() {
	for _, filter := range s.settings.Shared.Filters {
		r := xds.Encode(filter)
		r.AfterTables = !s.settings.Config.Authorization.Enabled()
		s.put(r)
	}
}

// SetKeys replaces the issuers whose tokens gateways can verify.
func (s *Snapshot) SetKeys(issuers []xds.Issuer) { s.put(xds.EncodeKeys(issuers)) }
