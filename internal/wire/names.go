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
	// PayloadKey is where the token filter leaves a verified token's payload. Its header is under the name of the issuer.
	PayloadKey = "/payload"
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

// NotFromOutside are the headers that the public ports remove from a client's request.
var NotFromOutside = []string{OriginalHostHeader, RevisionHeader, NamespaceHeader}
