// Package gateway runs Envoy as a child process, for standalone mode.
package gateway

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"
)

//go:embed bootstrap.yaml
var bootstrap string

// Run runs Envoy against the ADS server on a Unix socket, until the context ends. It is an error if Envoy ends first.
func Run(ctx context.Context, program, socket string, adminPort uint16) error {
	filled := strings.NewReplacer("XDS_SOCKET", strconv.Quote(socket), "ADMIN_PORT", strconv.Itoa(int(adminPort))).Replace(bootstrap)
	envoy := exec.CommandContext(ctx, program, "--config-yaml", filled, "--disable-hot-restart",
		"--log-level", "error", "--drain-time-s", "15", "--file-flush-interval-msec", "200")
	envoy.Stdout, envoy.Stderr = os.Stdout, os.Stderr
	envoy.SysProcAttr = childAttributes()
	envoy.Cancel = func() error { return envoy.Process.Signal(syscall.SIGTERM) }
	envoy.WaitDelay = 3 * time.Second
	if err := envoy.Start(); err != nil {
		return fmt.Errorf("starting Envoy: %w", err)
	}
	_ = envoy.Wait() // ProcessState says more.
	if ctx.Err() == nil {
		return fmt.Errorf("%s ended by itself: %s", program, envoy.ProcessState)
	}
	return nil
}
