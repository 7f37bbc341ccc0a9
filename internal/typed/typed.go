// Package typed reads values the way people type them into ConfigMaps and annotations.
package typed

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/agnivade/levenshtein"
	"golang.org/x/net/http/httpguts"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Bool accepts the spellings of yes and no that YAML and Knative use, in any case.
func Bool(text string) (bool, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "t", "1", "yes", "on", "enabled":
		return true, nil
	case "false", "f", "0", "no", "off", "disabled":
		return false, nil
	}
	return false, errors.New("want true or false")
}

// Count reads a whole number between least and most.
func Count(text string, least, most uint32) (uint32, error) {
	n, err := strconv.ParseUint(strings.TrimSpace(text), 10, 32)
	if err != nil || n < uint64(least) || n > uint64(most) {
		return 0, fmt.Errorf("want a whole number from %d to %d", least, most)
	}
	return uint32(n), nil
}

// Duration reads a duration of up to a year. A bare number counts in unit, or is refused if unit is empty.
func Duration(text, unit string) (time.Duration, error) {
	text = strings.ToLower(strings.ReplaceAll(text, " ", ""))
	if strings.Trim(text, "0123456789.") == "" {
		text += unit
	}
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 || d > 365*24*time.Hour {
		return 0, errors.New("want a duration such as 30s or 5m")
	}
	return d, nil
}

// Bytes reads a size between least and most, in the units of Kubernetes, with or without a final B.
func Bytes(text, least, most string) (int64, error) {
	text = strings.TrimSuffix(strings.ReplaceAll(text, " ", ""), "B")
	if number, isKilo := strings.CutSuffix(text, "K"); isKilo {
		text = number + "k"
	}
	// An exponent could cost without bound to compute, and nobody means millibytes by 4m.
	if !strings.ContainsAny(text, "eEmun") {
		if size, err := resource.ParseQuantity(text); err == nil && size.Cmp(resource.MustParse(least)) >= 0 && size.Cmp(resource.MustParse(most)) <= 0 {
			return size.Value(), nil
		}
	}
	return 0, fmt.Errorf("want a number of bytes from %s to %s, such as 65536 or 4Mi", least, most)
}

// Choice returns the one of choices that text names, in any case.
func Choice[T ~string](text string, choices ...T) (T, error) {
	for _, choice := range choices {
		if strings.EqualFold(strings.TrimSpace(text), string(choice)) {
			return choice, nil
		}
	}
	return "", fmt.Errorf("want one of %q", choices)
}

// note matches a note, or the double quotes that protect a # from being taken for one.
var note = regexp.MustCompile(`(?m)"[^"\n]*"|(^[ \t]*|[ \t,])#.*$|^[ \t]*-[ \t]+`)

// WithoutNotes removes what YAML would, had the text not been a string: a # at the start of a line or after a space, with
// the rest of that line, and the hyphen before an item. It returns the notes that follow an item too.
func WithoutNotes(text string) (bare string, notes []string) {
	if !strings.Contains(text, "#") && !strings.Contains(text, "- ") {
		return strings.TrimSpace(text), nil
	}
	bare = note.ReplaceAllStringFunc(text, func(found string) string {
		if strings.HasPrefix(found, `"`) {
			return found
		}
		notes = append(notes, found)
		return ""
	})
	return strings.TrimSpace(bare), slices.DeleteFunc(notes, func(n string) bool { return strings.Contains("\n"+text, "\n"+n) })
}

// SeemsJoined reports whether a note holds another. YAML's > joins lines, so "a # one b # two" may well have been two items.
func SeemsJoined(note string) bool { return strings.Count(note, " # ") > 1 }

// List splits at commas and white space, and drops empty items. It drops notes too, if the text has kept its lines.
func List(text string) []string {
	if bare, notes := WithoutNotes(text); strings.Contains(strings.TrimSpace(text), "\n") && !slices.ContainsFunc(notes, SeemsJoined) {
		text = bare
	}
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

// Tokens reads a list of header or method names.
func Tokens(text string) ([]string, error) {
	tokens := List(text)
	for _, token := range tokens {
		if !httpguts.ValidHeaderFieldName(token) {
			return nil, fmt.Errorf("%s is not a name that HTTP allows", Quote(token))
		}
	}
	return tokens, nil
}

// Ranges reads a list of IP addresses and CIDRs, which must not be empty.
func Ranges(text string) (ranges []netip.Prefix, err error) {
	for _, item := range List(text) {
		prefix, err := netip.ParsePrefix(item)
		if address, addressErr := netip.ParseAddr(item); addressErr == nil && address.Zone() == "" {
			prefix, err = address.Prefix(address.BitLen())
		}
		if err != nil {
			return nil, fmt.Errorf("%s is not an address or a CIDR such as 203.0.113.0/24", Quote(item))
		}
		// A server sees an IPv4 client as such, even on an IPv6 socket.
		const mappedBits = 96
		if prefix.Addr().Is4In6() && prefix.Bits() >= mappedBits {
			prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-mappedBits)
		}
		ranges = append(ranges, prefix.Masked())
	}
	if len(ranges) == 0 {
		return nil, errors.New("want an address or a CIDR such as 203.0.113.0/24")
	}
	return ranges, nil
}

// Nearest returns the known name that is fewest edits away from name.
func Nearest(name string, known []string) string {
	name = name[:min(len(name), 256)]
	return slices.MinFunc(known, func(a, b string) int {
		return levenshtein.ComputeDistance(name, a) - levenshtein.ComputeDistance(name, b)
	})
}

// Suggestion ends a message about an unknown name with the nearest known one, behind a prefix.
// It is empty unless two thirds of the names agree, or they are a slip apart: a far name would mislead.
func Suggestion(name, prefix string, known []string) string {
	nearest := Nearest(name, known)
	longer := max(len(name), len(nearest))
	if longer > 2*len(nearest) || levenshtein.ComputeDistance(name, nearest) > max(longer/3, min(2, longer/2)) {
		return ""
	}
	return "; the nearest known one is " + prefix + nearest
}

// IsSlip reports whether two names are at most two edits apart, as they are if two letters have changed places.
func IsSlip(name, known string) bool {
	const most = 2
	return max(len(name)-len(known), len(known)-len(name)) <= most && levenshtein.ComputeDistance(name, known) <= most
}

// Quote makes a user's text safe and short enough for a message.
func Quote(text string) string {
	const most = 256
	if len(text) > most {
		return strconv.Quote(text[:most]) + "..."
	}
	return strconv.Quote(text)
}

var query = regexp.MustCompile(`\?[^\s"]+`)

// WithoutQueries shortens the URLs in a message, since a query may hold a secret.
func WithoutQueries(text string) string { return query.ReplaceAllString(text, "?...") }

// FirstFew lists so many names for a message, and counts the rest.
func FirstFew(names []string, shown int) string {
	if len(names) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
	}
	return strings.Join(names, ", ")
}

// Into stores a parser's result in field, unless it failed.
func Into[T any](field *T) func(T, error) error {
	return func(value T, err error) error {
		if err == nil {
			*field = value
		}
		return err
	}
}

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
