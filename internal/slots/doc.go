// Package slots lets certificates share the filter chains of the public TLS port, so that one more costs a gateway next to nothing.
//
// Envoy reads a whole listener for each change, which takes seconds among thousands of chains. With certificate-slots the
// listener has a fixed set of shared chains instead, and a hash of the server name chooses among them. Each chain names the default
// certificate and then some SDS secrets, its slots. A new host's certificate is written to a free slot of its chain, and the listener stays as it is.
//
// Within a chain Envoy goes by the names that the certificates list, not by what we meant them for. So a slot is for one
// server name, and takes only a certificate that Envoy could choose for no other; see Content.fits. Any other certificate keeps a
// chain of its own, as it would without this package.
//
// Which slot a name has depends on what came before it, and moving it would show clients the wrong certificate for a moment. So each gateway has
// a placement of its own, which travels in the versions of its listener and its slots. A gateway that reconnects reports those to any replica.
//
//	plan.go       what all gateways are to show, and which certificates can share a chain
//	gateway.go    what one gateway's stream calls
//	placement.go  which slot or chain each name has on that gateway, and the order in which that may change
//	set.go        the slots of one listener: what they hold, and the responses that change that
//	outgoing.go   how the slots of a listener that is being replaced keep up
//	shape.go      how many chains and slots there are, and their names
//	listener.go   the chains and the matcher, as Envoy gets them
package slots
