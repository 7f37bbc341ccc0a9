package proxy

import (
	"fmt"
	"strings"

	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"

	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/envoy"
)

// GatewayPort is a port of a Gateway with an address of its own.
type GatewayPort struct {
	envoy.Port
	// Target is where gateways listen for it.
	Target       uint16
	Certificates Certificates
}

// gatewayListenerPrefix sorts after the operator's listeners, so that a complaint about them all begins with one of those.
const gatewayListenerPrefix = "listener_gateway_"

// ListenerName is that of the port's Listener.
func (p GatewayPort) ListenerName() string { return fmt.Sprint(gatewayListenerPrefix, p.Target) }

// IsGatewayListener reports whether a name is that of a GatewayPort's listener.
func IsGatewayListener(name string) bool { return strings.HasPrefix(name, gatewayListenerPrefix) }

// Listener is only for a gateway with scoped tables.
func (p GatewayPort) Listener(cfg *config.Config) *listenerv3.Listener {
	at := entrance{port: p.Target, role: p.Role(), space: p.Space}
	if p.TLS {
		at.certificates = &p.Certificates
	}
	own := cfg.AtOwnAddress()
	own.GatewayAPI = true // The port stays in its space in the moment between the switch and its closing.
	return newListener(own, envoy.Scoped, at)
}
