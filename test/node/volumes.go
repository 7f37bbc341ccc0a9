package node

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// volume is a Secret as it was when its container started. Later changes do not reach the files.
type volume struct {
	path  string
	files map[string][]byte
}

func (p *pod) volumes(spec corev1.Container) ([]volume, error) {
	var volumes []volume
	for _, mount := range spec.VolumeMounts {
		all := p.object.Spec.Volumes
		source := all[slices.IndexFunc(all, func(v corev1.Volume) bool { return v.Name == mount.Name })].Secret
		if source == nil {
			return nil, fmt.Errorf("the node mounts only Secrets, and %s is not one", mount.Name)
		}
		secret, err := p.node.cluster.Kube.CoreV1().Secrets(p.object.Namespace).Get(p.wanted, source.SecretName, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		volumes = append(volumes, volume{path: mount.MountPath, files: secret.Data})
	}
	return volumes, nil
}

// withVolumes runs start in a mount namespace of its own, so that only the processes that it starts see the volumes.
func withVolumes(volumes []volume, start func() error) error {
	if len(volumes) == 0 {
		return start()
	}
	result := make(chan error)
	go func() {
		runtime.LockOSThread() // Never unlocked, so that Go runs nothing else in the namespace.
		err := syscall.Unshare(syscall.CLONE_NEWNS)
		for _, v := range volumes {
			if err == nil {
				err = v.mount()
			}
		}
		if err == nil {
			err = start()
		}
		result <- err
	}()
	return <-result
}

// mount writes nothing to the machine's disk, not even the mount point.
func (v volume) mount() error {
	existing := v.path
	for !exists(existing) {
		existing = filepath.Dir(existing)
	}
	if existing == "/" {
		return fmt.Errorf("the node mounts only below a folder that the machine has, and %s is not", v.path)
	}
	if err := coverWithMemory(existing, existing != v.path); err != nil {
		return err
	}
	err := os.MkdirAll(v.path, 0o755)
	for name, content := range v.files {
		err = errors.Join(err, os.WriteFile(filepath.Join(v.path, name), content, 0o600))
	}
	return err
}

// coverWithMemory mounts a tmpfs on a folder. Its subfolders can be kept in view: the container's program may be in one.
func coverWithMemory(folder string, keepSubfolders bool) error {
	covered, err := os.Open(folder)
	if err != nil {
		return err
	}
	defer covered.Close()
	entries, err := covered.ReadDir(0)
	if err != nil {
		return err
	}
	if err := syscall.Mount("tmpfs", folder, "tmpfs", 0, ""); err != nil {
		return err
	}
	for _, entry := range entries {
		if !keepSubfolders || !entry.IsDir() {
			continue
		}
		original, view := fmt.Sprintf("/proc/self/fd/%d/%s", covered.Fd(), entry.Name()), filepath.Join(folder, entry.Name())
		if err := errors.Join(os.Mkdir(view, 0o755), syscall.Mount(original, view, "", syscall.MS_BIND|syscall.MS_REC, "")); err != nil {
			return fmt.Errorf("keeping %s: %w", view, err)
		}
	}
	return nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
