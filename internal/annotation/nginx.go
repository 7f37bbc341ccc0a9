package annotation

import "strings"

const nginxPrefix = "nginx.ingress.kubernetes.io/"

// nginxCounterparts has, for annotations of ingress-nginx, the short name of ours for the same purpose.
// Those that guard a host are among the spellings.
var nginxCounterparts = map[string]string{
	"affinity":               "sticky-cookie",
	"canary-by-cookie":       "sticky-cookie",
	"cors-allow-credentials": "cors-allow-credentials",
	"cors-allow-headers":     "cors-allow-headers",
	"cors-allow-methods":     "cors-allow-methods",
	"cors-allow-origin":      "cors-allow-origins",
	"cors-expose-headers":    "cors-expose-headers",
	"cors-max-age":           "cors-max-age",
	"custom-headers":         "response-headers",
	"enable-cors":            "cors-allow-origins",
	"enable-global-auth":     Authorization,
	"from-to-www-redirect":   "redirect-to",
	"limit-rpm":              "rate-limit-per-client",
	"limit-rps":              "rate-limit-per-client",
	"load-balance":           "load-balancing",
	"permanent-redirect":     "redirect-to",
	"proxy-body-size":        BodyLimit,
	"proxy-next-upstream":    "retry-on-upstream-transient-failures",
	"proxy-read-timeout":     "timeout",
	"proxy-send-timeout":     "timeout",
	"rewrite-target":         "strip-prefix",
	"x-forwarded-prefix":     "strip-prefix",
}

// OfNginx reports whether an annotation is ingress-nginx's, and returns the short name of ours for the same purpose, if there is one.
func OfNginx(key string) (counterpart string, is bool) {
	name, is := strings.CutPrefix(strings.ToLower(key), nginxPrefix)
	if !is {
		return "", false
	}
	return nginxCounterparts[name], true
}
