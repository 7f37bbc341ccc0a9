package xds

// Kind is a type of resource. Of the responses that are ready at once, those of earlier kinds are sent first.
type Kind int

// The kinds.
const (
	Cluster Kind = iota
	Endpoints
	Secret
	// Extension is an HTTP filter or a connection manager that listeners only name.
	Extension
	Scope
	Table
	Listener
	kindCount
)

const typePrefix = "type.googleapis.com/envoy."

// kinds has what differs from one kind to the next.
var kinds = [kindCount]struct {
	name, typeURL string
	// wildcard means that Envoy asks for all resources of the kind. It asks for those of other kinds by name.
	wildcard bool
	// answeredWhenEmpty means that a new gateway is told even that there are none, since it waits for that to start.
	answeredWhenEmpty bool
	// inRounds means that changes are taken only at the start of a round; see stream.
	inRounds bool
	// cuesProbes means that the Observer hears when one is acknowledged, since an Ingress's readiness probe may then pass.
	cuesProbes bool
	// keptWhenRemoved means that the store keeps one for a while after its removal; see removal.go.
	keptWhenRemoved bool
}{
	Cluster:   {name: "cluster", typeURL: typePrefix + "config.cluster.v3.Cluster", wildcard: true, answeredWhenEmpty: true, inRounds: true, keptWhenRemoved: true},
	Endpoints: {name: "endpoints", typeURL: typePrefix + "config.endpoint.v3.ClusterLoadAssignment", cuesProbes: true, keptWhenRemoved: true},
	Secret:    {name: "secret", typeURL: typePrefix + "extensions.transport_sockets.tls.v3.Secret", cuesProbes: true},
	Extension: {name: "extension", typeURL: typePrefix + "config.core.v3.TypedExtensionConfig", inRounds: true},
	Scope:     {name: "scope", typeURL: typePrefix + "config.route.v3.ScopedRouteConfiguration", wildcard: true, answeredWhenEmpty: true},
	Table:     {name: "table", typeURL: typePrefix + "config.route.v3.RouteConfiguration", inRounds: true, cuesProbes: true},
	Listener:  {name: "listener", typeURL: typePrefix + "config.listener.v3.Listener", wildcard: true},
}

func (k Kind) String() string { return kinds[k].name }
