package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// placeholder is what config/ calls the controller's image.
const placeholder = "ko://github.com/kourier/kourier/cmd/kourier"

// writeManifest joins config/*.yaml, whose names are in the order to apply them.
func writeManifest(path, image string) error {
	names, err := filepath.Glob("config/*.yaml")
	if err != nil {
		return err
	}
	var documents []string
	for _, name := range names {
		text, err := os.ReadFile(name)
		if err != nil {
			return err
		}
		documents = append(documents, strings.TrimSuffix(string(text), "\n")+"\n")
	}
	manifest := strings.Join(documents, "---\n")
	if !strings.Contains(manifest, placeholder) {
		return fmt.Errorf("no manifest in config/ names the image %s", placeholder)
	}
	return os.WriteFile(path, []byte(strings.ReplaceAll(manifest, placeholder, image)), 0o644)
}
