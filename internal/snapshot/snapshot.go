// Package snapshot keeps what gateways are served: tables, backends, certificates and listeners. It is given one
// translation at a time, encodes only what that changes, and publishes the changes together at each Flush.
package snapshot

import (
	"slices"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kourier/kourier/internal/backend"
	"github.com/kourier/kourier/internal/metrics"
	"github.com/kourier/kourier/internal/route"
	"github.com/kourier/kourier/internal/xds"
	"github.com/kourier/kourier/pkg/generator"
)

// Publisher takes each update; see xds.Store.
type Publisher interface {
	Publish(update xds.Update)
}

// Endpoints finds a Service's EndpointSlices.
type Endpoints interface {
	Slices(service types.NamespacedName) []*discoveryv1.EndpointSlice
}

// Snapshot is not safe for concurrent use. Configure must be its first call.
type Snapshot struct {
	publisher Publisher
	endpoints Endpoints
	metrics   *metrics.Metrics

	settings Settings
	// retiring means that gateways still have the filters of an authorizer that the settings do not.
	retiring bool
	shares   map[types.NamespacedName]*share
	// tables has the shares with virtual hosts in each table, sorted by owner.
	tables map[string][]*share
	// hosts has the share that serves each host, and serverNames the hosts with a certificate of their own.
	hosts       map[string]*share
	serverNames serverNames
	// routeHosts are those of hosts that the Gateway API has.
	routeHosts sets.Set[string]
	// backends are by Service, and certificates by Secret.
	backends     map[types.NamespacedName][]*servedBackend
	certificates map[types.NamespacedName]*servedCertificate
	// kept is by name, and nil unless backends are being kept; see SetKeeping.
	kept map[string]backend.Backend
	// gateways are the Gateway API's, and sharedSecrets has the secrets of the shared one, by server name.
	gateways      map[types.NamespacedName]*servedGateway
	sharedSecrets map[string]string
	brought       sets.Set[string]
	listenerSets  map[types.NamespacedName][]GatewayPort
	// ownListeners are those that belong to no Gateway.
	ownListeners *xds.Listeners
	ports        xds.Ports
	// nearestExpiry is that of all certificates, unless staleExpiry is set.
	nearestExpiry time.Time
	// mappings has, for each target, the owners that serve its paths.
	mappings map[types.NamespacedName]sets.Set[types.NamespacedName]

	// What the next Flush has to do.
	update                                     map[xds.Key]*xds.Resource
	formerClusters                             map[string][]*xds.Resource
	staleTables                                sets.Set[string]
	staleListeners, staleGateways, staleExpiry bool
}

// share is what is served for one owner.
type share struct {
	owner types.NamespacedName
	Encoded
}

// New returns an empty snapshot.
func New(publisher Publisher, endpoints Endpoints, m *metrics.Metrics) *Snapshot {
	return &Snapshot{
		publisher: publisher, endpoints: endpoints, metrics: m,
		shares:         map[types.NamespacedName]*share{},
		tables:         map[string][]*share{},
		hosts:          map[string]*share{},
		routeHosts:     sets.New[string](),
		serverNames:    newServerNames(),
		backends:       map[types.NamespacedName][]*servedBackend{},
		certificates:   map[types.NamespacedName]*servedCertificate{},
		mappings:       map[types.NamespacedName]sets.Set[types.NamespacedName]{},
		gateways:       map[types.NamespacedName]*servedGateway{},
		listenerSets:   map[types.NamespacedName][]GatewayPort{},
		formerClusters: map[string][]*xds.Resource{},
		update:         map[xds.Key]*xds.Resource{},
		staleTables:    sets.New[string](),
	}
}

// Encoded is a translation whose virtual hosts have been encoded. The zero value has nothing.
type Encoded struct {
	// Result is without its virtual hosts and their model, which are far larger than their encoding.
	generator.Result
	// Remodel builds that model again, for Lookup.
	Remodel func() []*route.VirtualHost
	parts   []tablePart
}

// Encode is apart from Serve because it changes nothing, so that a panic in it can be recovered from.
func Encode(result generator.Result) Encoded {
	encoded := Encoded{Result: result, parts: encodeParts(result.Space, result.VirtualHosts)}
	encoded.VirtualHosts, encoded.Model = nil, nil
	return encoded
}

// Serve replaces what is served for an owner. An empty result removes it all.
func (s *Snapshot) Serve(owner types.NamespacedName, result Encoded) {
	old, next := s.shareOf(owner), &share{owner, result}
	s.replaceBackends(old.Backends, next.Backends)
	s.replaceCertificates(certificatesOf(old.Hosts), certificatesOf(next.Hosts))
	s.replaceFormerBackends(old, next)
	s.replaceTargets(old, next)
	s.replaceHosts(old, next)
	s.replaceParts(old, next)
	s.shares[owner] = next
	if result.Hash == "" {
		delete(s.shares, owner)
	}
}

// Served returns the last result given to Serve for an owner, without its virtual hosts.
func (s *Snapshot) Served(owner types.NamespacedName) generator.Result {
	return s.shareOf(owner).Result
}

func (s *Snapshot) shareOf(owner types.NamespacedName) *share {
	if found := s.shares[owner]; found != nil {
		return found
	}
	return &share{owner: owner}
}

// Flush publishes all changes since the last call as one update. For bulk, see xds.Update.
func (s *Snapshot) Flush(bulk bool) {
	for name := range s.staleTables {
		s.joinTable(name)
	}
	update := xds.Update{Resources: s.update, FormerClusters: s.formerClusters, Bulk: bulk}
	if s.staleListeners {
		s.ownListeners = s.ports.Listeners(s.settings.Config, s.secretsByName(false), s.secretsByName(true))
	}
	if s.staleListeners || s.staleGateways {
		update.Listeners = xds.JoinListeners(slices.Insert(s.gatewayListeners(), 0, s.ownListeners)...)
	}
	if s.staleExpiry {
		s.findNearestExpiry()
	}
	s.metrics.CertificateExpiry(s.nearestExpiry)
	if len(update.Resources) > 0 || update.Listeners != nil {
		s.publisher.Publish(update)
		s.update, s.formerClusters, s.staleTables = map[xds.Key]*xds.Resource{}, map[string][]*xds.Resource{}, sets.New[string]()
	}
	s.staleListeners, s.staleGateways, s.staleExpiry = false, false, false
}

func (s *Snapshot) put(r *xds.Resource) { s.update[r.Key] = r }

func (s *Snapshot) remove(kind xds.Kind, name string) {
	s.update[xds.Key{Kind: kind, Name: name}] = nil
}
