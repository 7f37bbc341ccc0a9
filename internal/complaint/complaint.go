// Package complaint reads the English with which Envoy rejects an update. No other package does.
package complaint

import (
	"regexp"
	"strings"
)

const maxTextBytes = 1024

// Complaint is why a gateway rejected a resource.
type Complaint struct {
	// Text is one short line, with no private key in it.
	Text string
	// Settings are the keys of config-kourier that may be at fault if the resource is a listener, the likeliest first.
	Settings []string
	// CipherSuites is the list that Envoy could not use, if that is the fault.
	CipherSuites []string
}

// suspects has the settings that only Envoy can judge, and the words that mark its complaints about each.
// The access log's template comes again at the end: its complaints have no word in common, and
// withdrawing it costs no request.
var suspects = []struct {
	key   string
	words *regexp.Regexp
}{
	{"service-access-log-template", regexp.MustCompile(`(?i)streaminfo`)},
	{"listen-ip-addresses", regexp.MustCompile(`(?i)bind|address|socket`)},
	{"cipher-suites", regexp.MustCompile(`(?i)cipher`)},
	{"enable-cryptomb", regexp.MustCompile(`(?i)cryptomb`)},
	{"service-access-log-template", regexp.MustCompile(``)},
}

var (
	cipherSuites = regexp.MustCompile(`cipher suites (\S+)\.`)
	// Envoy follows its complaint about a malformed message with a dump of it, which for a secret has the key.
	dump = regexp.MustCompile(`(?s)(\n|-----).*`)
)

// Read makes sense of the message in a gateway's rejection.
func Read(message string, aboutSecret bool) Complaint {
	if aboutSecret {
		message = dump.ReplaceAllString(message, "")
	}
	short := strings.ToValidUTF8(message[:min(len(message), maxTextBytes)], "")
	c := Complaint{Text: strings.Join(strings.Fields(short), " ")}
	for _, suspect := range suspects {
		if suspect.words.MatchString(c.Text) {
			c.Settings = append(c.Settings, suspect.key)
		}
	}
	if match := cipherSuites.FindStringSubmatch(message); match != nil {
		c.CipherSuites = strings.Split(match[1], ":")
	}
	return c
}

// Names reports whether a message blames a resource by name, as Envoy's do for clusters and listeners.
func Names(message, resource string) bool {
	return strings.Contains(message, " "+resource+":") || strings.Contains(message, `name: "`+resource+`"`)
}
