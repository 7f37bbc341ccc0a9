// Package bench measures a controller's binary against a real API server and Envoy. See docs/performance.md.
package bench

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/kourier/kourier/test/rig"
)

var (
	binary    = flag.String("binary", "", "the absolute path of another controller's binary, to measure in place of ours")
	manifests = flag.String("manifests", "", "the absolute path of its manifests, a file or a folder")
	swapped   = flag.Bool("swapped", false, "use the gateway that an image swap inherits: Envoy 1.37, state of the world")
	largest   = flag.Int("largest", 10_000, "the largest number of services, over 1,010")
	cluster   *rig.Cluster
)

func TestMain(m *testing.M) { rig.Main(m, &cluster) }

func layout() rig.Layout {
	if *swapped {
		return rig.LayoutsWith(rig.Envoy137)["swapped"]
	}
	return rig.Layout{}
}

const writers = 16

// atOnce calls write for each number from first up to end, from 16 goroutines, and returns when all are done.
func atOnce(b *testing.B, first, end int, write func(int) error) {
	var next atomic.Int64
	var running sync.WaitGroup
	for range writers {
		running.Go(func() {
			for i := first + int(next.Add(1)) - 1; i < end && !b.Failed(); i = first + int(next.Add(1)) - 1 {
				if err := write(i); err != nil {
					b.Error(err)
				}
			}
		})
	}
	if running.Wait(); b.Failed() {
		b.FailNow()
	}
}

func timed(work func()) time.Duration {
	started := time.Now()
	work()
	return time.Since(started)
}

func median[T time.Duration | float64](samples []T) T {
	return slices.Sorted(slices.Values(samples))[len(samples)/2]
}

func short(d time.Duration) string {
	if d < time.Second {
		return fmt.Sprintf("%.1f ms", d.Seconds()*1000)
	}
	return fmt.Sprintf("%.1f s", d.Seconds())
}

func againstFloor(d, floor time.Duration) string {
	return fmt.Sprintf("%s (%.1fx)", short(d), float64(d)/float64(floor))
}

// table has a row for each measure and a column for each size.
type table struct {
	columns, rows []string
	cells         map[[2]string]string
}

func (t *table) column(name string) { t.columns = append(t.columns, name) }

// set fills a cell in the last column, and shows it at once, since a run takes minutes.
func (t *table) set(row, format string, args ...any) {
	if t.cells == nil {
		t.cells = map[[2]string]string{}
	}
	if !slices.Contains(t.rows, row) {
		t.rows = append(t.rows, row)
	}
	key := [2]string{row, t.columns[len(t.columns)-1]}
	t.cells[key] = fmt.Sprintf(format, args...)
	fmt.Printf("  %s | %s: %s\n", key[1], row, t.cells[key])
}

func (t *table) print() {
	out := tabwriter.NewWriter(os.Stdout, 0, 0, 1, ' ', tabwriter.Debug)
	_, _ = fmt.Fprintf(out, "\n\t %s\n", strings.Join(t.columns, "\t "))
	for _, row := range t.rows {
		line := row
		for _, column := range t.columns {
			line += "\t " + t.cells[[2]string{row, column}]
		}
		_, _ = fmt.Fprintln(out, line)
	}
	_ = out.Flush()
}
