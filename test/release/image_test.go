package release

import (
	"archive/tar"
	"bytes"
	"crypto/x509"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/validate"

	"github.com/kourier/kourier/test/fixture"
)

// loadImage reads the tarball as containerd does.
func loadImage(t *testing.T) v1.Image {
	dir := t.TempDir()
	fixture.NoError(t, exec.Command("tar", "-xf", released("kourier-image.tar"), "--no-same-owner", "-C", dir).Run())
	archive := fixture.Must(layout.ImageIndexFromPath(dir))
	named := fixture.Must(archive.IndexManifest()).Manifests[0]
	if got := named.Annotations["io.containerd.image.name"]; got != imageName {
		t.Errorf("the image is called %q", got)
	}
	platforms := fixture.Must(archive.ImageIndex(named.Digest))
	entry := fixture.Must(platforms.IndexManifest()).Manifests[0]
	if got := entry.Platform.String(); got != "linux/"+runtime.GOARCH {
		t.Errorf("the image is for %s", got)
	}
	return fixture.Must(platforms.Image(entry.Digest))
}

// extract returns a file of the image, on which everyone must have some permissions.
func extract(t *testing.T, image v1.Image, file string, needed fs.FileMode) []byte {
	content := mutate.Extract(image)
	defer content.Close()
	for files := tar.NewReader(content); ; {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			t.Fatalf("the image has no %s", file)
		}
		fixture.NoError(t, err)
		if path.Join("/", header.Name) == file {
			if mode := header.FileInfo().Mode(); mode&needed != needed {
				t.Errorf("%s has the mode %v", file, mode)
			}
			return fixture.Must(io.ReadAll(files))
		}
	}
}

func TestImage(t *testing.T) {
	t.Parallel()
	image := loadImage(t)
	fixture.NoError(t, validate.Image(image))
	forDocker := fixture.Must(tarball.ImageFromPath(released("kourier-image.tar"), new(fixture.Must(name.NewTag(imageName)))))
	if fixture.Must(forDocker.ConfigName()) != fixture.Must(image.ConfigName()) {
		t.Error("Docker would load another image than containerd")
	}

	config := fixture.Must(image.ConfigFile()).Config
	if !regexp.MustCompile(`^[1-9]\d*:[1-9]\d*$`).MatchString(config.User) {
		t.Errorf("runAsNonRoot needs a number that is not root's, and the user is %q", config.User)
	}
	if dir, file := path.Split(config.Entrypoint[0]); file != "kourier" || !slices.Contains(config.Env, "PATH="+path.Clean(dir)) {
		t.Errorf("kubectl exec would not find kourier: the entrypoint is %q, with %q", config.Entrypoint, config.Env)
	}
	roots := extract(t, image, "/etc/ssl/certs/ca-certificates.crt", 0o004)
	if count := strings.Count(string(roots), "BEGIN CERTIFICATE"); count < 100 || !x509.NewCertPool().AppendCertsFromPEM(roots) {
		t.Errorf("the %d roots are too few, or do not parse", count)
	}
}

// unpackEntrypoint writes the program that the image starts to a file.
func unpackEntrypoint(t *testing.T, program string) {
	image := loadImage(t)
	// Written by another process: a test that forks while this one holds it open would make it "text file busy".
	install := exec.Command("install", "/dev/stdin", program)
	install.Stdin = bytes.NewReader(extract(t, image, fixture.Must(image.ConfigFile()).Config.Entrypoint[0], 0o005))
	install.Stderr = os.Stderr
	fixture.NoError(t, install.Run())
}
