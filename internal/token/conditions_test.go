package token_test

import (
	"strings"
	"testing"

	"github.com/kourier/kourier/internal/token"
	"github.com/kourier/kourier/test/fixture"
)

func TestConditionsAsPeopleWriteThem(t *testing.T) {
	for text, want := range map[string]string{
		"groups=admin":                       `groups="admin"`,
		" a = 1 ,b=2,\r\n\r\nc=3\r\nd=4,":    `a="1", and b="2", and c="3", and d="4"`,
		"a=1 or a=2 OR b=3, c=4":             `a="1" or a="2" or b="3", and c="4"`,
		`a=1 and b=2, and c="3"`:             `a="1", and b="2", and c="3"`,
		"a=1 or\n  a=2":                      `a="1" or a="2"`,
		"a=1\n  or a=2":                      `a="1" or a="2"`,
		"team=Site Reliability, b=doctor":    `team="Site Reliability", and b="doctor"`,
		`dn="cn=a,ou=b or c" or dn=x`:        `dn="cn=a,ou=b or c" or dn="x"`,
		`a="ops|admin", b="*", c="web;shop"`: `a="ops|admin", and b="*", and c="web;shop"`,
		"name=O'Brien":                       `name="O'Brien"`,
		"sub=system:serviceaccount:a:b":      `sub="system:serviceaccount:a:b"`,
		"https://example.com/roles=editor":   `https://example.com/roles="editor"`,
	} {
		conditions, err := token.ParseConditions(text)
		fixture.NoError(t, err)
		fixture.Equal(t, text, token.Describe(conditions), want)
	}
}

func TestUnclearConditionsAreRefused(t *testing.T) {
	for _, text := range []string{
		",", "groups", "groups=", "=admin", "groups==admin", "groups!=guest", "groups: admin", "groups=a,b", "groups=a or b", "groups=a or", `a="b`, `a=""`,
		"a=1 b=2", "a=1; b=2", "a=1 || a=2", "a='1'", "a=[1]",
		`"groups=admin"`, `'groups=admin'`, "“groups=admin”", "groups=“admin”", `groups=admin"`, `"groups"=admin`, "groups=ops|admin", "groups=web;shop",
		"sub=a, sub=b", "groups=!guest", "level=>3", "groups=^admin$", "groups=${GROUP}",
		"groups=*", "email=*@example.com", "scope=read write", `scp="read write"`, "(a=1 or a=2)", "a=(1)", "groups[]=a", "$.groups=a", "a.*.roles=b",
		"a=\nb=c", "a..b=c", ".a=b", strings.Repeat("a.", 9) + "a=b", strings.Repeat("a=b,", 65),
	} {
		if conditions, err := token.ParseConditions(text); err == nil {
			t.Errorf("%q is read as %s", text, token.Describe(conditions))
		}
	}
	for _, text := range []string{`["a", "b"]`, "'a'", `"*"`, "a or b", "a and b", "web;shop", "web|shop", "*.example.com", "a, *", "aud=a", "${AUD}", "<aud>"} {
		if audiences, err := token.ParseAudiences(text); err == nil {
			t.Errorf("%q is read as %q", text, audiences)
		}
	}
}

func TestASubjectWithABarIsOneTextAndSaysSo(t *testing.T) {
	bare, quoted := fixture.Must(token.ParseConditions("sub=auth0|123")), fixture.Must(token.ParseConditions(`sub="auth0|123"`))
	fixture.Equal(t, "the condition", token.Describe(bare), token.Describe(quoted))
	fixture.Equal(t, "a doubt without quotes", token.Doubt(bare) != nil, true)
	fixture.NoError(t, token.Doubt(quoted))
}
