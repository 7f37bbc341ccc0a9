package snapshot

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"

	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kourier/kourier/internal/certificate"
	"github.com/kourier/kourier/internal/hosts"
	"github.com/kourier/kourier/internal/probe"
	"github.com/kourier/kourier/internal/proxy"
	"github.com/kourier/kourier/internal/readiness"
	"github.com/kourier/kourier/internal/route"
	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/internal/xds"
	"github.com/kourier/kourier/pkg/envoy"
)

// GatewayPort is one of a Gateway's. Those of the shared one stand for the public ports, and have no listener of their own.
type GatewayPort struct {
	envoy.Port
	// Target is where gateways listen for it.
	Target uint16
	// Certificates are by server name, and * stands for all others.
	Certificates map[string]*certificate.Certificate
	// Brought has the wildcards among those that are ListenerSets', and so tenants'.
	Brought sets.Set[string]
}

// servedGateway keeps its listeners, so that a change to another's, or to a certificate of Knative's, does not build them again.
type servedGateway struct {
	ports []GatewayPort
	// listeners is nil until it is needed.
	listeners *xds.Listeners
}

// ServeGateway replaces a Gateway's ports. With none, it is gone.
func (s *Snapshot) ServeGateway(name types.NamespacedName, ports []GatewayPort) {
	old, next := cmp.Or(s.gateways[name], &servedGateway{}), &servedGateway{ports: ports}
	s.replaceCertificates(old.certificates(), next.certificates())
	if reflect.DeepEqual(old.forProxy(), next.forProxy()) {
		next.listeners = old.listeners
	} else {
		s.staleGateways = true
	}
	if before, after := old.publicPort(), next.publicPort(); !maps.Equal(before.secrets(), after.secrets()) || !before.Brought.Equal(after.Brought) {
		s.sharedSecrets, s.brought, s.staleListeners = after.secrets(), after.Brought, true
	}
	if s.gateways[name] = next; len(ports) == 0 {
		delete(s.gateways, name)
	}
}

// NoteListenerSet says which of its Gateway's ports and certificates are a ListenerSet's to prove. With none, it is gone.
func (s *Snapshot) NoteListenerSet(name types.NamespacedName, ports []GatewayPort) {
	if s.listenerSets[name] = ports; len(ports) == 0 {
		delete(s.listenerSets, name)
	}
}

func (g *servedGateway) certificates() (all []*certificate.Certificate) {
	for _, port := range g.ports {
		all = slices.AppendSeq(all, maps.Values(port.Certificates))
	}
	return all
}

func (p GatewayPort) secrets() map[string]string {
	secrets := map[string]string{}
	for name, c := range p.Certificates {
		secrets[name] = c.Secret.String()
	}
	return secrets
}

// forProxy returns the ports that have listeners of their own.
func (g *servedGateway) forProxy() (ports []proxy.GatewayPort) {
	for _, port := range g.ports {
		if secrets := port.secrets(); port.Space != envoy.SharedSpace {
			others := secrets["*"]
			delete(secrets, "*")
			ports = append(ports, proxy.GatewayPort{Port: port.Port, Target: port.Target, Certificates: proxy.Certificates{ByName: secrets, Default: others}})
		}
	}
	return ports
}

// publicPort returns what the Gateway adds to the public TLS port, which may be nothing.
func (g *servedGateway) publicPort() GatewayPort {
	for _, port := range g.ports {
		if port.Space == envoy.SharedSpace && port.TLS {
			return port
		}
	}
	return GatewayPort{}
}

// gatewaySecrets returns the shared Gateway's, by server name. Its wildcard must not take the hosts that the
// default certificate is for: *.example.com would match hello.team.example.com, and not be valid for it.
func (s *Snapshot) gatewaySecrets(local bool) map[string]string {
	secrets := map[string]string{}
	if local || len(s.sharedSecrets) == 0 {
		return secrets
	}
	for _, name := range s.settings.publicNames() {
		if name = strings.ToLower(name); typed.IsDNSName(strings.TrimPrefix(name, "*.")) {
			secrets[name] = s.defaultSecret(false)
		}
	}
	maps.Copy(secrets, s.sharedSecrets)
	return secrets
}

func (s *Snapshot) gatewayListeners() (all []*xds.Listeners) {
	for _, name := range slices.SortedFunc(maps.Keys(s.gateways), hosts.Compare) {
		g, cfg := s.gateways[name], s.settings.Config
		if g.listeners == nil {
			ports := g.forProxy()
			g.listeners = xds.NewListeners(func(tier envoy.Tier) (listeners []*listenerv3.Listener) {
				for i := 0; i < len(ports) && tier == envoy.Scoped; i++ {
					listeners = append(listeners, ports[i].Listener(cfg))
				}
				return listeners
			})
		}
		all = append(all, g.listeners)
	}
	return all
}

// secretOn is what a gateway shows on one of a Gateway's ports for a server name.
func (s *Snapshot) secretOn(port GatewayPort, serverName string) string {
	if port.Space == envoy.SharedSpace {
		return s.secretFor(serverName, false)
	}
	for _, pattern := range hosts.Patterns(serverName) {
		if c := port.Certificates[pattern]; c != nil {
			return c.Secret.String()
		}
	}
	return ""
}

// gatewayProof asks that each port takes connections, and shows the right certificate for each name.
func (s *Snapshot) gatewayProof(ports []GatewayPort) (target readiness.Target, resources []xds.Key) {
	for _, port := range ports {
		cfg := s.settings.Config
		if port.Space != envoy.SharedSpace {
			cfg = cfg.AtOwnAddress()
		}
		target.Handshakes = append(target.Handshakes, readiness.Handshake{Port: port.Target})
		resources = append(resources, xds.Key{Kind: xds.Listener, Name: proxy.GatewayPort{Target: port.Target}.ListenerName()})
		for _, name := range slices.Sorted(maps.Keys(port.Certificates)) {
			serverName := probe.Host(name, route.Digest(name, 8))
			shown := s.certificateIn(s.secretOn(port, serverName))
			if shown == nil {
				continue
			}
			target.Handshakes = append(target.Handshakes, handshake(port.Target, serverName, shown, cfg.ProxyProtocol))
			resources = append(resources, xds.Key{Kind: xds.Secret, Name: shown.Secret.String()})
		}
	}
	return target, resources
}
