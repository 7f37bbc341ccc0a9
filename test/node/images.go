package node

import (
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kourier/kourier/test/rig"
)

// Program returns the file that the node runs for an image. Only the image's last path element counts, so no registry is dialled.
func Program(image string) string { return filepath.Join(rig.Scratch(), "image-"+programName(image)) }

func programName(image string) string {
	name, _, _ := strings.Cut(path.Base(image), ":")
	return name
}

// programFolder puts an image's program where a container's command expects it.
func programFolder(image string) volume {
	return volume{path: "/usr/local/bin", links: map[string]string{programName(image): Program(image)}}
}

// BuildTool makes a tool of the module in a folder the Program of its name. Go keeps tools linked between runs.
// It may fetch modules, so it belongs in a step that rig.Main runs outside the namespaces.
func BuildTool(moduleFolder, tool string) error {
	// Not rig.Go, which turns cgo off and so would compile what the tools share with the tests a second time.
	cmd := exec.Command("go", "tool", "-n", tool)
	cmd.Dir, cmd.Stderr = moduleFolder, os.Stderr
	built, err := cmd.Output()
	if err != nil {
		return fmt.Errorf("building %s: %w", tool, err)
	}
	return os.Symlink(strings.TrimSpace(string(built)), Program(tool))
}

func (n *Node) isIdle(image string) bool {
	return slices.Contains(n.opts.IdleImages, programName(image))
}

func (n *Node) hasImages(pod *corev1.Pod) bool {
	return !slices.ContainsFunc(pod.Spec.Containers, func(container corev1.Container) bool {
		_, err := os.Stat(Program(container.Image))
		return err != nil && !n.isIdle(container.Image)
	})
}
