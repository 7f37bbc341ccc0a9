package generator_test

import (
	"fmt"
	"testing"

	"github.com/kourier/kourier/pkg/generator"
	"github.com/kourier/kourier/test/fixture"
)

func BenchmarkTranslate(b *testing.B) {
	run := func(name string, ing *ingress) {
		b.Run(name, func(b *testing.B) {
			w := newWorld(nil)
			w.holder = fixture.NameOf(ing)
			b.ReportAllocs()
			for b.Loop() {
				if problems := generator.Translate(ing, w, &w.cfg).Problems; len(problems) > 0 {
					b.Fatal(problems)
				}
			}
		})
	}
	run("route", ns.Route("app", ns.To("a")))
	for _, count := range []int{10, 100, 1000} {
		run(fmt.Sprintf("hosts=%d", count), withHosts(numbered(count, "h%d.example.com")...))
	}
}
