// Package xds keeps the encoded resources, and delivers them to gateways over ADS, by delta or by state of the world.
//
// The controller publishes to the Store. Each gateway has a stream, which one goroutine owns. Publishing only notes the
// changed names in every stream's inbox, so a slow gateway delays nobody. A change goes through these files in turn:
//
//	store.go         the current resources, made by resource.go and table.go
//	inbox.go         the names that changed since a stream last looked; all that a stream shares with other goroutines
//	stream.go        the order in which a gateway may be sent things, so that no route names a cluster that it lacks
//	subscription.go  for one kind: what the gateway has, what is queued, and the one response that it has yet to answer
//	protocols.go     requests and responses, to and from the messages of the two protocols
//	requests.go      what a gateway's request does: it answers a response, and changes what the gateway wants
//
// The exceptions to that path are rejection.go, for what a gateway refuses, and removal.go and swap.go, for clusters
// that are no longer needed. managers.go, keys.go and slots.go have what depends on a gateway's past.
// kind.go has what differs by type of resource. server.go starts streams, and listen.go runs gRPC.
//
// Before a stream starts, admission.go decides whether its caller is a gateway, and doubts.go what this replica may replace
// on it. Both go by the Standing that the controller declares. Single secrets can be in doubt too.
//
// A table is a RouteConfiguration. A gateway with the scoped layout has many small ones, each with a scope that leads
// to it. One with the plain layout gets them all joined into a single table.
package xds
