package typed

import (
	"regexp"
	"strings"
)

// The limits on the headers that an Ingress sets.
const (
	MaxHeaders         = 100
	MaxHeaderNameBytes = 256
	// MaxValueBytes is half of Envoy's limit, since each % is doubled. It is also the limit on an annotation.
	MaxValueBytes = 8192
)

// FramingHeaders could corrupt a connection that other tenants' requests share.
var FramingHeaders = []string{"host", "connection", "content-length", "keep-alive", "proxy-connection", "te", "transfer-encoding", "upgrade"}

var (
	portSuffix = regexp.MustCompile(`:(\d*|\*)$`)
	dnsName    = regexp.MustCompile(`^[a-z0-9_-]+(\.[a-z0-9_-]+)*$`)
	separators = strings.NewReplacer("_", "-", ".", "-")
)

// Host returns a host in lower case, with no port or final dot.
func Host(written string) string {
	host := strings.ToLower(strings.TrimSpace(written))
	if strings.Contains(host, ":") {
		host = portSuffix.ReplaceAllString(host, "")
	}
	return strings.TrimSuffix(host, ".")
}

// IsDNSName wants lower case, and no final dot.
func IsDNSName(host string) bool { return len(host) <= 253 && dnsName.MatchString(host) }

// Header returns a header's name in lower case, and both parts without the space around them.
func Header(name, value string) (string, string) {
	return strings.ToLower(strings.TrimSpace(name)), strings.Trim(value, " \t\r\n")
}

// SameInCGI reports whether CGI gives an application two headers as one variable, as it does x-user and x_user.
func SameInCGI(a, b string) bool { return separators.Replace(a) == separators.Replace(b) }
