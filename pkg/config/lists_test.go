package config_test

import (
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/go-jose/go-jose/v4"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kourier/kourier/internal/policy"
	"github.com/kourier/kourier/test/fixture"
)

func issuerNames(c cfg) (names string) {
	for _, issuer := range c.Issuers {
		names += issuer.Name + "=" + issuer.ID + " "
	}
	return names
}

func TestIssuersAsPeopleWriteThem(t *testing.T) {
	jwks := fixture.NewSigner("i").JWKS()
	want := mustLoad(t, newLoader(t, nil), data{"jwt-issuers": "- {name: a, issuer: i, jwks: '" + jwks + "'}"})
	for _, text := range []string{
		"- name: a\n  issuer: i\n  jwks: " + jwks,
		"---\r\n- Name: ' A '\r\n  ISSUER: i\r\n  jwks: |\r\n    " + jwks + "\r\n---\r\n",
		`[{"name": "a", "issuer": "i", "jwks": ` + jwks + "}]",
		"- name: a\n  issuer: i\n  jwks: " + strings.NewReplacer(`":`, ": ", `"`, "", "]", ", {kty: OKP, crv: X25519, x: AA}]").Replace(jwks) + "\n-\n",
	} {
		same(t, text, mustLoad(t, newLoader(t, nil), data{"jwt-issuers": text}), want)
	}
}

func TestAnIssuerNeedsOnlyItsURL(t *testing.T) {
	for fields, want := range map[string]string{
		"":                       "[] 15s",
		"cache-duration: 5m":     "[] 15s",
		"cache-duration: 2s":     "[] 2s",
		"audiences: [web, shop]": "[web shop] 15s",
		"Audiences: 'web, shop'": "[web shop] 15s",
		"audiences: '*'":         "[*] 15s",
	} {
		got := mustLoad(t, newLoader(t, nil), data{"jwt-issuers": "- name: a\n  issuer: https://a.test/\n  " + fields}).Issuers[0]
		fixture.Equal(t, fields, fmt.Sprint(got.Audiences, got.Refresh), want)
	}
}

func TestABadIssuerCostsOnlyItself(t *testing.T) {
	const good = "- {name: good, issuer: g, jwks-uri: 'http://g/keys'}\n"
	set := func(key jose.JSONWebKey) string {
		return string(fixture.Must(json.Marshal(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{key}})))
	}
	private := set(jose.JSONWebKey{Key: fixture.NewCertificate("a").Key})
	for entry, cause := range map[string]string{
		`{name: a, issuer: "'https://a'"}`:                                    "no quotes or wildcards",
		"{name: a, issuer: 'https://$HOST/a'}":                                "no quotes or wildcards",
		"{name: a, issuer: 'https://a/.well-known/openid-configuration?p=b'}": "ends before",
		"{name: a, issuer: 'https://*.a'}":                                    "no quotes or wildcards",
		"{name: a, issuer: 'https://a/{tenantid}/v2.0'}":                      "no quotes or wildcards",
		"{name: a, issuer: 'https://a, https://b'}":                           "an entry for each",
		"{name: a, issuer: 'https://a/.well-known/openid-configuration'}":     "ends before",
		"{name: a, issuer: 'https://a', audiences: 'web;shop'}":               "not an audience",
		"{name: a, issuer: 'https://a', audiences: ['my app']}":               "one in each item",
		"{name: a, issuer: 'https://a', audiences: none}":                     "leave it out",
		"{name: a, issuer: 'https://a', audiences: []}":                       "1 to 64",
		"{name: a, issuer: 'https://a', audience: web}":                       "nearest known one is audiences",
		"{name: a, issuer: i}":                                                "either jwks-uri or jwks",
		"{name: a, jwks-uri: 'http://a'}":                                     "iss claim",
		"{name: a, issuer: i, jwks_uri: 'http://a'}":                          "jwks_uri",
		"{name: a, issuer: i, jwks-uri: 'file:///keys'}":                      "not an https or http URL",
		"{name: a, issuer: i, jwks-uri: 'http://u:hidden@a'}":                 "no user name",
		"{name: a, issuer: i, jwks: '{}'}":                                    "no signing key",
		"{name: a, issuer: i, jwks: " + private + "}":                         "private",
		"{name: a, issuer: i, jwks: {keys: [{kty: oct, k: hidden}]}}":         "shared",
		"{name: a, issuer: i, jwks: " + set(jose.JSONWebKey{Key: &fixture.Must(rsa.GenerateKey(rand.Reader, 1024)).PublicKey}) + "}": "2,048",
	} {
		loader := newLoader(t, nil)
		got, problems := loader.Load(data{"jwt-issuers": good + "- " + entry}, nil)
		wantProblem(t, problems, "jwt-issuers", cause)
		fixture.Equal(t, "the issuers beside "+entry, issuerNames(got), "good=g ")
		fixture.Equal(t, "a secret is quoted", strings.Contains(problems[0].Message, "hidden") || strings.Contains(problems[0].Message, `"d"`), false)

		mustLoad(t, loader, data{"jwt-issuers": good + "- {name: a, issuer: last, jwks-uri: 'http://a'}"})
		got, _ = loader.Load(data{"jwt-issuers": good + "- " + entry}, nil)
		fixture.Equal(t, "the issuers after a good value", issuerNames(got), "good=g a=last ")
	}
}

func describeDefaults(c cfg) (text string) {
	for _, d := range c.PolicyDefaults {
		if d.Fault != "" {
			text += fmt.Sprint("refuse", d.Namespaces, "; ")
		} else {
			text += fmt.Sprint(d.Set, d.Namespaces, "; ")
		}
	}
	return text
}

