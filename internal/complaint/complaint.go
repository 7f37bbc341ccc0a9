// Package complaint reads the English with which Envoy rejects an update. No other package does.
package complaint

import (
	"regexp"
	"strings"
)

const maxTextBytes = 1024

// The keys of config-kourier that only Envoy can judge.
const (
	Template     = "service-access-log-template"
	Addresses    = "listen-ip-addresses"
	CipherSuites = "cipher-suites"
	CryptoMB     = "enable-cryptomb"
)

// Complaint is why a gateway rejected a resource.
type Complaint struct {
	// Text is one short line, with no private key in it.
	Text string
	// Cause is the first line, without the name of a listener. It is the same when a fault is reported again.
	Cause string
	// Setting is the key that is at fault, if any. Guessed means that nothing points to it but the lack of another suspect.
	Setting string
	Guessed bool

	// suites is the list that Envoy could not use, or with suitesCut the start of it.
	suites    string
	suitesCut bool
}

// suspects has the words that mark the complaints about each setting. They are in lower case where a template's
// commands, which some complaints start with, have them in capitals.
var suspects = []struct {
	key   string
	words *regexp.Regexp
}{
	{Template, regexp.MustCompile(`StreamInfo|^Incorrect configuration`)},
	{CipherSuites, regexp.MustCompile(`^Failed to initialize cipher suites`)},
	{CryptoMB, regexp.MustCompile(`cryptomb|private key (provider|method)|Multi-buffer`)},
	{"", regexp.MustCompile(`certificate|private key|TLS context`)},
	{Addresses, regexp.MustCompile(`bind|address|socket|^cannot listen|^error (adding|updating) listener`)},
}

var (
	listenerName = regexp.MustCompile(`^Error adding/updating listener\(s\) \S+: `)
	// quotation is where Envoy's own words may end, and those of a user begin.
	quotation    = regexp.MustCompile(`(?s)[:'"%].*`)
	cipherSuites = regexp.MustCompile(`(?s)^Failed to initialize cipher suites (.*?)(\. The|\.\.\.\(truncated\)|$)`)
	// Envoy follows its complaint about a malformed message with a dump of it, which for a secret has the key.
	dump = regexp.MustCompile(`(?s)(\n|-----).*`)
)

// Read makes sense of the message in a gateway's rejection.
func Read(message string, aboutSecret bool) Complaint {
	var c Complaint
	if match := cipherSuites.FindStringSubmatch(listenerName.ReplaceAllString(message, "")); match != nil {
		c.suites, c.suitesCut = match[1], match[2] != ". The"
	}
	if aboutSecret {
		message = dump.ReplaceAllString(message, "")
	}
	short := strings.ToValidUTF8(message[:min(len(message), maxTextBytes)], "")
	c.Text = strings.Join(strings.Fields(short), " ")
	c.Cause, _, _ = strings.Cut(listenerName.ReplaceAllString(short, ""), "\n")

	ownWords := quotation.ReplaceAllString(c.Cause, "")
	for _, suspect := range suspects {
		if suspect.words.MatchString(ownWords) {
			if !aboutSecret || suspect.key == CipherSuites || suspect.key == CryptoMB {
				c.Setting = suspect.key
			}
			return c
		}
	}
	if !aboutSecret {
		// The template's other complaints have no word in common, and withdrawing it costs no request.
		c.Setting, c.Guessed = Template, true
	}
	return c
}

// Quotes reports whether these are the cipher suites that Envoy could not use.
func (c Complaint) Quotes(suites []string) bool {
	list := strings.Join(suites, ":")
	return list == c.suites || (c.suitesCut && strings.HasPrefix(list, c.suites))
}

// Names reports whether a message blames a resource by name, as Envoy's do for clusters and listeners.
func Names(message, resource string) bool {
	return strings.Contains(message, " "+resource+":") || strings.Contains(message, `name: "`+resource+`"`)
}

// IsCut reports whether Envoy has left out the end of a long message, which may have named more resources.
func IsCut(message string) bool { return strings.HasSuffix(message, "...(truncated)") }

// About returns the line of a message about several listeners that Names one of them, from after that name.
func About(message, listener string) string {
	_, rest, _ := strings.Cut(message, " "+listener+": ")
	line, _, _ := strings.Cut(rest, "\n")
	return line
}
