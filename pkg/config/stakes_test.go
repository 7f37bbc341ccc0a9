package config_test

import (
	"fmt"
	"testing"

	"github.com/kourier/kourier/internal/policy"
	"github.com/kourier/kourier/test/fixture"
)

func TestANearMissOfAGuardKeepsItsLastGoodValue(t *testing.T) {
	for _, c := range []struct{ key, slip, value string }{
		{"policy-defaults", "policy-default", "- set: {extauthz: enabled}"},
		{"policy-defaults", "PolicyDefaults", "- set: {extauthz: enabled}"},
		{"jwt-issuers", "jwt-issuer", "- {name: a, issuer: a, jwks-uri: 'http://a'}"},
		{"extauthz-host", "ext_authz.hots", "auth:80"},
		{"trusted-hops-count", "trusted_hop_count", "1"},
		{"xds-allow-source-ranges", "xds-allow-source-range", "127.0.0.6"},
	} {
		loader := newLoader(t, nil)
		want := mustLoad(t, loader, data{c.key: c.value})
		got, problems := loader.Load(data{c.slip: c.value}, nil)
		same(t, c.slip, got, want)
		wantProblem(t, problems, c.slip, "looks like "+c.key)

		// Beside the key, or with no value, it has taken nothing away.
		got, problems = newLoader(t, nil).Load(data{c.key: c.value, c.slip: "x"}, nil)
		same(t, c.slip+" beside its key", got, want)
		wantProblem(t, problems, c.slip, "unknown key")
		got, _ = loader.Load(data{c.slip: " "}, nil)
		same(t, "an empty "+c.slip, got, mustLoad(t, newLoader(t, nil), nil))
	}
}

func TestOnlyAStartGuesses(t *testing.T) {
	for want, cases := range map[string][]data{
		"{[] false}": {
			{"retry-attempts": "many", "retry-atempts": "1"}, {"extauthz-protocol": "htp"}, {"xds-allow-source-ranges": "mesh"},
			{"policy-defaults": "- set: {rate-limit: lots}"},
		},
		"{[policy-defaults] true}": {
			{"policy-defaults": "- set:\n    response-headers: X-Frame-Options: DENY"}, {"policy-default": "- set: {}"},
			{"policy-defaults": "- set: {allow-source-ranges: 10/8}"},
		},
		"{[policy-defaults] false}":   {{"policy-defaults": "- {namespaces: [a], set: {allow-source-ranges: 10/8}}"}},
		"{[jwt-issuers] false}":       {{"jwt-issuers": "- {name: a}"}, {"jwt-issuers": "["}},
		"{[extauthz-host] true}":      {{"extauthz-host": "auth"}, {"extauthz-hots": "auth:80"}, {"extauthz-host": "auth:80", "extauthz-timeout": "soon"}},
		"{[trusted-hops-count] true}": {{"trusted-hops-count": "one"}},
		"{[certs-secret-name] false}": {{"certs-secret-name": "a b"}},
	} {
		for _, written := range cases {
			loader := newLoader(t, nil)
			loader.CheckPolicy = policy.CheckDefault
			for range 2 { // A guess must not pass for a last good value.
				loader.Load(written, nil)
				fixture.Equal(t, fmt.Sprint("the guesses for ", written), fmt.Sprint(loader.Guesses()), want)
			}
			mustLoad(t, loader, nil)
			loader.Load(written, nil)
			fixture.Equal(t, fmt.Sprint("the guesses after a good value, for ", written), len(loader.Guesses().Keys), 0)
		}
	}
}

func TestAFirstListThatIsNotYAMLClosesNothingOnARunningReplica(t *testing.T) {
	loader := newLoader(t, nil)
	want := mustLoad(t, loader, nil)
	got, problems := loader.Load(data{"policy-defaults": "- set:\n    response-headers: X-Frame-Options: DENY"}, nil)
	same(t, "after the edit", got, want)
	wantProblem(t, problems, "policy-defaults", "unusable")
}
