package generator_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/kourier/kourier/pkg/generator"
)

func numbered(count int, format string) (names []string) {
	for i := range count {
		names = append(names, fmt.Sprintf(format, i))
	}
	return names
}

func numberedHeaders(count int, value string) pairs {
	headers := pairs{}
	for _, name := range numbered(count, "x-%d") {
		headers[name] = value
	}
	return headers
}

func TestLimitsOfAnIngress(t *testing.T) {
	large := ns.To("a")
	large.AppendHeaders = numberedHeaders(100, strings.Repeat("v", 8192))
	for text, c := range map[string]struct {
		limit int
		build func(n int) *ingress
		past  []string
	}{
		"limit is 1000": {1000, func(n int) *ingress { return withHosts(numbered(n, "h%d.example.com")...) }, nil},
		"5000 routes":   {5000, func(n int) *ingress { return app(slices.Repeat([]path{ns.To("a")}, n)...) }, []string{"/ 503"}},
		"4 MiB":         {5, func(n int) *ingress { return app(slices.Repeat([]path{large}, n)...) }, []string{"/ 503"}},
		"2000 hosts": {2000, func(n int) *ingress {
			ing := app(ns.To("a"))
			ing.Spec.TLS = ns.TLS("tls", slices.Repeat([]string{"app.example.com"}, n)...)
			return ing
		}, []string{"/ 503"}},
	} {
		t.Run(text, func(t *testing.T) {
			w := newWorld(nil, ns.Secret("tls", certificate))
			past := w.translate(t, c.build(c.limit+1))
			wantProblem(t, past.Problems, generator.LimitExceeded, text)
			if len(past.VirtualHosts) > 0 || c.past != nil {
				equal(t, "outcomes", outcomes(past), c.past)
			}
			wantProblem(t, generator.Translate(c.build(c.limit), w, &w.cfg).Problems, "", "")
		})
	}
}

func TestManyMildProblemsDoNotHideTheWorst(t *testing.T) {
	paths := each(numbered(100, "gone-%d"), ns.To)
	problems := newWorld(nil).translate(t, app(append(paths, path{Path: "relative"})...)).Problems
	equal(t, "count", len(problems), 21)
	equal(t, "last reason", problems[20].Reason, generator.InvalidPath)
}
