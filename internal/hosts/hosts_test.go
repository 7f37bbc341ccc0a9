package hosts

import (
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

func owner(name string) types.NamespacedName {
	return types.NamespacedName{Namespace: "ns", Name: name}
}

var (
	prize    = []string{"prize"}
	old, now = time.Unix(1, 0), time.Unix(2, 0)
)

func TestTheHolderDoesNotDependOnTheOrderOfClaims(t *testing.T) {
	for name, c := range map[string]struct {
		a, b Claim
		want string
	}{
		"the name breaks a tie":     {Claim{Hosts: prize}, Claim{Hosts: prize}, "a"},
		"age comes before name":     {Claim{Hosts: prize, Created: now}, Claim{Hosts: prize, Created: old}, "b"},
		"proof comes before age":    {Claim{Hosts: prize, Created: old}, Claim{Hosts: prize, Proof: Proof{Hosts: prize}, Created: now}, "b"},
		"proof of another host":     {Claim{Hosts: prize}, Claim{Hosts: prize, Proof: Proof{Hosts: []string{"other"}}}, "a"},
		"proof without a claim":     {Claim{Hosts: []string{"other"}, Proof: Proof{Hosts: prize}}, Claim{Hosts: prize}, "b"},
		"age, when both are proved": {Claim{Hosts: prize, Proof: Proof{Hosts: prize}, Created: now}, Claim{Hosts: prize, Proof: Proof{Hosts: prize}, Created: old}, "b"},
	} {
		forwards, backwards := NewRegistry(), NewRegistry()
		forwards.Claim(owner("a"), c.a)
		forwards.Claim(owner("b"), c.b)
		backwards.Claim(owner("b"), c.b)
		backwards.Claim(owner("a"), c.a)
		if first, second := forwards.Holder("prize"), backwards.Holder("prize"); first != owner(c.want) || second != first {
			t.Errorf("%s: the holders are %s and %s, want %s", name, first, second, c.want)
		}
	}
}

func TestAClaimReturnsWhomItAffects(t *testing.T) {
	r := NewRegistry()
	for _, step := range []struct {
		what, owner      string
		claim            Claim
		affected, holder string
		contested        bool
	}{
		{"a free host", "b", Claim{Hosts: prize}, "b", "b", false},
		{"the same claim, now proved", "b", Claim{Hosts: prize, Proof: Proof{Hosts: prize}}, "", "b", false},
		{"a bystander", "z", Claim{Hosts: []string{"other"}}, "z", "b", false},
		{"a rival", "a", Claim{Hosts: prize}, "b", "b", true},
		{"the rival again", "a", Claim{Hosts: prize}, "", "b", true},
		{"a second rival", "c", Claim{Hosts: prize}, "b", "b", true},
		{"the proof is lost", "b", Claim{Hosts: prize}, "a b c", "a", true},
		{"a rival leaves", "c", Claim{}, "", "a", true},
		{"the holder leaves", "a", Claim{}, "b", "b", false},
		{"the last one leaves", "b", Claim{}, "", "", false},
		{"the bystander leaves", "z", Claim{}, "", "", false},
	} {
		var affected []string
		for _, name := range r.Claim(owner(step.owner), step.claim) {
			affected = append(affected, name.Name)
		}
		slices.Sort(affected)
		if got := strings.Join(affected, " "); got != step.affected || r.Holder("prize").Name != step.holder || r.Contested("prize") != step.contested {
			t.Fatalf("it affects %q, %q holds the host and contested is %t; want %+v", got, r.Holder("prize").Name, r.Contested("prize"), step)
		}
	}
	if len(r.claims)+len(r.claimants) > 0 {
		t.Errorf("%+v is left", r)
	}
}