func TestABadDefaultKeepsItsLastGoodValueOrRefuses(t *testing.T) {
	const other, before = "- {set: {rate-limit: 1/s}}\n", "- {namespaces: [a], set: {allow-source-ranges: 10.0.0.0/8}}"
	for entry, want := range map[string]string{
		"{namespaces: [a], set: {allow-source-ranges: 10/8}}":    "refuse[a]",
		"{namespaces: [a], set: {allow-source-ranges: }}":        "refuse[a]",
		"{namespaces: [a.*], set: {allow-source-ranges: '::1'}}": "refuse[]",
		"{namespaces: [a], set: {jwt-issuer: unknown}}":          "refuse[a]",
		"{namespaces: [a], set: {alow-source-ranges: '::1'}}":    "refuse[a]",
		"{namespaces: [a], set: {extauthz: perhaps}}":            "refuse[a]",
		"{namespaces: [a], set: {}, jwt-issuer: a}":              "refuse[a]",
		"{namespaces: [a], selector: '!=', set: {extauthz: 1}}":  "refuse[a]",
		"{namespace: a, set: {extauthz: enabled}}":               "refuse[]",
		"{namespaces: 'a # one b', set: {extauthz: enabled}}":    "refuse[]",
		"text": "refuse[]",
		"{namespaces: [a], selector: , set: {extauthz: 0}}":  "refuse[a]",
		"{namespaces: [a], set: {response-headers: {A: b}}}": "map[] [a]",
		"{namespaces: [a], set: {jwt-claims: {a: b}}}":       "refuse[a]",
		"{namespaces: [a], set: {rate-limt: 1/s}}":           "map[] [a]",
		"{namespaces: [a], set: {rate-limit: lots}}":         "map[] [a]",
	} {
		loader := newLoader(t, nil)
		loader.CheckPolicy = policy.CheckDefault
		got, problems := loader.Load(data{"policy-defaults": other + "- " + entry}, nil)
		wantProblem(t, problems, "policy-defaults", "entry 2")
		fixture.Equal(t, entry, describeDefaults(got), "map[rate-limit:1/s] []; "+want+"; ")

		last := mustLoad(t, loader, data{"policy-defaults": other + before})
		got, problems = loader.Load(data{"policy-defaults": other + "- " + entry}, nil)
		wantProblem(t, problems, "policy-defaults", "last good value")
		same(t, entry, got, last)
	}
	got, _ := newLoader(t, nil).Load(data{"policy-defaults": "set: ["}, nil)
	fixture.Equal(t, "with no list at all", describeDefaults(got), "refuse[]; ")
}

func TestANewBadDefaultHasNoLastGoodValue(t *testing.T) {
	for _, added := range []string{"{namespace: a, set: {allow-source-ranges: '::1'}}", "set: {allow-source-ranges: 10/8, rate-limit: 3/s}", "text"} {
		loader := newLoader(t, nil)
		loader.CheckPolicy = policy.CheckDefault
		mustLoad(t, loader, data{"policy-defaults": "- set: {rate-limit: 1/s}"})
		got, _ := loader.Load(data{"policy-defaults": "- " + added + "\n- set: {rate-limit: 2/s}"}, nil)
		fixture.Equal(t, added, describeDefaults(got), "refuse[]; map[rate-limit:2/s] []; ")
	}
}

func TestWhatADefaultCovers(t *testing.T) {
	gold := fixture.Namespace("a").Ingress("gold")
	gold.Labels = data{"tier": "gold", "pci": "yes", "v": "1.10"}
	for coverage, want := range map[string]string{
		"enforced: yes":       "true true true",
		"namespaces: A, c":    "true true false",
		"namespaces: [b]":     "false false true",
		"selector: tier=gold": "true false false",
		"selector: '!tier'":   "false true true",
		"selector: {matchLabels: {pci: yes, v: 1.10}}": "true false false",
		"selector: {tier: gold}":                       "true false false",
		"selector: {matchLabels: {tier: gold}}":        "true false false",
		"namespaces: [a]\n  selector: {matchExpressions: [{key: tier, operator: DoesNotExist}]}": "false true false",
	} {
		d := mustLoad(t, newLoader(t, nil), data{"policy-defaults": "- set: {a: b}\n  " + coverage}).PolicyDefaults[0]
		fixture.Equal(t, coverage, fmt.Sprint(d.Covers(gold), d.Covers(fixture.Namespace("a").Ingress("x")), d.Covers(fixture.Namespace("b").Ingress("x"))), want)
	}
}

func TestADefaultSelectsNamespacesByPattern(t *testing.T) {
	all := []string{"tenant", "tenant-a", "tenant-a-prod", "other-prod", "my-tenant-a"}
	for written, want := range map[string]string{
		"[tenant-*]": "[tenant-a tenant-a-prod]", "Tenant-*": "[tenant-a tenant-a-prod]", `["*-prod", tenant]`: "[tenant tenant-a-prod other-prod]",
		"[tenant-*-prod]": "[tenant-a-prod]", `"*"`: fmt.Sprint(all),
	} {
		loaded := mustLoad(t, newLoader(t, nil), data{"policy-defaults": "- {set: {timeout: 1s}, namespaces: " + written + "}"})
		covered := slices.DeleteFunc(slices.Clone(all), func(name string) bool { return !loaded.PolicyDefaults[0].Covers(&metav1.ObjectMeta{Namespace: name}) })
		fixture.Equal(t, written, fmt.Sprint(covered), want)
	}
}
