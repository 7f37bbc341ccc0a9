package main

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

const (
	// placeholder is what config/ calls the controller's image.
	placeholder   = "ko://github.com/kourier/kourier/cmd/kourier"
	bootstrapFile = "config/200-bootstrap.yaml"
)

// writeManifest joins config/*.yaml, whose names are in the order to apply them.
func writeManifest(path, image string) error {
	names, err := filepath.Glob("config/*.yaml")
	if err != nil {
		return err
	}
	bootstrap, err := os.ReadFile(bootstrapFile)
	if err != nil {
		return err
	}
	return writeJoined(path, names,
		edit{placeholder, image},
		edit{`checksum/bootstrap: ""`, fmt.Sprintf(`checksum/bootstrap: "%x"`, sha256.Sum256(bootstrap))})
}

// writeOperatorManifest writes what a KnativeServing cannot hold. The Operator puts the gateways beside the controller,
// and reverts any change to the ConfigMap kourier-bootstrap.
func writeOperatorManifest(path string) error {
	return writeJoined(path, []string{bootstrapFile, "config/300-controller-budget.yaml", "config/300-network-policy.yaml"},
		edit{"name: kourier-bootstrap", "name: kourier-operator-bootstrap"},
		edit{"kourier-system", "knative-serving"})
}

func writeJoined(path string, names []string, edits ...edit) error {
	var documents []string
	for _, name := range names {
		text, err := os.ReadFile(name)
		if err != nil {
			return err
		}
		documents = append(documents, strings.TrimSuffix(string(text), "\n")+"\n")
	}
	manifest, err := edited([]byte(strings.Join(documents, "---\n")), edits...)
	if err != nil {
		return fmt.Errorf("making %s from config/: %w", path, err)
	}
	return os.WriteFile(path, manifest, 0o644)
}
