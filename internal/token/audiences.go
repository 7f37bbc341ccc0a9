package token

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kourier/kourier/internal/typed"
)

// AnyAudience stands alone in a list, and accepts a token whomever it was made for.
const AnyAudience = "*"

// Audiences are those of which a token needs one. An empty list names none.
type Audiences []string

// ParseAudiences reads a list that is not empty.
func ParseAudiences(text string) (Audiences, error) {
	audiences := Audiences(typed.List(text))
	if len(audiences) == 0 || len(audiences) > maxChoices {
		return nil, fmt.Errorf("want 1 to %d audiences", maxChoices)
	}
	for _, audience := range audiences {
		switch {
		case strings.ContainsAny(audience, quotes+";|") || strings.ContainsAny(audience[:1], "[({<$") || strings.HasPrefix(audience, "aud=") ||
			strings.EqualFold(audience, "or") || strings.EqualFold(audience, "and"):
			return nil, fmt.Errorf("%s is not an audience: write them plainly, with only commas between them", typed.Quote(audience))
		case strings.Contains(audience, AnyAudience) && !audiences.AreAny():
			return nil, errors.New("there are no wildcards, but for a * that stands alone and accepts any audience")
		}
	}
	return audiences, nil
}

// AreAny reports whether the list is AnyAudience.
func (a Audiences) AreAny() bool { return slices.Equal(a, Audiences{AnyAudience}) }

// Conditions returns what a token must hold for a list that is not empty.
func (a Audiences) Conditions() []Condition {
	if a.AreAny() {
		return nil
	}
	var condition Condition
	for _, audience := range a {
		condition = append(condition, choice{name: "aud", value: audience})
	}
	return []Condition{condition}
}

// OwnAudiences returns what makes the tokens of each of some issuers have one of that issuer's audiences. Those with one ID must have the same.
func OwnAudiences(issuers []Issuer) (conditions []Condition) {
	for _, issuer := range issuers {
		for _, condition := range issuer.Audiences.Conditions() {
			for _, other := range issuers {
				if other.ID != issuer.ID {
					condition = append(condition, choice{name: "iss", value: other.ID})
				}
			}
			conditions = append(conditions, condition)
		}
	}
	return conditions
}
