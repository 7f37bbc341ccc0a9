package generator_test

import (
	"testing"

	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/test/fixture"
)

func TestAPathThatAnEarlierOneHidesIsReported(t *testing.T) {
	root, api := ns.To("a"), ns.Path("/api", "b", 80)
	tagged := func(p path, tag string) path {
		p.Headers = map[string]v1alpha1.HeaderMatch{"Tag": {Exact: tag}}
		return p
	}
	public := func(paths ...path) v1alpha1.IngressRule { return fixture.Rule([]string{"app.example.com"}, paths...) }
	local := func(paths ...path) v1alpha1.IngressRule {
		rule := public(paths...)
		rule.Visibility = v1alpha1.IngressVisibilityClusterLocal
		return rule
	}
	const second, laterRule = "rules[0].http.paths[1]", "rules[1].http.paths[0]"
	for name, c := range map[string]struct {
		ing    *ingress
		notice string
	}{
		"shortest first":       {app(root, api), second + ` ("/api") gets no request for host "app.example.com", because rules[0].http.paths[0] ("/") comes first`},
		"longest first":        {app(api, root), ""},
		"within a segment":     {app(api, ns.Path("/apiary", "a", 80)), second},
		"another spelling":     {app(api, ns.Path("/%61pi", "a", 80)), second},
		"a tag first":          {app(tagged(root, "x"), tagged(api, "y"), root), ""},
		"a tag last":           {app(root, tagged(root, "x")), second},
		"any tag first":        {app(tagged(root, ""), tagged(api, "x")), second},
		"any tag last":         {app(tagged(root, "x"), tagged(api, "")), ""},
		"a later rule":         {ns.Ingress("app", public(root), public(api)), laterRule},
		"a repeated rule":      {ns.Ingress("app", public(root), public(root)), ""},
		"a challenge":          {ns.Ingress("app", public(root), public(ns.Path("/.well-known/acme-challenge/t", "b", 80))), ""},
		"a public rule after":  {ns.Ingress("app", local(root), public(api)), ""},
		"a public rule before": {ns.Ingress("app", public(root), local(api)), laterRule},
		"many hosts":           {ns.Ingress("app", fixture.Rule(numbered(30, "h%d.example.com"), root, api)), second},
	} {
		t.Run(name, func(t *testing.T) { wantNotice(t, newWorld(nil).translate(t, c.ing), problem.PathIgnored, c.notice) })
	}
}
