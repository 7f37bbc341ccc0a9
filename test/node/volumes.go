package node

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kourier/kourier/test/fixture"
)

// volume is a Secret or a ConfigMap as it was when its container started. Later changes do not reach the files.
type volume struct {
	path  string
	files map[string][]byte
	links map[string]string
}

func (p *pod) volumes(spec corev1.Container) ([]volume, error) {
	var volumes []volume
	for _, mount := range spec.VolumeMounts {
		all := p.object.Spec.Volumes
		files, err := p.files(all[slices.IndexFunc(all, func(v corev1.Volume) bool { return v.Name == mount.Name })])
		if err != nil {
			return nil, err
		}
		volumes = append(volumes, volume{path: mount.MountPath, files: files})
	}
	return volumes, nil
}

func (p *pod) files(source corev1.Volume) (map[string][]byte, error) {
	core := p.node.cluster.Kube.CoreV1()
	switch {
	case source.Secret != nil:
		return p.secretFiles(source.Secret)
	case source.ConfigMap != nil:
		configMap, err := core.ConfigMaps(p.object.Namespace).Get(p.wanted, source.ConfigMap.Name, metav1.GetOptions{})
		files := map[string][]byte{}
		for name, text := range configMap.Data {
			files[name] = []byte(text)
		}
		return files, err
	}
	return nil, fmt.Errorf("the node mounts only Secrets and ConfigMaps, and %s is neither", source.Name)
}

// secretFiles waits for the Secret, as a kubelet does.
func (p *pod) secretFiles(source *corev1.SecretVolumeSource) (map[string][]byte, error) {
	var secret *corev1.Secret
	err := wait.PollUntilContextTimeout(p.wanted, 100*time.Millisecond, fixture.Patience, true, func(ctx context.Context) (found bool, err error) {
		if secret, err = p.node.cluster.Kube.CoreV1().Secrets(p.object.Namespace).Get(ctx, source.SecretName, metav1.GetOptions{}); apierrors.IsNotFound(err) {
			return false, nil
		}
		return true, err
	})
	if err != nil || len(source.Items) == 0 {
		return secret.Data, err
	}
	files := map[string][]byte{}
	for _, item := range source.Items {
		files[item.Path] = secret.Data[item.Key]
	}
	return files, nil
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
	for name, target := range v.links {
		err = errors.Join(err, os.Symlink(target, filepath.Join(v.path, name)))
	}
	return err
}

// coverWithMemory mounts a tmpfs on a folder. What it holds can be kept in view, such as the container's program or resolv.conf.
func coverWithMemory(folder string, keepContent bool) error {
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
	if !keepContent {
		return nil
	}
	for _, entry := range entries {
		original, view := fmt.Sprintf("/proc/self/fd/%d/%s", covered.Fd(), entry.Name()), filepath.Join(folder, entry.Name())
		// Other programs' files in /tmp come and go.
		if err := show(entry, original, view); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("keeping %s: %w", view, err)
		}
	}
	return nil
}

// show makes a file, folder or link appear at another path.
func show(entry fs.DirEntry, original, view string) (err error) {
	switch {
	case entry.Type() == fs.ModeSymlink:
		target, err := os.Readlink(original)
		if err != nil {
			return err
		}
		return os.Symlink(target, view)
	case entry.IsDir():
		err = os.Mkdir(view, 0o755)
	default:
		err = os.WriteFile(view, nil, 0o600)
	}
	return errors.Join(err, syscall.Mount(original, view, "", syscall.MS_BIND|syscall.MS_REC, ""))
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
