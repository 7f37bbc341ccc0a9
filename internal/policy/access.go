package policy

import (
	"slices"
	"strings"

	"github.com/kourier/kourier/internal/typed"
)

// The short names of the annotations that say who may call a host.
const (
	SourceRanges        = "allow-source-ranges"
	Issuer              = "jwt-issuer"
	Audiences           = "jwt-audiences"
	Claims              = "jwt-claims"
	ProtectClusterLocal = "protect-cluster-local"

	// Authorization fails closed in its own way: with a bad value, the authorizer is asked.
	Authorization = "extauthz"
)

// AccessRules are the annotations that fail closed: while one cannot be read, its host refuses all requests.
var AccessRules = []string{SourceRanges, Issuer, Audiences, Claims, ProtectClusterLocal}

// Two more of an Explainer's headers.
const (
	// ClientHeader has the client's address, if it is known.
	ClientHeader = ":client"
	// TimeHeader has the time, as in RFC 3339.
	TimeHeader = ":time"
)

// MistypedAccessRule returns the one of AccessRules, or Authorization, that an annotation's whole name is a slip away from, if any.
func MistypedAccessRule(key string) string {
	key = strings.ToLower(key)
	for _, rule := range append(slices.Clip(AccessRules), Authorization) {
		if key == AnnotationPrefix+rule {
			return ""
		}
		if otherDomain := strings.Contains(key, "kourier") && strings.HasSuffix(key, "/"+rule); otherDomain || typed.IsSlip(key, AnnotationPrefix+rule) {
			return rule
		}
	}
	return ""
}
