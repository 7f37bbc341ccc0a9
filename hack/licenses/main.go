// Licenses prints the licences of the modules that are linked into kourier, as third_party/licenses.md.
package main

import (
	"fmt"
	"log"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/google/licensecheck"
)

const heading = `# Licences of the dependencies

The modules linked into ` + "`kourier`" + `, beside Go's standard library (BSD-3-Clause). go.mod has their versions.
` + "`make licenses`" + ` writes this page from each module's licence files.

| Module | Licences |
|---|---|
`

var licenseFile = regexp.MustCompile(`(?i)^(licen[sc]e|copying)([.-](md|txt|apache|mit|bsd))?$`)

func main() {
	log.SetFlags(0)
	folders, err := linkedFolders()
	if err != nil {
		log.Fatal(err)
	}
	page := heading
	for _, module := range slices.Sorted(maps.Keys(folders)) {
		licenses, err := licensesIn(folders[module])
		if err != nil {
			log.Fatalf("%s: %v", module, err)
		}
		page += fmt.Sprintf("| %s | %s |\n", module, strings.Join(licenses, ", "))
	}
	fmt.Print(page)
}

// linkedFolders maps each module to the folders of its linked packages and their parents, since copied code has licences of its own.
func linkedFolders() (map[string][]string, error) {
	folders := map[string][]string{}
	for _, system := range []string{"linux", "darwin"} {
		cmd := exec.Command("go", "list", "-deps", "-f", "{{if and .Module (not .Module.Main)}}{{.Module.Path}}\t{{.Module.Dir}}\t{{.Dir}}{{end}}", "./cmd/kourier")
		cmd.Env, cmd.Stderr = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+system), os.Stderr
		out, err := cmd.Output()
		if err != nil {
			return nil, err
		}
		for line := range strings.Lines(string(out)) {
			fields := strings.Split(strings.TrimSpace(line), "\t")
			module, top := fields[0], fields[1]
			for dir := fields[2]; strings.HasPrefix(dir, top) && !slices.Contains(folders[module], dir); dir = filepath.Dir(dir) {
				folders[module] = append(folders[module], dir)
			}
		}
	}
	return folders, nil
}

func licensesIn(folders []string) ([]string, error) {
	found := map[string]bool{}
	for _, folder := range folders {
		entries, err := os.ReadDir(folder)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if entry.IsDir() || !licenseFile.MatchString(entry.Name()) {
				continue
			}
			text, err := os.ReadFile(filepath.Join(folder, entry.Name()))
			if err != nil {
				return nil, err
			}
			for _, match := range licensecheck.Scan(text).Match {
				found[match.ID] = true
			}
		}
	}
	if len(found) == 0 {
		return nil, fmt.Errorf("no known licence in %s or above", folders[0])
	}
	return slices.Sorted(maps.Keys(found)), nil
}
