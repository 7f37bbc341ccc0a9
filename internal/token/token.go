// Package token reads what a host asks of a JSON Web Token, and tells `kourier explain` whether one has it.
package token

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/pkg/config"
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

// clockSkew is what Envoy allows a token's times.
const clockSkew = time.Minute

// Rule is what a host asks of a token.
type Rule struct {
	// Issuers are those that it accepts, of all that are Known.
	Issuers, Known []config.Issuer
	Conditions     []Condition
}

// Judge returns the status with which a gateway would refuse an Authorization header, and why, or else 0.
// It takes the token's signature on trust: only gateways fetch keys.
func (r Rule) Judge(authorization string, now time.Time) (status int, why string) {
	scheme, text, _ := strings.Cut(authorization, " ")
	if scheme != "Bearer" && scheme != "bearer" {
		return http.StatusUnauthorized, "the request has no bearer token in Authorization"
	}
	payload := payloadOf(text)
	if payload == nil {
		return http.StatusUnauthorized, "the bearer token is not a signed JSON Web Token"
	}
	issuer := payload.GetFields()["iss"].GetStringValue()
	notBefore, expiry := timeOf(payload, "nbf"), timeOf(payload, "exp")
	isIssuer := func(other config.Issuer) bool { return other.ID == issuer }
	accepted, unwanted := slices.ContainsFunc(r.Issuers, isIssuer), fmt.Sprintf("the token's issuer, %s, is not one that this host accepts", typed.Quote(issuer))
	// For a host with several issuers, a gateway first verifies the token of any that it knows.
	verified := accepted || (len(r.Issuers) > 1 && slices.ContainsFunc(r.Known, isIssuer))
	switch {
	case !verified:
		return http.StatusUnauthorized, unwanted
	case now.Add(clockSkew).Before(notBefore):
		return http.StatusUnauthorized, "the token is not valid before " + notBefore.Format(time.RFC3339)
	case expiry.Unix() != 0 && now.Add(-clockSkew).After(expiry):
		return http.StatusUnauthorized, "the token expired at " + expiry.Format(time.RFC3339)
	case !accepted:
		return http.StatusForbidden, unwanted
	}
	for _, condition := range r.Conditions {
		if !slices.ContainsFunc(condition.Claims(), func(claim envoy.Claim) bool { return has(payload, claim) }) {
			return http.StatusForbidden, "the token lacks " + Describe([]Condition{condition})
		}
	}
	return 0, ""
}

func payloadOf(token string) *structpb.Struct {
	parts := strings.Split(token, ".")
	if len(parts) != 3 {
		return nil
	}
	payload := &structpb.Struct{}
	decoded, err := base64.RawURLEncoding.DecodeString(parts[1])
	if err != nil || protojson.Unmarshal(decoded, payload) != nil {
		return nil
	}
	return payload
}

func timeOf(payload *structpb.Struct, claim string) time.Time {
	return time.Unix(int64(payload.GetFields()[claim].GetNumberValue()), 0).UTC()
}

func has(payload *structpb.Struct, claim envoy.Claim) bool {
	found := structpb.NewStructValue(payload)
	for _, key := range claim.Path {
		found = found.GetStructValue().GetFields()[key]
	}
	if top := claim.Path[0]; len(claim.Path) == 1 && (top == "scope" || top == "scp") && found.GetStringValue() != "" {
		return slices.Contains(strings.Split(found.GetStringValue(), " "), claim.Value)
	}
	isValue := func(v *structpb.Value) bool {
		switch kind := v.GetKind().(type) {
		case *structpb.Value_StringValue:
			return kind.StringValue == claim.Value
		case *structpb.Value_BoolValue:
			return strconv.FormatBool(kind.BoolValue) == claim.Value
		case *structpb.Value_NumberValue:
			_, err := strconv.ParseInt(claim.Value, 10, 53)
			return err == nil && strconv.FormatFloat(kind.NumberValue, 'f', -1, 64) == claim.Value
		default:
			return false
		}
	}
	return isValue(found) || slices.ContainsFunc(found.GetListValue().GetValues(), isValue)
}
