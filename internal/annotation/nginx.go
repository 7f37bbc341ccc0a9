package annotation

import "strings"

// NginxPrefix starts every annotation of ingress-nginx.
const NginxPrefix = "nginx.ingress.kubernetes.io/"

// Nginx is what is known of one of those.
type Nginx struct {
	// Name has no prefix, and is in lower case.
	Name string
	Effect
	// Counterpart is the short name of our annotation for the same purpose. Instead says what else has it. Both may be empty.
	Counterpart, Instead string
}

// Effect is what an annotation does under ingress-nginx, and so what it would cost to serve a Kubernetes Ingress without it.
type Effect int

// The effects.
const (
	// Tunes is for those without which the same clients still reach the same place.
	Tunes Effect = iota
	// Reroutes sends requests to another path, host or protocol.
	Reroutes
	// GuardsPaths keeps some clients from the Ingress's own paths, and GuardsHost from those of all Ingresses on its hosts.
	GuardsPaths
	GuardsHost
)

const (
	streamed    = "bodies are streamed, so it is not needed"
	patient     = "it is not needed, since by default nothing limits how long a request takes"
	noPasswords = "Kourier checks no passwords, so use source ranges, a token or the operator's authorizer"
	// A host belongs whole to Ingresses or to routes.
	byRoutes = "move the whole host to HTTPRoutes, for their "
)

// nginxAnnotations leaves out those that only tune, and that nothing of ours replaces. A name that ends in a hyphen stands for all that begin so.
var nginxAnnotations = map[string]Nginx{
	"auth-":                   {Effect: GuardsPaths, Counterpart: Authorization},
	"auth-realm":              {Effect: GuardsPaths, Instead: noPasswords},
	"auth-secret-":            {Effect: GuardsPaths, Instead: noPasswords},
	"auth-type":               {Effect: GuardsPaths, Instead: noPasswords},
	"auth-tls-":               {Effect: GuardsHost},
	"configuration-snippet":   {Effect: GuardsPaths},
	"denylist-source-range":   {Effect: GuardsPaths, Instead: "list those who may call in " + Prefix + SourceRanges},
	"enable-modsecurity":      {Effect: GuardsPaths},
	"enable-owasp-core-rules": {Effect: GuardsPaths},
	"modsecurity-snippet":     {Effect: GuardsPaths},
	"server-snippet":          {Effect: GuardsHost},
	"ssl-passthrough":         {Effect: GuardsHost, Instead: "the gateway must end TLS, by spec.tls, and the backend speak plain HTTP"}, // The backend may ask for clients' certificates.

	"app-root":           {Effect: Reroutes, Instead: byRoutes + "RequestRedirect"},
	"backend-protocol":   {Effect: Reroutes, Instead: "Kourier speaks HTTP and GRPC to a backend, without TLS"},
	"permanent-redirect": {Effect: Reroutes, Counterpart: "redirect-to"},
	"rewrite-target":     {Effect: Reroutes, Counterpart: "strip-prefix"},
	"temporal-redirect":  {Effect: Reroutes, Instead: byRoutes + "RequestRedirect"},
	"upstream-vhost":     {Effect: Reroutes, Instead: byRoutes + "URLRewrite"},
	"use-regex":          {Effect: Reroutes, Instead: "remove it, and write any pattern as a Prefix or an Exact path"},

	"affinity":                {Instead: "nothing keeps a visitor on one pod; " + Prefix + "sticky-cookie keeps one on a Knative Service's revision"},
	"canary-":                 {Instead: "use a Knative Service's traffic, or " + byRoutes + "weights"},
	"canary-by-cookie":        {Counterpart: "sticky-cookie"},
	"cors-allow-credentials":  {Counterpart: "cors-allow-credentials"},
	"cors-allow-headers":      {Counterpart: "cors-allow-headers"},
	"cors-allow-methods":      {Counterpart: "cors-allow-methods"},
	"cors-allow-origin":       {Counterpart: "cors-allow-origins"},
	"cors-expose-headers":     {Counterpart: "cors-expose-headers"},
	"cors-max-age":            {Counterpart: "cors-max-age"},
	"custom-headers":          {Counterpart: "response-headers"},
	"enable-cors":             {Counterpart: "cors-allow-origins"},
	"enable-global-auth":      {Counterpart: Authorization},
	"from-to-www-redirect":    {Counterpart: "redirect-to"},
	"limit-rpm":               {Counterpart: "rate-limit-per-client"},
	"limit-rps":               {Counterpart: "rate-limit-per-client"},
	"load-balance":            {Counterpart: "load-balancing"},
	"mirror-":                 {Instead: byRoutes + "RequestMirror"},
	"proxy-body-size":         {Counterpart: BodyLimit},
	"proxy-buffer-size":       {Instead: streamed},
	"proxy-buffers-number":    {Instead: streamed},
	"proxy-buffering":         {Instead: streamed},
	"proxy-next-upstream":     {Counterpart: "retry-on-upstream-transient-failures"},
	"proxy-read-timeout":      {Instead: patient},
	"proxy-request-buffering": {Instead: streamed},
	"proxy-send-timeout":      {Instead: patient},
	"server-alias":            {Instead: "one more rule, or DomainMapping, does the same"},
	"x-forwarded-prefix":      {Counterpart: "strip-prefix"},
}

// OfNginx returns false for an annotation that is not ingress-nginx's.
func OfNginx(key string) (Nginx, bool) {
	name, is := strings.CutPrefix(strings.ToLower(key), NginxPrefix)
	if !is {
		return Nginx{}, false
	}
	known, found := nginxAnnotations[name]
	for family := name + "-"; !found && family != ""; family = family[:strings.LastIndex(family[:len(family)-1], "-")+1] {
		known, found = nginxAnnotations[family]
	}
	known.Name = name
	return known, true
}

// Advice says what does the same in Kourier.
func (n Nginx) Advice() string {
	switch {
	case n.Counterpart != "":
		return "ours is " + Prefix + n.Counterpart
	case n.Instead != "":
		return n.Instead
	default:
		return "no annotation of ours does the same"
	}
}
