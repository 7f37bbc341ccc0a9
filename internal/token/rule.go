package token

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/pkg/envoy"
)

// clockSkew is what Envoy allows a token's times.
const clockSkew = time.Minute

// Issuer is what a rule needs to know of an entry of jwt-issuers.
type Issuer struct {
	// Name is what annotations call it, and ID is the iss claim of its tokens.
	Name, ID string
	// Audiences are for the hosts that name none.
	Audiences Audiences
}

// Rule is what a host asks of a token.
type Rule struct {
	// Issuers are those that it accepts, of all that are Known.
	Issuers, Known []Issuer
	Conditions     []Condition
}

// Judge returns the status with which a gateway would refuse an Authorization header, and why, or else 0. It takes
// the token's signature on trust. keyless says, by their names, why some issuers have given no keys.
func (r Rule) Judge(authorization string, now time.Time, keyless map[string]string) (status int, why string) {
	if len(r.Issuers) == 1 && keyless[r.Issuers[0].Name] != "" {
		return http.StatusServiceUnavailable, keyless[r.Issuers[0].Name]
	}
	scheme, text, _ := strings.Cut(authorization, " ")
	if scheme != "Bearer" && scheme != "bearer" {
		return http.StatusUnauthorized, "the request has no bearer token in Authorization"
	}
	payload := payloadOf(text)
	if payload == nil {
		return http.StatusUnauthorized, "the bearer token is not a signed JSON Web Token"
	}
	issuer := IssuerOf(authorization)
	isIssuer := func(other Issuer) bool { return other.ID == issuer }
	unwanted := fmt.Sprintf("the token's issuer, %s, is not one that this host accepts", typed.Quote(issuer))
	// For a host with several issuers, a gateway first verifies the token of any that it knows.
	verifiers := r.Issuers
	if len(r.Issuers) > 1 {
		verifiers = r.Known
	}
	verifiers = slices.DeleteFunc(slices.Clone(verifiers), func(other Issuer) bool { return !isIssuer(other) })
	switch lapse := lapseOf(payload, now); {
	case len(verifiers) == 0:
		return http.StatusUnauthorized, unwanted
	case lapse != "":
		return http.StatusUnauthorized, lapse
	case !slices.ContainsFunc(verifiers, func(other Issuer) bool { return keyless[other.Name] == "" }):
		return http.StatusServiceUnavailable, keyless[verifiers[0].Name]
	case !slices.ContainsFunc(r.Issuers, isIssuer):
		return http.StatusForbidden, unwanted
	}
	for _, condition := range r.Conditions {
		if !slices.ContainsFunc(condition.Claims(), func(claim envoy.Claim) bool { return has(payload, claim) }) {
			return http.StatusForbidden, "the token lacks " + Describe([]Condition{condition})
		}
	}
	return 0, ""
}

// IssuerOf returns the iss claim of the token in an Authorization header, if it has one.
func IssuerOf(authorization string) string {
	_, text, _ := strings.Cut(authorization, " ")
	return payloadOf(text).GetFields()["iss"].GetStringValue()
}

// lapseOf says why a token's times make it invalid, if they do.
func lapseOf(payload *structpb.Struct, now time.Time) string {
	switch notBefore, expiry := timeOf(payload, "nbf"), timeOf(payload, "exp"); {
	case expiry.Unix() == 0:
		return "the token has no exp, and one that never expires is refused"
	case now.Add(clockSkew).Before(notBefore):
		return "the token is not valid before " + notBefore.Format(time.RFC3339)
	case now.Add(-clockSkew).After(expiry):
		return "the token expired at " + expiry.Format(time.RFC3339)
	default:
		return ""
	}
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
	if len(claim.Path) == 1 && slices.Contains(envoy.SpaceDelimitedClaims, claim.Path[0]) && found.GetStringValue() != "" {
		return slices.Contains(strings.Split(found.GetStringValue(), " "), claim.Value)
	}
	isValue := func(v *structpb.Value) bool {
		switch kind := v.GetKind().(type) {
		case *structpb.Value_StringValue:
			return kind.StringValue == claim.Value
		case *structpb.Value_BoolValue:
			return strings.EqualFold(strconv.FormatBool(kind.BoolValue), claim.Value)
		case *structpb.Value_NumberValue:
			number, is := envoy.NumberIn(claim.Value)
			return is && number == kind.NumberValue
		default:
			return false
		}
	}
	return isValue(found) || slices.ContainsFunc(found.GetListValue().GetValues(), isValue)
}
