// Package annotation has the names of Kourier's annotations that several packages need, and recognizes
// the other spellings of those that guard a host. Package policy reads the values.
package annotation

import (
	"errors"
	"slices"
	"strings"

	"github.com/kourier/kourier/internal/typed"
)

const (
	// Prefix starts every annotation of Kourier's.
	Prefix = "kourier.knative.dev/"
	// ReadinessProbe is the one annotation that is no policy. It is read on Services, in standalone mode.
	ReadinessProbe = Prefix + "readiness-probe"
	// BodyLimit is a short name. Some gateways honour this policy only in part.
	BodyLimit = "max-request-body"
	// HTTPSRedirect is a short name too. Two annotations of ingress-nginx are read as it.
	HTTPSRedirect = "https-redirect"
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

// ErrPartial marks the fault of a list whose other items are good, and apply.
var ErrPartial = errors.New("applies only in part")

// Spelling is a name under which someone may try to guard a host.
type Spelling struct {
	name string
	// Rule is the short name of our annotation for the same purpose.
	Rule string
	// Synonym means that the value can be read as the Rule's. Unsupported means that no annotation of ours makes that check.
	Synonym, Unsupported bool
}

// spellings are our own names, and those of ingress-nginx.
var spellings = []Spelling{
	{name: SourceRanges, Rule: SourceRanges},
	{name: Issuer, Rule: Issuer},
	{name: Audiences, Rule: Audiences},
	{name: Claims, Rule: Claims},
	{name: ProtectClusterLocal, Rule: ProtectClusterLocal},
	{name: Authorization, Rule: Authorization},
	{name: "whitelist-source-range", Rule: SourceRanges, Synonym: true},
	{name: "allowlist-source-range", Rule: SourceRanges, Synonym: true},
	{name: "denylist-source-range", Rule: SourceRanges, Unsupported: true},
	{name: "auth-url", Rule: Authorization, Unsupported: true},
	{name: "auth-type", Rule: Authorization, Unsupported: true},
	{name: "auth-tls-secret", Rule: Authorization, Unsupported: true},
}

// prefixes are those that people mean for their gateway.
var prefixes = []string{Prefix, "networking.knative.dev/", "serving.knative.dev/", NginxPrefix}

// GuardMeantBy returns the spelling that the key of an annotation or a label is, or is within two letters of.
// Source ranges count under any prefix. A name such as jwt-issuer may belong to another tool, so its prefix must suggest a gateway.
func GuardMeantBy(key string) (Spelling, bool) {
	key = strings.ToLower(key)
	slash := strings.LastIndex(key, "/")
	prefix, name := key[:slash+1], key[slash+1:]
	for _, spelling := range spellings {
		lostItsSlash := func(known string) bool { return typed.IsSlip(key, known+spelling.name) }
		near := typed.IsSlip(name, spelling.name) && (spelling.Rule == SourceRanges || isForGateway(prefix))
		if near || (prefix == "" && slices.ContainsFunc(prefixes, lostItsSlash)) {
			spelling.Synonym = spelling.Synonym && name == spelling.name
			return spelling, true
		}
	}
	return Spelling{}, false
}

// IsMeantForUs reports whether an annotation is ours or ingress-nginx's, or looks like a guard.
func IsMeantForUs(key string) bool {
	if _, ofNginx := OfNginx(key); ofNginx || strings.HasPrefix(strings.ToLower(key), Prefix) {
		return true
	}
	_, isGuard := GuardMeantBy(key)
	return isGuard
}

func isForGateway(prefix string) bool {
	return strings.Contains(prefix, "kourier") || slices.ContainsFunc(prefixes, func(known string) bool { return typed.IsSlip(prefix, known) })
}
