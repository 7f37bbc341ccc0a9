package slots

import (
	"fmt"
	"testing"

	"github.com/kourier/kourier/internal/proxy"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/test/fixture"
)

func TestWhichCertificatesFitASlot(t *testing.T) {
	host, neighbour, distant := modelNames[0], modelNames[1], modelNames[5]
	for _, c := range []struct {
		what  string
		names []string
		fits  bool
	}{
		{"its host alone", []string{host}, true},
		{"also a name of another chain", []string{host, distant}, true},
		{"also a name of its chain", []string{host, neighbour}, false},
		{"also a wildcard", []string{host, "*.example.org"}, false},
		{"also what Envoy takes for a wildcard", []string{host, ".example.com"}, false},
		{"also a name with a final dot", []string{host, distant + "."}, false},
		{"its host in capitals", []string{"H" + host[1:]}, false},
		{"only another name", []string{distant}, false},
		{"only a common name", nil, false},
		{"many names", append(namesIn(2, 8), host), false},
	} {
		fixture.Equal(t, c.what, listing("s", "v", c.names...).fits(host, shapeFor(modelSlots)), c.fits)
	}
}

func TestAShapeHasRoomForItsCount(t *testing.T) {
	for _, count := range []int{1, 100, 1300, 10_000, config.MostCertificateSlots} {
		s, overflowing := shapeFor(count), 0
		used := make([]int, s.chains)
		for i := range count {
			if chain := s.chainOf(fmt.Sprintf("shop%d.example.org", i)); used[chain] == s.size {
				overflowing++
			} else {
				used[chain]++
			}
		}
		fixture.Equal(t, fmt.Sprint("under one in a thousand of ", count, " overflow"), overflowing <= count/1000, true)
		id := newSetID(s)
		parsed, ok := parseSetID(id.String())
		fixture.Equal(t, "the name is read back", ok && parsed == id, true)
	}
}

func TestSuggestion(t *testing.T) {
	literal, wildcard := map[string]*Content{}, listing("wildcard", "v", "*.example.com")
	for i := range 700 {
		name := fmt.Sprintf("h%d.example.com", i)
		literal[name] = listing(name, "v", name)
	}
	for _, c := range []struct{ literal, wildcard, present, want int }{{499, 200, 0, 0}, {500, 0, 0, 1000}, {700, 0, 0, 2000}, {700, 0, 700, 0}, {101, 0, 100, 1000}} {
		byName := map[string]string{}
		for i := range c.literal + c.wildcard {
			name := fmt.Sprintf("h%d.example.com", i)
			if byName[name] = name; i >= c.literal {
				byName[name] = wildcard.Secret
			}
		}
		plan := NewPlan(&config.Config{CertificateSlots: uint32(c.present)}, proxy.Certificates{ByName: byName})
		fixture.Equal(t, fmt.Sprintf("%+v", c), plan.Suggestion(func(secret string) (*Content, bool) {
			if secret == wildcard.Secret {
				return wildcard, false
			}
			return literal[secret], false
		}), c.want)
	}
}
