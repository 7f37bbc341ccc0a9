// Package rig runs the built binary against a real etcd, kube-apiserver and Envoy. The test program runs
// again inside new network, mount and PID namespaces, so nothing collides, leaks out or outlives it.
package rig

import (
	"cmp"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
)

// What the outer process tells the inner one.
const (
	scratchVariable    = "KOURIER_RIG_SCRATCH"
	networkingVariable = "KOURIER_RIG_NETWORKING"
	gatewayAPIVariable = "KOURIER_RIG_GATEWAY_API"
	binaryVariable     = "KOURIER_BINARY"
)

// innerName is what the outer process calls the inner one.
const innerName = "kourier-rig"

// isInner reports whether this process is the one that reexec started. It will mount over /proc and /etc/resolv.conf, so
// no variable is proof enough: a shell may have exported it.
func isInner() bool { return os.Args[0] == innerName && os.Getpid() == 1 }

// inTurn stops at the first step that fails.
func inTurn(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// Main is a package's TestMain. Each prepare runs outside the namespaces, where modules can be fetched.
func Main(m *testing.M, cluster **Cluster, prepare ...func() error) {
	log.SetFlags(0)
	if !isInner() {
		os.Exit(outside(prepare))
	}
	started, err := startCluster()
	if err != nil {
		log.Fatalf("starting the cluster: %v", err)
	}
	*cluster = started
	os.Exit(m.Run())
}

func outside(prepare []func() error) int {
	for _, name := range []string{"envoy", Envoy136, Envoy137, "etcd", "kube-apiserver"} {
		if _, err := os.Stat(Tool(name)); err != nil {
			log.Fatalf("%v: run `make tools`, or set KOURIER_TOOLS", err)
		}
	}
	scratch, err := os.MkdirTemp("", "kourier-rig")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(scratch)

	export := func() error { return os.Setenv(scratchVariable, scratch) }
	err = inTurn(export, locate, func() error { return inTurn(prepare...) }, reexec)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return max(1, exit.ExitCode())
	} else if err != nil {
		log.Print(err)
		return 1
	}
	return 0
}

func locate() error {
	for variable, module := range map[string]string{networkingVariable: "knative.dev/networking", gatewayAPIVariable: "sigs.k8s.io/gateway-api"} {
		folder, err := Go("list", "-m", "-f", "{{.Dir}}", module)
		if err := errors.Join(err, os.Setenv(variable, folder)); err != nil {
			return err
		}
	}
	if Binary() != "" {
		return nil
	}
	binary := filepath.Join(Scratch(), "kourier")
	_, err := Go("build", "-o", binary, "./cmd/kourier")
	return errors.Join(err, os.Setenv(binaryVariable, binary))
}

func reexec() error {
	runtime.LockOSThread() // The death signal follows the thread.
	self, err := os.Executable()
	if err != nil {
		return err
	}
	child := exec.Command(self, os.Args[1:]...)
	child.Args[0] = innerName
	child.Stdout, child.Stderr = os.Stdout, os.Stderr
	child.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID, Pdeathsig: syscall.SIGKILL}
	if os.Geteuid() != 0 {
		child.SysProcAttr.Cloneflags |= syscall.CLONE_NEWUSER
		child.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		child.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	if err := child.Start(); err != nil {
		return fmt.Errorf("the tests need root, or unprivileged user namespaces: %w", err)
	}
	return child.Wait()
}

// Go runs the go command at the top of the repository, and returns what it prints.
func Go(args ...string) (string, error) {
	cmd := exec.Command("go", args...)
	cmd.Dir, cmd.Stderr, cmd.Env = Repository(), os.Stderr, append(os.Environ(), "CGO_ENABLED=0")
	out, err := cmd.Output()
	return strings.TrimSpace(string(out)), err
}

// Repository returns a path in the checkout.
func Repository(path ...string) string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(append([]string{filepath.Dir(file), "..", ".."}, path...)...)
}

// Tool returns the path of an outside program.
func Tool(name string) string {
	return filepath.Join(cmp.Or(os.Getenv("KOURIER_TOOLS"), Repository(".tools")), name)
}

// Binary returns the path of the kourier under test.
func Binary() string { return os.Getenv(binaryVariable) }

// Scratch returns a folder that is removed when the tests end.
func Scratch() string { return os.Getenv(scratchVariable) }
