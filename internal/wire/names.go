package wire

// The metadata of a virtual host.
const (
	// MetadataNamespace is also the name of the Lua filter that finds tables, which can read only its own metadata.
	MetadataNamespace = "kourier"
	OwnerKey          = "owner"
	// The filter that hands out a host's hash also sets it on that host's 404. So a cluster-local host keeps
	// its hash under a key that the public ports do not read; otherwise that 404 would reveal the host.
	PublicHashKey = "hash"
	LocalHashKey  = "local_hash"
)

// HostMetadata is the format string that reads one of those keys.
func HostMetadata(key string) string {
	return "%METADATA(VIRTUAL_HOST:" + MetadataNamespace + ":" + key + ")%"
}

// The filters that the operator's settings shape, and hosts configure.
const (
	AuthorizationFilter = "envoy.filters.http.ext_authz"
	TokenFilter         = "token"
	// IdentityFilter removes a client's own copies of the authorizer's headers. SessionCookieFilter keeps its cookies out of shared caches.
	IdentityFilter      = "identity"
	SessionCookieFilter = "session_cookie"
	// TokenMetadata is where the token filter leaves a verified token: its payload under PayloadKey, and its header under the issuer's name.
	TokenMetadata = "envoy.filters.http.jwt_authn"
	PayloadKey    = "/payload"
	// AnyIssuer names the token filter's requirement that any issuer's token meets.
	AnyIssuer = "*"
)

// BearerSchemes are the spellings that clients use. Envoy compares a scheme letter for letter.
var BearerSchemes = []string{"Bearer ", "bearer "}

// NeverDelivered are the conditions of a retry under which a server cannot have seen the request.
const NeverDelivered = "connect-failure,refused-stream,reset-before-request"

// Knative's request headers, in the lower case that routes use.
const (
	// TagHeader lets a client choose a revision. It wins over a sticky cookie.
	TagHeader = "knative-serving-tag"
	// By these two the activator chooses a revision, of any namespace.
	RevisionHeader  = "knative-serving-revision"
	NamespaceHeader = "knative-serving-namespace"
	// OriginalHostHeader is what the queue-proxy gives the application as Host.
	OriginalHostHeader = "k-original-host"
)

// NotFromOutside are the headers that the public ports remove from every request. With the last, a
// queue-proxy would take the request for one that the activator has counted, and the autoscaler would miss it.
var NotFromOutside = []string{OriginalHostHeader, RevisionHeader, NamespaceHeader, "knative-serving-default-route", "k-proxy-request"}

// The headers by which a proxy describes its client.
const (
	ForwardedForHeader    = "x-forwarded-for"
	ForwardedHostHeader   = "x-forwarded-host"
	ForwardedPrefixHeader = "x-forwarded-prefix"
	RealIPHeader          = "x-real-ip"
)

// OnlyFromProxies are the others of that kind that web frameworks believe. The public ports remove them unless a proxy is trusted.
var OnlyFromProxies = []string{
	"forwarded", ForwardedHostHeader, "x-forwarded-port", ForwardedPrefixHeader, "x-forwarded-protocol",
	"x-forwarded-scheme", "x-forwarded-server", "x-forwarded-ssl", "x-forwarded-uri",
}

// UnknownClient is the address of a client whom a trusted proxy has not named in a way that can be read.
const UnknownClient = "0.0.0.0"

// Rule is the name by which a host tells the listener, and the access log, why it has refused a request with 403.
type Rule string

// The rules.
const (
	SourceRanges Rule = "allow-source-ranges"
	Closed       Rule = "closed"
	Issuer       Rule = "jwt-issuer"
	Audiences    Rule = "jwt-audiences"
	Claims       Rule = "jwt-claims"
)

// LimitHeader says on a 429 which kind of limit is spent.
const LimitHeader = "x-kourier-limit"

// UnavailableCluster is for requests whose backend is unusable. It answers 503. It has no slash, so it can be no tenant's.
const UnavailableCluster = "unavailable"

// MissingCluster is for the share of a route's requests that must get 500. No gateway is ever sent it.
const MissingCluster = "missing"
