package typed

import (
	"strings"
	"testing"
	"time"
)

func TestDuration(t *testing.T) {
	for _, c := range []struct {
		text, unit string
		want       time.Duration
		refused    bool
	}{
		{"1 M", "s", time.Minute, false}, {"1.5", "s", 1500 * time.Millisecond, false}, {"0", "", 0, false},
		{"30", "", 0, true}, {"-1s", "", 0, true}, {"9000h", "", 0, true}, {"1d", "s", 0, true},
		{"5n", "s", 0, true}, {"1m30", "ms", 0, true},
	} {
		if got, err := Duration(c.text, c.unit); got != c.want || (err != nil) != c.refused {
			t.Errorf("%+v gives %v, %v", c, got, err)
		}
	}
}

func TestQuoteIsShortAndOnOneLine(t *testing.T) {
	if got := Quote("a\n" + strings.Repeat("b", 1000)); len(got) > 300 || !strings.HasPrefix(got, `"a\nb`) || !strings.HasSuffix(got, "...") {
		t.Errorf("got %s", got)
	}
}

func TestAListLosesItsNotesOnlyIfItHasKeptItsLines(t *testing.T) {
	for text, want := range map[string]string{
		"a # one\n  # b # two\nc # see #3": "a c",
		"a # one b\n":                      "a # one b",
		"a # one b # two\nc":               "a # one b # two c",
	} {
		if got := strings.Join(List(text), " "); got != want {
			t.Errorf("%q has the items %q, want %q", text, got, want)
		}
	}
}
