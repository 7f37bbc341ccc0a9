package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kourier/kourier/test/fixture"
)

func TestEveryCommandRefusesAnAliasBomb(t *testing.T) {
	bomb := "apiVersion: v1\nkind: Service\nmetadata: {name: a}\nspec:\n  externalName: &a " + strings.Repeat("x", 256<<10) +
		"\n  externalIPs: [" + strings.Repeat("*a, ", 300) + "]"
	dir := t.TempDir()
	fixture.NoError(t, os.WriteFile(filepath.Join(dir, "bomb.yaml"), []byte(bomb), 0o600))
	for _, command := range [][]string{{"check"}, {"translate"}, {"explain", "http://a/", "-f"}} {
		for path, name := range map[string]string{dir: "bomb.yaml", "-": "standard input"} {
			out, err := run(t, bomb, append(command, path)...)
			if err == nil {
				t.Errorf("%s %s succeeds", command, path)
			}
			expect(t, out, name+":1: InvalidFile: the file's aliases stand for more than 64 MiB")
		}
	}
}
