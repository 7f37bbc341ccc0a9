package main

import (
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"os"
	"path"
	"strings"
	"testing/fstest"

	"golang.org/x/mod/semver"
)

// writeChart packages chart/ as helm package would, with the image and the version filled in.
func writeChart(file, image, version string) error {
	files := fstest.MapFS{}
	if err := addFolder(files, "chart", "kourier"); err != nil {
		return err
	}
	for name, edits := range map[string][]edit{
		"kourier/values.yaml": {{`image: ""`, fmt.Sprintf("image: %q", image)}},
		"kourier/Chart.yaml":  {{"version: 0.0.0", "version: " + chartVersion(version)}, {`appVersion: ""`, fmt.Sprintf("appVersion: %q", version)}},
	} {
		text, err := edited(files[name].Data, edits...)
		if err != nil {
			return fmt.Errorf("filling in %s: %w", name, err)
		}
		files[name].Data = text
	}
	out, err := os.Create(file)
	if err != nil {
		return err
	}
	compressed := gzip.NewWriter(out)
	return errors.Join(writeTar(compressed, files), compressed.Close(), out.Close())
}

// chartVersion is the strict semantic version that Helm needs: v1 becomes 1.0.0, and a tag such as latest 0.0.0.
func chartVersion(version string) string {
	return cmp.Or(strings.TrimPrefix(semver.Canonical("v"+strings.TrimPrefix(version, "v")), "v"), "0.0.0")
}

// addFolder follows links, unlike fs.WalkDir. The chart has its manifests through them.
func addFolder(files fstest.MapFS, from, to string) error {
	entries, err := os.ReadDir(from)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		source, target := path.Join(from, entry.Name()), path.Join(to, entry.Name())
		info, err := os.Stat(source)
		switch {
		case err != nil:
		case info.IsDir():
			err = addFolder(files, source, target)
		default:
			files[target] = &fstest.MapFile{Mode: 0o644}
			files[target].Data, err = os.ReadFile(source)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
