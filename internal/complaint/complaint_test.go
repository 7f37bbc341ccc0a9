package complaint

import (
	"slices"
	"strings"
	"testing"
)

func TestOnlyEnvoysOwnWordsPointToASetting(t *testing.T) {
	for message, want := range map[string]string{
		"Not supported field in StreamInfo: DOWNSTREAM_ADDRESS":                  Template,
		"Incorrect configuration: cannot bind %. Couldn't find valid command":    Template,
		"More than 1 alternative header specified in token: cipher?socket?":      Template,
		"DOWNSTREAM_REMOTE_ADDRESS does not take any parameters or subcommand":   Template,
		"cannot bind '192.0.2.1:8080': Cannot assign requested address":          Addresses,
		"error adding listener: 'a' has duplicate address '[::]:80' as existing": Addresses,
		"Failed to initialize cipher suites STREAMINFO:ADDRESS. The following":   CipherSuites,
		"Failed to load private key provider: cryptomb":                          CryptoMB,
		"Multi-buffer CPU instructions not available.":                           CryptoMB,
		"Failed to load certificate chain from <inline>":                         "",
	} {
		if got := Read("Error adding/updating listener(s) listener_8080: "+message, false).Setting; got != want {
			t.Errorf("%q blames %q, want %q", message, got, want)
		}
	}
}

func TestTheCipherSuitesAreReadFromALongMessage(t *testing.T) {
	suites := append(slices.Repeat([]string{"ECDHE-RSA-AES128-GCM-SHA256"}, 200), "TWO\nLINES")
	message := "Failed to initialize cipher suites " + strings.Join(suites, ":") + ". The following ciphers were rejected"
	for _, message := range []string{message, message[:4096] + "...(truncated)"} {
		if got := Read(message, true); !got.Quotes(suites) || got.Quotes(suites[:1]) || len(got.Text) > maxTextBytes {
			t.Errorf("got the suites %q and %d bytes of text", got.suites, len(got.Text))
		}
	}
}

func TestTheTextIsOneLineWithNoKey(t *testing.T) {
	for _, c := range []struct {
		message     string
		aboutSecret bool
		want        string
	}{
		{"bad  listener:\n  name: \"a\"", false, `bad listener: name: "a"`},
		{"bad secret:\n  private_key: \"abc\"", true, "bad secret:"},
		{`bad secret: key: "-----BEGIN PRIVATE KEY-----abc"`, true, `bad secret: key: "`},
	} {
		if got := Read(c.message, c.aboutSecret).Text; got != c.want {
			t.Errorf("%q gives %q, want %q", c.message, got, c.want)
		}
	}
}

func TestANameIsNotMistakenForItsPrefix(t *testing.T) {
	const message = "Error adding/updating cluster(s) ns/app-2: bad"
	if !Names(message, "ns/app-2") || Names(message, "ns/app") {
		t.Error("want only ns/app-2 to be named")
	}
}
