package files

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"golang.org/x/sys/unix"

	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/test/fixture"
)

// obeyFileModes takes root's privileges from the calling goroutine. Its thread stays locked, and so ends with it.
func obeyFileModes(t *testing.T) {
	runtime.LockOSThread()
	var none [2]unix.CapUserData
	fixture.NoError(t, unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]))
}

func TestALinkedFolderThatTurnsUnreadableKeepsItsObjects(t *testing.T) {
	for _, closed := range []string{"far", "far/linked", "far/linked/inner"} {
		t.Run(closed, func(t *testing.T) {
			obeyFileModes(t)
			top := t.TempDir()
			write(t, top, "far/linked/inner/a.yaml", service)
			link(t, top, "dir/sub", "../far/linked")
			core, logs := observer.New(zap.InfoLevel)
			folder := fixture.Must(NewFolder(filepath.Join(top, "dir"), config.Environment{}, nil, zap.New(core).Sugar()))
			defer func() { _ = folder.watcher.Close() }()
			wantObjects := func(when string, want int) {
				fixture.NoError(t, folder.read())
				fixture.Equal(t, "the objects "+when, len(folder.objects), want)
			}
			wantObjects("at first", 1)

			fixture.NoError(t, os.Chmod(filepath.Join(top, closed), 0))
			write(t, top, "dir/b.yaml", serviceNamed("b"))
			wantObjects("while it is unreadable", 2)
			wantObjects("at the next reload", 2)
			fixture.Equal(t, "the lines that say why", logs.FilterMessageSnippet("permission denied").Len(), 1)

			fixture.NoError(t, os.Chmod(filepath.Join(top, closed), 0o700))
			fixture.NoError(t, os.Remove(filepath.Join(top, "far/linked/inner/a.yaml")))
			wantObjects("once its file is seen to be gone", 1)
		})
	}
}
