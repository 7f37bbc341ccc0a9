// Package protocol has the names that the translator and the rest of Kourier must agree on.
package protocol

import "strings"

const (
	// AnnotationPrefix starts every annotation of Kourier's.
	AnnotationPrefix = "kourier.knative.dev/"
	// ReadinessProbeAnnotation is read on Services in standalone mode.
	ReadinessProbeAnnotation = AnnotationPrefix + "readiness-probe"
	// LocalReplyPrefix starts what the probe ports put in place of the hash on an answer that the gateway made up itself.
	LocalReplyPrefix = "gateway:"
)

// ProbeHost returns a host that a domain matches. For a wildcard, it is one that no other Ingress will hold.
func ProbeHost(domain, hash string) string {
	return strings.Replace(domain, "*", "probe-"+hash[:16], 1)
}
