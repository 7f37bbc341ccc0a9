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
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/envoy"
)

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
