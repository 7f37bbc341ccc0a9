package generator

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// clockSkew spares a certificate that was issued just now by a machine whose clock is ahead.
const clockSkew = time.Minute

// joinNames keeps the names that a host could match, each between spaces. One string costs least, and is quick to search.
func joinNames(written []string) string {
	var names []string
	for _, name := range written {
		if name = strings.ToLower(name); isDNSName(strings.TrimPrefix(name, "*.")) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return " " + strings.Join(slices.Compact(names), " ") + " "
}

// Names returns the leaf's alternative names, sorted. Clients ignore its common name.
func (c *Certificate) Names() []string { return strings.Fields(c.names) }

// Covers reports whether a client that asks for a host, in lower case, finds it among the names.
// For a wildcard host, any name under it will do.
func (c *Certificate) Covers(host string) bool {
	if suffix, isWildcard := strings.CutPrefix(host, "*"); isWildcard {
		return c.names != "  " && strings.Contains(c.names, suffix+" ")
	}
	_, parent, _ := strings.Cut(host, ".")
	return strings.Contains(c.names, " "+host+" ") || strings.Contains(c.names, " *."+parent+" ")
}

// Mismatch describes the serving of the certificate for hosts that it does not cover.
func (c *Certificate) Mismatch(hosts ...string) Problem {
	instead := "it has no DNS alternative name, and clients ignore a common name"
	if names := c.Names(); len(names) > 0 {
		instead = "it is for " + firstFew(names)
	}
	return *problemf(CertificateMismatch, "the certificate in Secret %q is not for %s: %s", c.Secret, firstFew(hosts), instead)
}

// Lapse says why the certificate is not valid at some time, or else is nil.
func (c *Certificate) Lapse(now time.Time) *Problem {
	switch {
	case now.After(c.NotAfter):
		return problemf(CertificateExpired, "the certificate in Secret %q expired at %s", c.Secret, c.NotAfter.UTC().Format(time.RFC3339))
	case now.Add(clockSkew).Before(c.notBefore):
		return problemf(CertificateNotYetValid, "the certificate in Secret %q is not valid before %s", c.Secret, c.notBefore.UTC().Format(time.RFC3339))
	default:
		return nil
	}
}

func firstFew(names []string) string {
	const shown = 3
	if len(names) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
	}
	return strings.Join(names, ", ")
}
