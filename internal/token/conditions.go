// Package token reads what a host asks of a JSON Web Token, and tells `kourier explain` whether one has it.
package token

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/pkg/envoy"
)

// maxChoices and maxDots bound what a gateway compares for each request.
const maxChoices, maxDots = 64, 8

// Condition is met by a token that has any of its choices.
type Condition []choice

type choice struct{ name, value string }

// ParseAudiences reads a list of audiences, of which a token needs one.
func ParseAudiences(text string) ([]Condition, error) {
	var condition Condition
	for _, audience := range typed.List(text) {
		if strings.ContainsAny(audience[:1], `["'`) || strings.EqualFold(audience, "or") {
			return nil, fmt.Errorf("%s is not an audience: put only commas between them", typed.Quote(audience))
		}
		condition = append(condition, choice{"aud", audience})
	}
	if len(condition) == 0 || len(condition) > maxChoices {
		return nil, fmt.Errorf("want 1 to %d audiences", maxChoices)
	}
	return []Condition{condition}, nil
}

// nextChoice captures a name, a value with or without quotes, and what ends it.
var nextChoice = regexp.MustCompile(`^([^\s=,]*[^\s=,!<>~])[ \t]*=[ \t]*(?:"([^"]+)"|([^\s=,"][^,\n]*?))(,?\s+(?i:and)\s|\s+(?i:or)(?:\s|$)|\s*?(?:,|\n|$))`)

// unclear finds a value that is probably a list, or has another condition in it.
var unclear = regexp.MustCompile(`^['\[]|\|\||&&|[\s;].*=`)

// ParseConditions reads name=value pairs. A comma, a new line or "and" separates conditions, and "or" the choices of one.
func ParseConditions(text string) (conditions []Condition, err error) {
	const separators = ", \t\r\n"
	var open Condition
	for count, rest := 0, strings.TrimLeft(text, separators); rest != "" || open != nil; count++ {
		match := nextChoice.FindStringSubmatch(rest)
		switch {
		case match == nil:
			return nil, fmt.Errorf("want a claim and its value, such as groups=admin, at %s", typed.Quote(rest))
		case unclear.MatchString(match[3]):
			return nil, fmt.Errorf("%s is not one value: put a comma or the word or between claims, or double quotes around it", typed.Quote(match[3]))
		case count == maxChoices:
			return nil, fmt.Errorf("want at most %d claims", maxChoices)
		case strings.Count(match[1], ".") > maxDots || slices.Contains(strings.Split(match[1], "."), ""):
			return nil, fmt.Errorf("%s is not the name of a claim: want at most %d dots, with text between them", typed.Quote(match[1]), maxDots)
		}
		open = append(open, choice{match[1], match[2] + match[3]})
		if !strings.EqualFold(strings.TrimSpace(match[4]), "or") {
			conditions, open = append(conditions, open), nil
		}
		rest = strings.TrimLeft(rest[len(match[0]):], separators)
	}
	if len(conditions) == 0 {
		return nil, errors.New("want a claim and its value, such as groups=admin")
	}
	return conditions, nil
}

// Claims returns every place where a choice may be found. A dot leads into an object, but the name at the
// top may have dots of its own, as in kubernetes.io.namespace and https://example.com/roles.
func (c Condition) Claims() (claims []envoy.Claim) {
	for _, choice := range c {
		parts := strings.Split(choice.name, ".")
		for top := 1; top <= len(parts); top++ {
			claims = append(claims, envoy.Claim{Path: append([]string{strings.Join(parts[:top], ".")}, parts[top:]...), Value: choice.value})
		}
	}
	return claims
}

// Describe shows how some conditions were understood.
func Describe(conditions []Condition) string {
	var all []string
	for _, condition := range conditions {
		var choices []string
		for _, choice := range condition {
			choices = append(choices, fmt.Sprintf("%s=%q", choice.name, choice.value))
		}
		all = append(all, strings.Join(choices, " or "))
	}
	return strings.Join(all, ", and ")
}
