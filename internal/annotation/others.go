package annotation

import (
	"regexp"
	"strings"
)

// A Kubernetes Ingress may come from any controller. These know the usual ones' annotations by their prefixes and their words alone.
var (
	othersPrefix = regexp.MustCompile(`^((alb|appgw|traefik)\.)?ingress\.kubernetes\.io/|^(nginx\.(org|com)|haproxy\.org|haproxy\.router\.openshift\.io|haproxy-ingress\.github\.io|konghq\.com|projectcontour\.io)/`)
	guardWords   = regexp.MustCompile(`auth|jwt|oidc|waf|middlewares|plugins|policies|snippet|(allow|white|deny|black|block)[-_]?list|cidrs|security-groups|source-range|modsecurity|passthrough|private-ip|client-ca|tls\.options`)
	rerouteWords = regexp.MustCompile(`rewrite|strip-path|path-prefix|app-root|^actions\.`)
)

// OfOtherController returns what an annotation of a controller other than ingress-nginx seems to do, and false if it is none of those.
func OfOtherController(key, value string) (Effect, bool) {
	key = strings.ToLower(key)
	prefix := othersPrefix.FindString(key)
	switch name := strings.TrimPrefix(key, prefix); {
	case prefix == "":
		return Tunes, false
	case (guardWords.MatchString(name) && !strings.HasPrefix(name, "cors-")) || (name == "scheme" && strings.TrimSpace(value) == "internal"):
		return GuardsPaths, true
	case rerouteWords.MatchString(name):
		return Reroutes, true
	default:
		return Tunes, true
	}
}
