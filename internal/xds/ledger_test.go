package xds

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/kourier/kourier/test/fixture"
)

func TestLedgersThatShareANumberingAreSeparateMaps(t *testing.T) {
	const names = 12
	random, shared := rand.New(rand.NewPCG(1, 2)), &numbering{numbers: map[string]int{}}
	ledgers := []*ledger{{numbering: shared}, {numbering: shared}}
	models := []map[string]*Resource{{}, {}}
	for range 5000 {
		i, name := random.IntN(len(ledgers)), fmt.Sprint(random.IntN(names))
		switch step := random.IntN(40); {
		case step == 0:
			ledgers[i].clear()
			clear(models[i])
		case step < 20:
			ledgers[i].delete(name)
			delete(models[i], name)
		default:
			models[i][name] = []*Resource{nil, {Version: name}}[step%2]
			ledgers[i].set(name, models[i][name])
		}
		for i, l := range ledgers {
			have := map[string]*Resource{}
			for name := range l.names() {
				have[name] = l.get(name)
			}
			_, wanted := models[i][name]
			if !maps.Equal(have, models[i]) || l.count != len(have) || l.has(name) != wanted || slices.Contains(slices.Collect(l.resources()), onlyName) {
				t.Fatalf("ledger %d has %v, want %v", i, have, models[i])
			}
		}
	}
	for _, l := range ledgers {
		l.clear()
	}
	fixture.Equal(t, "names that are still numbered", len(shared.numbers), 0)
	fixture.Equal(t, "numbers were used again", len(shared.holders) <= names, true)
}
