package gateway

import "syscall"

// childAttributes leaves Ctrl-C to the parent, and ends Envoy even if the parent is killed.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
