// Package probe has what the routes for probes and the sender of probes must agree on.
package probe

import "strings"

const (
	// Path is what every probe asks for.
	Path = "/healthz"
	// LocalReplyPrefix starts what the probe ports put in place of the hash on an answer that the gateway made up itself.
	LocalReplyPrefix = "gateway:"
)

// Host returns a host that a domain matches. For a wildcard, it is one that no other Ingress will hold.
func Host(domain, hash string) string { return strings.Replace(domain, "*", "probe-"+hash[:16], 1) }
