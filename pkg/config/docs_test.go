package config_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/test/fixture"
)

func TestReferencePageListsEveryKey(t *testing.T) {
	var rows [][]string
	for _, key := range config.Keys() {
		if key.Variable != "" {
			key.Help += " Variable: `" + key.Variable + "`."
		}
		rows = append(rows, []string{key.Name, key.Default, key.Edit, key.Help})
	}
	fixture.GoldenTable(t, "../../docs/configuration.md", []string{"Key", "Default", "An edit", "Meaning"}, rows)
}

func TestExampleBlockListsEveryKeyAtItsDefault(t *testing.T) {
	const manifest, heading = "../../config/200-config.yaml", "  _example: |\n"
	before, _, _ := strings.Cut(string(fixture.Must(os.ReadFile(manifest))), heading)

	example := "    # Nothing in this block takes effect. Copy a key out of it, beside _example, to set it.\n"
	for _, key := range config.Keys() {
		example += fmt.Sprintf("\n    # %s\n    %s: %q\n", key.Help, key.Name, key.Default)
	}
	fixture.Golden(t, manifest, before+heading+example)

	var copied data
	if err := yaml.UnmarshalStrict([]byte(example), &copied); err != nil {
		t.Fatal(err)
	}
	same(t, "with every key copied out", mustLoad(t, newLoader(t, nil), copied), mustLoad(t, newLoader(t, nil), nil))
}
