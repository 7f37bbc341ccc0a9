package rig

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/kourier/kourier/test/fixture"
)

const cgroupFolder = "/sys/fs/cgroup"

// Cgroup is the files by which a container sees its memory. A test has no right to a real one.
// All gateways see them, and only one that has their limit takes them for its own.
type Cgroup struct {
	tb    testing.TB
	limit int64
	peak  atomic.Int64
}

// NewCgroup mounts the files, for a gateway that has yet to start. There can be one at a time.
func NewCgroup(tb testing.TB, limitMiB int64) *Cgroup {
	fixture.NoError(tb, syscall.Mount("tmpfs", cgroupFolder, "tmpfs", 0, ""))
	tb.Cleanup(func() { fixture.NoError(tb, syscall.Unmount(cgroupFolder, syscall.MNT_DETACH)) })
	c := &Cgroup{tb: tb, limit: limitMiB << 20}
	fixture.NoError(tb, c.write("memory.max", c.limit))
	fixture.NoError(tb, c.write("memory.current", 0))
	return c
}

func (*Cgroup) write(name string, bytes int64) error {
	next := filepath.Join(cgroupFolder, "next")
	if err := os.WriteFile(next, []byte(strconv.FormatInt(bytes, 10)+"\n"), 0o600); err != nil {
		return err
	}
	return os.Rename(next, filepath.Join(cgroupFolder, name))
}

// Charge does what the kernel would until the test ends: it counts a gateway's memory and its sockets', and kills it past the limit.
func (c *Cgroup) Charge(g *Gateway) {
	StartLoad(c.tb, 1, 10*time.Millisecond, func() error {
		used := g.residentBytes() + int64(g.QueuedBytes())
		c.peak.Store(max(c.peak.Load(), used))
		if used > c.limit {
			g.End(syscall.SIGKILL)
			return fmt.Errorf("the gateway was killed at %d MiB", used>>20)
		}
		return c.write("memory.current", used)
	})
}

// PeakMiB returns the most that has been charged.
func (c *Cgroup) PeakMiB() float64 { return float64(c.peak.Load()) / (1 << 20) }
