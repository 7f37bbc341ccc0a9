package generator_test

import (
	"encoding/hex"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"
	knativeingress "knative.dev/networking/pkg/ingress"

	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/test/fixture"
)

const challenge = "/.well-known/acme-challenge/token"

func TestAFaultCostsOnlyItsPath(t *testing.T) {
	appends := func(name, value string) func(*path) { return func(p *path) { p.AppendHeaders = pairs{name: value} } }
	const refused, served, leftOut = "/x 503", "/x ns/b", ""
	for name, c := range map[string]struct {
		edit    func(p *path)
		reason  problem.Reason
		text    string
		outcome string
	}{
		"no Service":       {func(p *path) { *p = ns.Path("/x", "gone", 80) }, problem.ServiceMissing, "ns/gone", refused},
		"no port":          {func(p *path) { *p = ns.Path("/x", "b", 99) }, problem.PortMissing, "99", refused},
		"UDP port":         {func(p *path) { *p = ns.Path("/x", "s", 80) }, problem.PortMissing, "ns/s", refused},
		"vanished solver":  {func(p *path) { *p = ns.Path(challenge, "gone", 80) }, "", "", challenge + " 503"},
		"no splits":        {func(p *path) { p.Splits = nil }, problem.InvalidPath, "0 percent", refused},
		"short of 100":     {func(p *path) { p.Splits[0].Percent = 99 }, problem.InvalidPath, "99 percent", refused},
		"negative share":   {func(p *path) { p.Splits = append(p.Splits, ns.Split("a", 1), ns.Split("a", -1)) }, problem.InvalidPath, "-1", refused},
		"idle split":       {func(p *path) { p.Splits = append(p.Splits, ns.Split("gone", 0)) }, "", "", served},
		"relative path":    {func(p *path) { p.Path = "x" }, problem.InvalidPath, `"x"`, leftOut},
		"query":            {func(p *path) { p.Path = "/x?y" }, problem.InvalidPath, "/x?y", leftOut},
		"bad match":        {func(p *path) { p.Headers = map[string]v1alpha1.HeaderMatch{"a b": {}} }, problem.InvalidHeader, "a b", leftOut},
		"bad rewrite":      {func(p *path) { p.RewriteHost = "a/b" }, problem.InvalidHost, "a/b", refused},
		"space in a name":  {appends("a b", ""), problem.InvalidHeader, "a b", refused},
		"pseudo-header":    {appends(":path", "/"), problem.InvalidHeader, ":path", refused},
		"framing header":   {appends("Content-Length", "1"), problem.InvalidHeader, "content-length", refused},
		"line break":       {appends("A", "b\r\nc: d"), problem.InvalidHeader, `"a"`, refused},
		"Envoy's header":   {appends("X-Envoy-Retry-On", "5xx"), problem.HeaderIgnored, "x-envoy-retry-on", served},
		"value at limit":   {appends("A", strings.Repeat("%", 8192)), "", "", served},
		"value past limit": {appends("A", strings.Repeat("%", 8193)), problem.LimitExceeded, "8192", refused},
		"name past limit":  {appends(strings.Repeat("a", 257), ""), problem.LimitExceeded, "256", refused},
		"many headers":     {func(p *path) { p.Splits[0].AppendHeaders = numberedHeaders(101, "") }, problem.LimitExceeded, "100", refused},
		"long path":        {func(p *path) { p.Path = "/" + strings.Repeat("x", 2048) }, problem.LimitExceeded, "2048", "/" + strings.Repeat("x", 2048) + " 503"},
	} {
		t.Run(name, func(t *testing.T) {
			p := ns.Path("/x", "b", 80)
			c.edit(&p)
			result := newWorld(nil, withPorts(corev1.ServicePort{Port: 80, Protocol: corev1.ProtocolUDP})).translate(t, app(p, ns.To("a")))
			wantProblem(t, result.Problems, c.reason, c.text)
			want := []string{c.outcome, "/ ns/a"}
			if c.outcome == leftOut {
				want = want[1:]
			} else if p.RewriteHost != "" { // Its target may have had guards, so its other spellings are refused.
				want = []string{c.outcome, "/ 400", "/ ns/a"}
			}
			equal(t, "outcomes", outcomes(result), want)
		})
	}
}

func TestHTTPOption(t *testing.T) {
	for _, c := range []struct {
		option        v1alpha1.HTTPOption
		neverRedirect bool
		reason        problem.Reason
		want          []string
	}{
		{"Redirected", false, "", []string{challenge + " ns/b", "/ 301", "/ ns/a"}},
		{"Redirected", true, "", []string{challenge + " ns/b", "/ ns/a"}},
		{"Disabled", false, problem.InvalidRule, []string{challenge + " ns/b", "/ ns/a"}},
	} {
		w, ing := newWorld(nil), app(ns.To("a"), ns.Path(challenge, "b", 80))
		ing.Spec.HTTPOption, w.cfg.NeverRedirect = c.option, c.neverRedirect
		result := w.translate(t, ing)
		equal(t, "outcomes", outcomes(result), c.want)
		wantProblem(t, result.Problems, c.reason, "httpOption")
	}
}

func TestHashIsKnativesAfterDefaults(t *testing.T) {
	defaulted, bare := app(ns.To("a")), app(ns.To("a"))
	bare.Spec.Rules[0].Visibility, bare.Spec.Rules[0].HTTP.Paths[0].Splits[0].Percent = "", 0
	want := fixture.Must(knativeingress.ComputeHash(defaulted))
	equal(t, "hash", newWorld(nil).translate(t, bare).Hash, hex.EncodeToString(want[:]))
}
