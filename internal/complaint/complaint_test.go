package complaint

import (
	"slices"
	"strings"
	"testing"
)

func TestTheLikeliestSettingComesFirst(t *testing.T) {
	for message, want := range map[string]string{
		"Not supported field in StreamInfo: DOWNSTREAM_ADDRESS":                 "service-access-log-template",
		"cannot bind '192.0.2.1:8080': Cannot assign requested address":         "listen-ip-addresses",
		"Failed to initialize cipher suites NONE. The following ciphers were":   "cipher-suites",
		"Failed to load private key provider: cryptomb":                         "enable-cryptomb",
		"Incorrect configuration: %. Couldn't find valid command at position 0": "service-access-log-template",
	} {
		if got := Read(message, false).Settings; got[0] != want {
			t.Errorf("%q blames %q, want %s first", message, got, want)
		}
	}
}

func TestTheCipherSuitesAreReadFromALongMessage(t *testing.T) {
	suites := slices.Repeat([]string{"ECDHE-RSA-AES128-GCM-SHA256"}, 100)
	got := Read("Failed to initialize cipher suites "+strings.Join(suites, ":")+". The following ciphers were rejected", true)
	if !slices.Equal(got.CipherSuites, suites) || len(got.Text) > maxTextBytes {
		t.Errorf("got %d suites and %d bytes of text", len(got.CipherSuites), len(got.Text))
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
