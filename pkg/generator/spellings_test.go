package generator_test

import (
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/kourier/kourier/internal/annotation"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/source"
	"github.com/kourier/kourier/pkg/generator"
)

func TestEverySpellingOfAGuardGuardsOrCloses(t *testing.T) {
	const ours, nginx, knative = annotation.Prefix, "nginx.ingress.kubernetes.io/", "networking.knative.dev/"
	const honoured, closed, open = "allow-source-ranges Ingress ns/app", "403; access", ""
	for _, c := range []struct {
		key, want, advice string
		label             bool
	}{
		{key: nginx + "whitelist-source-range", want: honoured, advice: "allow-source-ranges"},
		{key: ours + "Allowlist-Source-Range", want: honoured, advice: "allow-source-ranges"},
		{key: "ingress.kubernetes.io/whitelist-source-range", want: honoured, advice: "allow-source-ranges"},
		{key: "whitelist-source-range", want: honoured, advice: "allow-source-ranges"},
		{key: nginx + "whitelist-source-ranges", want: closed, advice: "allow-source-ranges"},
		{key: nginx + "allow-source-ranges", want: closed, advice: "allow-source-ranges"},
		{key: nginx + "denylist-source-range", want: closed, advice: "allow-source-ranges"},
		{key: nginx + "auth-url", want: closed, advice: "allow-source-ranges"},
		{key: knative + "allow-source-ranges", want: closed, advice: "allow-source-ranges"},
		{key: "networkng.knative.dev/jwt-issuer", want: closed, advice: "jwt-issuer"},
		{key: "kourier.knative.dev.jwt-claims", want: closed, advice: "jwt-claims"},
		{key: ours + "allow-source-ranges", label: true, want: closed, advice: "allow-source-ranges"},
		{key: nginx + "whitelist-source-range", label: true, want: closed, advice: "allow-source-ranges"},
		{key: ours + "jwt-isuer", label: true, want: closed, advice: "jwt-issuer"},
		{key: knative + "extauthz", want: open, advice: "extauthz"}, // The authorizer is asked anyway.
		{key: "example.com/jwt-issuer", want: open},
		{key: "example.org/timeout-server", want: open},
	} {
		ing := app(ns.To("a"))
		if c.label {
			ing.Labels = pairs{c.key: "192.0.2.1"}
		} else {
			ing.Annotations[c.key] = "192.0.2.1"
		}
		result := newWorld(nil).translate(t, ing)
		equal(t, c.key, explanations(result, "app.example.com"), c.want)
		equal(t, c.key+" is kept by a source", source.ReadsAnnotation(c.key), c.advice != "")
		equal(t, c.key+" has problems", len(result.Problems), min(len(c.advice), 1))
		for _, p := range result.Problems {
			equal(t, p.Message, strings.Contains(p.Message, ours+c.advice) && (c.want == open || strings.Contains(p.Message, "(on app.example.com)")), true)
		}
	}
}

func TestASynonymAddsToOurRangesAndALabelMayRepeatThem(t *testing.T) {
	ing := annotated(app(ns.To("a")), pairs{"allow-source-ranges": "192.0.2.1", "whitelist-source-range": "::1"})
	ing.Labels = pairs{annotation.Prefix + "allow-source-ranges": "192.0.2.1"}
	equal(t, "guards", explanations(newWorld(nil).translate(t, ing), "app.example.com"), "allow-source-ranges Ingress ns/app; allow-source-ranges Ingress ns/app")
}

func TestNotesBesideTheItemsOfAList(t *testing.T) {
	for name, c := range map[string]struct{ clean, noted, folded string }{
		"allow-source-ranges": {"10.0.0.0/8, ::1", "# who\r\n- 10.0.0.0/8  # office, not 10.9.0.0/16\r\n#192.0.2.1\r\n::1,#VPN\r\n", "10.0.0.0/8 # office ::1 # VPN"},
		"jwt-claims":          {`a=#1, b="x #y"`, "a=#1  # one\n# c=3\nb=\"x #y\"  # two", "a=1 # one b=2 # two\nc=3"},
		"jwt-audiences":       {"a, b", "- a # ours\n- b\t# theirs", "a # one b # two"},
		"cors-allow-origins":  {"https://a.test, https://b.test", "https://a.test # see https://c.test\nhttps://b.test", "https://a.test # one https://b.test"},
		"paths":               {"/a=api, /b=api", "/a=api # one, or two\n# /c=api\n- /b=api", "/a=api # one /b=api"},
		"response-headers":    {"A: #fff\nB: x #y", "# Note: this\nA: #fff\n  # C: 1\nB: x #y", ""},
		"timeout":             {"30s", "30s # for reports", ""},
	} {
		translate := func(text string) generator.Result {
			w := newWorld(pairs{"jwt-issuers": issuers}, ns.Route("api", ns.To("b")))
			return w.translate(t, annotated(app(ns.To("a")), pairs{"jwt-issuer": "a", name: text}))
		}
		clean, noted := translate(c.clean), translate(c.noted)
		wantProblem(t, slices.Concat(clean.Problems, noted.Problems), "", "")
		equal(t, name+" with notes", proto.Equal(clean.VirtualHosts[0], noted.VirtualHosts[0]), true)
		if c.folded != "" {
			wantProblem(t, translate(c.folded).Problems, problem.InvalidAnnotation, "seems to hold an item")
		}
	}
	_, problems := withAnnotations(t, nil, pairs{"paths": "# /api=api"})
	wantProblem(t, problems, "", "")
	_, problems = withAnnotations(t, nil, pairs{"allow-source-ranges": "# 10.0.0.0/8"})
	wantProblem(t, problems, problem.InvalidAnnotation, "is empty")
}
