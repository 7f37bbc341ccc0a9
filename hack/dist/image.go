package main

import (
	"archive/tar"
	"bytes"
	"encoding/pem"
	"io"
	"io/fs"
	"os"
	"testing/fstest"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

// user is a number, since the kubelet cannot tell that a name is not root.
const user = "65532:65532"

// newImage returns an image with nothing in it but the binary, its licences and the CA roots.
func newImage(binary string, platform v1.Platform) (v1.Image, error) {
	files := fstest.MapFS{"etc/ssl/certs/ca-certificates.crt": {Data: roots(), Mode: 0o644}}
	for _, file := range []struct {
		from, to string
		mode     fs.FileMode
	}{
		{binary, "usr/local/bin/kourier", 0o755},
		{"LICENSE", "usr/share/doc/kourier/LICENSE", 0o644},
		{"third_party/licenses.md", "usr/share/doc/kourier/licenses.md", 0o644},
	} {
		data, err := os.ReadFile(file.from)
		if err != nil {
			return nil, err
		}
		files[file.to] = &fstest.MapFile{Data: data, Mode: file.mode}
	}
	layer, err := newLayer(files)
	if err != nil {
		return nil, err
	}
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	base, err = mutate.ConfigFile(base, &v1.ConfigFile{
		OS: platform.OS, Architecture: platform.Architecture, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{User: user, Entrypoint: []string{"/usr/local/bin/kourier"}, Env: []string{"PATH=/usr/local/bin"}},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layer)
}

// newLayer takes files in memory, which have no owners or times to make two builds differ.
func newLayer(files fstest.MapFS) (v1.Layer, error) {
	var content bytes.Buffer
	if err := writeTar(&content, files); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(content.Bytes())), nil }
	return tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
}

func writeTar(to io.Writer, files fs.FS) error {
	archive := tar.NewWriter(to)
	if err := archive.AddFS(files); err != nil {
		return err
	}
	return archive.Close()
}

// roots returns Mozilla's roots, but for the partly distrusted ones: a PEM file cannot hold their limits.
func roots() []byte {
	var all []byte
	for root := range bundle.Roots() {
		if root.Constraint == nil {
			all = append(all, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return all
}
