package policy

import (
	"strings"

	"github.com/agnivade/levenshtein"
)

// The short names of the annotations that say who may call a host.
const (
	SourceRanges        = "allow-source-ranges"
	Issuer              = "jwt-issuer"
	Audiences           = "jwt-audiences"
	Claims              = "jwt-claims"
	ProtectClusterLocal = "protect-cluster-local"

	// Authorization cannot fail open: without it, or with a bad value, the authorizer is asked.
	Authorization = "extauthz"
)

// AccessRules are the annotations that fail closed: while one cannot be read, its host refuses all requests.
var AccessRules = []string{SourceRanges, Issuer, Audiences, Claims, ProtectClusterLocal}

// Among an Explainer's headers, ClientHeader has the client's address if it is known, and TimeHeader the time as in RFC 3339.
const ClientHeader, TimeHeader = ":client", ":time"

// MistypedAccessRule returns the one of AccessRules that an annotation's whole name is a slip away from, if any.
func MistypedAccessRule(key string) string {
	const slip = 2 // Two letters that have changed places are two edits.
	key = strings.ToLower(key)
	for _, rule := range AccessRules {
		whole := AnnotationPrefix + rule
		if key == whole {
			return ""
		}
		otherDomain := strings.Contains(key, "kourier") && strings.HasSuffix(key, "/"+rule)
		if otherDomain || (max(len(key)-len(whole), len(whole)-len(key)) <= slip && levenshtein.ComputeDistance(key, whole) <= slip) {
			return rule
		}
	}
	return ""
}
