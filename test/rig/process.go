package rig

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/kourier/kourier/test/fixture"
)

// Process is a running program whose output goes to a file.
type Process struct {
	*os.Process
	// Exited is closed when it has ended.
	Exited chan struct{}
	log    string
}

// Start runs a command on the host, with exactly the variables in env.
func (h *Host) Start(env []string, command ...string) (*Process, error) {
	output, err := os.CreateTemp(Scratch(), filepath.Base(command[0])+"-*.log")
	if err != nil {
		return nil, err
	}
	defer output.Close()
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr, cmd.Dir = append([]string{"PATH=" + os.Getenv("PATH")}, env...), output, output, Scratch()
	if err := h.Do(cmd.Start); err != nil {
		return nil, err
	}
	p := &Process{Process: cmd.Process, Exited: make(chan struct{}), log: output.Name()}
	go func() {
		_ = cmd.Wait() // Most are killed.
		close(p.Exited)
	}()
	return p, nil
}

// Run is Start for a program that ends with the test, and whose last lines are shown if that fails.
func (h *Host) Run(tb testing.TB, env []string, command ...string) *Process {
	tb.Helper()
	p := fixture.Must(h.Start(env, command...))
	tb.Cleanup(func() {
		p.End(syscall.SIGKILL)
		if tb.Failed() {
			tb.Logf("the end of %s:\n%s", filepath.Base(p.log), p.LogTail())
		}
	})
	return p
}

// End sends a signal and waits for the process to end.
func (p *Process) End(signal syscall.Signal) {
	_ = p.Signal(signal) // It may have ended already.
	<-p.Exited
}

// Log returns all that the process has printed.
func (p *Process) Log() string { return string(fixture.Must(os.ReadFile(p.log))) }

// LogTail returns as much of the end of Log as a failed test should show.
func (p *Process) LogTail() string {
	log := p.Log()
	return log[max(0, len(log)-3000):]
}

// AwaitLog waits for the process to print something.
func (p *Process) AwaitLog(tb testing.TB, text string) {
	tb.Helper()
	fixture.Eventually(tb, func() error {
		if !strings.Contains(p.Log(), text) {
			return fmt.Errorf("%s lacks %q", filepath.Base(p.log), text)
		}
		return nil
	})
}

// PeakMiB returns the most memory that the process has had resident, or zero if it has ended.
func (p *Process) PeakMiB() float64 { return float64(p.memory("VmHWM:")) / (1 << 20) }

func (p *Process) residentBytes() int64 { return p.memory("VmRSS:") }

func (p *Process) memory(field string) (bytes int64) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Pid))
	_, figure, _ := strings.Cut(string(status), field)
	_, _ = fmt.Sscan(figure, &bytes)
	return bytes << 10
}

// CPU returns the processor time that the process's threads have used.
func (p *Process) CPU() time.Duration {
	var total time.Duration
	for _, path := range fixture.Must(filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", p.Pid))) {
		if text, err := os.ReadFile(path); err == nil {
			total += time.Duration(fixture.Must(strconv.ParseInt(strings.Fields(string(text))[0], 10, 64)))
		}
	}
	return total
}

// Sockets counts the process's open sockets.
func (p *Process) Sockets() int {
	count := 0
	for _, path := range fixture.Must(filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", p.Pid))) {
		if target, _ := os.Readlink(path); strings.HasPrefix(target, "socket:") {
			count++
		}
	}
	return count
}
