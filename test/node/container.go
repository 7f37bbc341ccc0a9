package node

import (
	"context"
	"fmt"
	"syscall"

	corev1 "k8s.io/api/core/v1"

	"github.com/kourier/kourier/test/rig"
)

// container is a process on its pod's host.
type container struct {
	spec    corev1.Container
	host    *rig.Host
	process *rig.Process
}

func (p *pod) startContainer(spec corev1.Container) (*container, error) {
	env, err := p.environment(spec)
	if err != nil {
		return nil, err
	}
	volumes, err := p.volumes(spec)
	if err != nil {
		return nil, err
	}
	c := &container{spec: spec, host: p.host}
	return c, withVolumes(volumes, func() (err error) {
		c.process, err = p.host.Start(env, append([]string{Program(spec.Image)}, spec.Args...)...)
		return err
	})
}

func (p *pod) environment(spec corev1.Container) ([]string, error) {
	env := []string{
		"GODEBUG=netdns=go",               // The C library might ask a resolver outside the rig.
		"KUBECONFIG=" + p.node.kubeconfig, // In place of a service account's token.
	}
	fields := map[string]string{
		"metadata.name": p.object.Name, "metadata.namespace": p.object.Namespace,
		"status.podIP": p.host.IP.String(), "status.hostIP": rig.NodeIP,
	}
	for _, variable := range spec.Env {
		if source := variable.ValueFrom; source != nil {
			if source.FieldRef == nil || fields[source.FieldRef.FieldPath] == "" {
				return nil, fmt.Errorf("the node cannot fill in %s from %v", variable.Name, source)
			}
			variable.Value = fields[source.FieldRef.FieldPath]
		}
		env = append(env, variable.Name+"="+variable.Value)
	}
	return env, nil
}

// stop calls the preStop hook, sends SIGTERM, and kills what is left at the end of the grace period.
func (c *container) stop(grace context.Context) {
	if hooks := c.spec.Lifecycle; hooks != nil && hooks.PreStop != nil && hooks.PreStop.HTTPGet != nil {
		_ = c.get(grace, hooks.PreStop.HTTPGet, "kube-lifecycle/stand-in") // A kubelet too goes on after a hook that fails.
	}
	_ = c.process.Signal(syscall.SIGTERM) // It may have ended already.
	select {
	case <-c.process.Exited:
	case <-grace.Done():
		c.process.End(syscall.SIGKILL)
	}
}
