// Package token reads what a host asks of a JSON Web Token, and tells `kourier explain` whether one has it.
package token

import (
	"cmp"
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

type choice struct {
	name, value string
	// doubtful means that the value may have been meant as several.
	doubtful bool
}

// nextChoice captures a name, a value with or without quotes, and what ends it.
var nextChoice = regexp.MustCompile(`^([^\s=,]*[^\s=,!<>~])[ \t]*=[ \t]*(?:"([^"]+)"|([^\s=,"][^,\n]*?))(,?\s+(?i:and)\s|\s+(?i:or)(?:\s|$)|\s*?(?:,|\n|$))`)

// ParseConditions reads name=value pairs. A comma, a new line or "and" separates conditions, and "or" the choices of one.
func ParseConditions(text string) (conditions []Condition, err error) {
	const separators = ", \t\r\n"
	var open Condition
	for count, rest := 0, strings.TrimLeft(text, separators); rest != "" || open != nil; count++ {
		match := nextChoice.FindStringSubmatch(rest)
		if match == nil {
			return nil, fmt.Errorf("want a claim and its value, such as groups=admin, at %s", typed.Quote(rest))
		}
		if count == maxChoices {
			return nil, fmt.Errorf("want at most %d claims", maxChoices)
		}
		name, quoted, bare := match[1], match[2], match[3]
		if err := cmp.Or(checkName(name), checkValue(name, quoted, bare)); err != nil {
			return nil, err
		}
		open = append(open, choice{name, quoted + bare, strings.Contains(bare, "|")})
		if !strings.EqualFold(strings.TrimSpace(match[4]), "or") {
			conditions, open = append(conditions, open), nil
		}
		rest = strings.TrimLeft(rest[len(match[0]):], separators)
	}
	if len(conditions) == 0 {
		return nil, errors.New("want a claim and its value, such as groups=admin")
	}
	return conditions, checkTogether(conditions)
}

// singleValued are the standard claims that are never a list.
var singleValued = []string{"sub", "iss", "azp", "client_id", "email", "email_verified", "preferred_username"}

// checkTogether refuses conditions that ask for two values of such a claim, as a comma does that was meant as "or".
func checkTogether(conditions []Condition) error {
	needed := map[string]string{}
	for _, condition := range conditions {
		first := condition[0]
		if len(condition) > 1 || !slices.Contains(singleValued, first.name) {
			continue
		}
		if other, twice := needed[first.name]; twice && other != first.value {
			return fmt.Errorf("a token has only one %s, and a comma asks for both values; put the word or between them", first.name)
		}
		needed[first.name] = first.value
	}
	return nil
}

// quotes are those of programs and of word processors.
const quotes = "\"'`“”„‘’"

func checkName(name string) error {
	switch {
	case strings.ContainsAny(name, quotes):
		return fmt.Errorf(`%s is not the name of a claim: quotes go around a value alone, as in groups="admin"`, typed.Quote(name))
	case strings.ContainsAny(name, "()[]{}*|;") || strings.HasPrefix(name, "$"):
		return fmt.Errorf("%s is not the name of a claim: write it plainly, as in realm_access.roles=ops, also for a list", typed.Quote(name))
	case strings.Count(name, ".") > maxDots || slices.Contains(strings.Split(name, "."), ""):
		return fmt.Errorf("%s is not the name of a claim: want at most %d dots, with text between them", typed.Quote(name), maxDots)
	default:
		return nil
	}
}

// several finds a value that is probably a list, or has another condition in it.
var several = regexp.MustCompile(`^[\[({]|\|\||&&|;|\s.*=`)

// checkValue refuses a value that would be compared as one text, and was hardly meant as that. It is either quoted or bare.
func checkValue(name, quoted, bare string) error {
	const unlessLiteral = "If the claim is just that text, put it in straight double quotes"
	ends := []rune(bare)
	switch {
	case slices.Contains(envoy.SpaceDelimitedClaims, name) && strings.Contains(quoted+bare, " "):
		return fmt.Errorf("%s is split at spaces, so write %[1]s=read, %[1]s=write for both, or put the word or between them", name)
	case bare == "":
		return nil
	case strings.Contains(bare, `"`) || strings.ContainsRune(quotes, ends[0]) || strings.ContainsRune(quotes, ends[len(ends)-1]):
		return fmt.Errorf("%s has stray quotes: only straight double ones may go around a value", typed.Quote(bare))
	case strings.Contains(bare, "*") || strings.ContainsRune("!<>~^$", ends[0]):
		return fmt.Errorf("%s would be compared letter for letter, since there are no wildcards, operators or variables. %s", typed.Quote(bare), unlessLiteral)
	// Auth0 and others write a subject as provider|id.
	case several.MatchString(bare) || (strings.Contains(bare, "|") && name != "sub"):
		return fmt.Errorf("%s is not one value: write groups=a or groups=b for either, and groups=a, groups=b for both. %s", typed.Quote(bare), unlessLiteral)
	default:
		return nil
	}
}

// Doubt says how a value was read that could have been meant otherwise, if there is one.
func Doubt(conditions []Condition) error {
	for _, choice := range slices.Concat(conditions...) {
		if choice.doubtful {
			return fmt.Errorf("takes %s as one text. If that is meant, put it in double quotes; for either subject, write sub=a or sub=b", typed.Quote(choice.value))
		}
	}
	return nil
}

// Claims returns every place where a choice may be found. A dot leads into an object, but one name on the way
// may have dots of its own, as in kubernetes.io.namespace and Keycloak's resource_access.shop.example.com.roles.
func (c Condition) Claims() (claims []envoy.Claim) {
	for _, choice := range c {
		parts := strings.Split(choice.name, ".")
		claims = append(claims, envoy.Claim{Path: parts, Value: choice.value})
		for start := range parts {
			for end := start + 2; end <= len(parts); end++ {
				path := slices.Concat(parts[:start], []string{strings.Join(parts[start:end], ".")}, parts[end:])
				claims = append(claims, envoy.Claim{Path: path, Value: choice.value})
			}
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
