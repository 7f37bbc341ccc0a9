package xds

import (
	"fmt"
	"testing"

	"github.com/kourier/kourier/internal/proxy"
	"github.com/kourier/kourier/internal/wire"
	"github.com/kourier/kourier/test/fixture"
)

func fetched(name, keys string, state KeysState) Issuer {
	return Issuer{IssuerKeys: proxy.IssuerKeys{Name: name, ID: "https://" + name, Keys: keys}, Source: "discovery", State: state}
}

func TestAGatewayKeepsTheKeysThatThisReplicaCannotBetter(t *testing.T) {
	moved, pasted, another := fetched("b", "b2", Current), fetched("b", "b2", Current), fetched("a", "", Failed)
	renamed := fetched("a", "", Unfetched)
	renamed.Name = "z"
	moved.Source, pasted.Source, another.ID = "elsewhere", "", "https://another"
	has := keysVersion([]Issuer{fetched("a", "a1", Current), fetched("b", "b1", Current)})
	for name, c := range map[string]struct {
		version     string
		keepsRoutes bool
		ours        []Issuer
		want        string
	}{
		"one issuer is down":         {has, false, []Issuer{fetched("a", "", Failed), fetched("b", "b2", Current), fetched("c", "", Failed)}, "a=a1 b=b2 c= "},
		"ours may be older":          {has, false, []Issuer{fetched("a", "a0", Failed)}, "a=a1 "},
		"renamed":                    {has, false, []Issuer{renamed}, "z=a1 "},
		"a new gateway":              {"", false, []Issuer{fetched("a", "a0", Failed)}, "a=a0 "},
		"another issuer by its name": {has, false, []Issuer{another}, "a= "},
		"routes in doubt":            {has, true, []Issuer{fetched("b", "b2", Current), fetched("c", "c1", Current)}, "a=a1 b=b2 "},
		"a source in doubt":          {has, true, []Issuer{fetched("a", "a0", Failed), moved, pasted}, "a=a1 b=b1 "},
		"in doubt, and not ours":     {"12ab", true, []Issuer{fetched("a", "a1", Current)}, "nothing"},
	} {
		for _, delta := range []bool{true, false} {
			s, first := &stream{delta: delta, withheld: Doubts{Routes: c.keepsRoutes}}, request{version: c.version}
			if delta {
				first = request{versions: map[string]string{wire.TokenFilter: c.version}}
			}
			s.noteKeys(first)
			got := "nothing"
			if s.withGatewaysKeys(c.ours) != nil {
				got = ""
				for _, issuer := range s.keys {
					got += fmt.Sprint(issuer.Name, "=", issuer.Keys, " ")
				}
			}
			fixture.Equal(t, name, got, c.want)
		}
	}
}
