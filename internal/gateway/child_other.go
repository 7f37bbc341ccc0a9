//go:build !linux

package gateway

import "syscall"

// childAttributes leaves Ctrl-C to the parent.
func childAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
