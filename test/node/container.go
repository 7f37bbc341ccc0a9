package node

import (
	"context"
	"slices"
	"syscall"

	corev1 "k8s.io/api/core/v1"

	"github.com/kourier/kourier/test/rig"
)

// container is a process on its pod's host.
type container struct {
	spec    corev1.Container
	host    *rig.Host
	env     []string
	process *rig.Process
}

func (p *pod) startContainer(spec corev1.Container) (*container, error) {
	if p.node.isIdle(spec.Image) {
		process, err := p.host.Start(nil, "sleep", "infinity")
		return &container{spec: corev1.Container{Name: spec.Name}, host: p.host, process: process}, err
	}
	env, err := p.environment(spec)
	if err != nil {
		return nil, err
	}
	volumes, err := p.volumes(spec)
	if err != nil {
		return nil, err
	}
	command := []string{Program(spec.Image)}
	if len(spec.Command) > 0 {
		command, volumes = spec.Command, append(volumes, programFolder(spec.Image))
	}
	c := &container{spec: spec, host: p.host, env: env}
	return c, withVolumes(volumes, func() (err error) {
		c.process, err = p.host.Start(env, slices.Concat(command, spec.Args)...)
		return err
	})
}

// stop calls the preStop hook, sends SIGTERM, and kills what is left at the end of the grace period.
func (c *container) stop(grace context.Context) {
	if hooks := c.spec.Lifecycle; hooks != nil && hooks.PreStop != nil {
		_ = c.call(grace, hooks.PreStop) // A kubelet too goes on after a hook that fails.
	}
	_ = c.process.Signal(syscall.SIGTERM) // It may have ended already.
	select {
	case <-c.process.Exited:
	case <-grace.Done():
		c.process.End(syscall.SIGKILL)
	}
}

func (c *container) call(grace context.Context, hook *corev1.LifecycleHandler) error {
	if hook.HTTPGet != nil {
		return c.get(grace, hook.HTTPGet, "kube-lifecycle/stand-in")
	}
	process, err := c.host.Start(c.env, hook.Exec.Command...)
	if err != nil {
		return err
	}
	select {
	case <-process.Exited:
	case <-grace.Done():
		process.End(syscall.SIGKILL)
	}
	return nil
}
