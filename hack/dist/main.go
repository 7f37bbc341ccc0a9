// Dist builds a release: static binaries, an image tarball, manifests and a Helm chart. Run it at the top of the repository.
package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
)

type release struct {
	image, version, platforms, dir string
}

func main() {
	var r release
	flag.StringVar(&r.image, "image", "", "the controller's image, such as registry.example.com/kourier:v1.0.0")
	flag.StringVar(&r.version, "version", "", "what kourier version says; the default is the module's version, from git")
	flag.StringVar(&r.platforms, "platforms", "linux/amd64,linux/arm64,darwin/amd64,darwin/arm64", "what to build for; the Linux ones go in the image")
	flag.StringVar(&r.dir, "out", "dist", "the folder to write to")
	flag.Parse()
	log.SetFlags(0)
	if err := r.build(); err != nil {
		log.Fatal(err)
	}
}

func (r release) build() error {
	if r.image == "" {
		return errors.New("name the image: make dist IMAGE=registry.example.com/kourier:v1.0.0")
	}
	tag, err := name.NewTag(r.image)
	if err != nil {
		return fmt.Errorf("%q is not an image name with a tag: %w", r.image, err)
	}
	if err := os.MkdirAll(r.dir, 0o755); err != nil {
		return err
	}
	var images []v1.Image
	for text := range strings.SplitSeq(r.platforms, ",") {
		platform, err := v1.ParsePlatform(text)
		if err != nil {
			return err
		}
		binary := r.output("kourier-" + platform.OS + "-" + platform.Architecture)
		if err := compile(binary, *platform, r.version); err != nil {
			return fmt.Errorf("building for %s: %w", text, err)
		}
		if platform.OS == "linux" {
			image, err := newImage(binary, *platform)
			if err != nil {
				return err
			}
			images = append(images, image)
		}
	}
	if len(images) > 0 {
		if err := writeArchive(r.output("kourier-image.tar"), tag, images); err != nil {
			return err
		}
	}
	return errors.Join(
		writeManifest(r.output("kourier.yaml"), r.image),
		writeOperatorManifest(r.output("kourier-operator.yaml")),
		writeJoined(r.output("kourier-gateway-api.yaml"), []string{"gateway-api/rbac.yaml", "gateway-api/shared.yaml"}),
		writeJoined(r.output("kourier-ingress.yaml"), []string{"ingress/rbac.yaml", "ingress/class.yaml"}),
		writeChart(r.output("kourier-chart.tgz"), r.image, cmp.Or(r.version, tag.TagStr())),
	)
}

// output announces a file of the release, and returns its path.
func (r release) output(file string) string {
	path := filepath.Join(r.dir, file)
	log.Print(path)
	return path
}
