package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/rig"
)

var (
	shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")
	// shownOutput is a comment at the end of a line of shell.
	shownOutput = regexp.MustCompile(`(?m)  # (.*)$`)
)

// manualPages returns their paths, with the README first.
func manualPages() []string {
	return append([]string{rig.Repository("README.md")}, fixture.Must(filepath.Glob(rig.Repository("docs", "*.md")))...)
}

func readText(path string) string { return string(fixture.Must(os.ReadFile(path))) }

// checkout is a copy of the repository, on a host of its own.
type checkout struct {
	*rig.Host
	// home is for curl's settings, and temporary files.
	dir, home string
}

// run returns what a script prints, with each run of white space as one space.
func (c checkout) run(script string) (string, error) {
	var output strings.Builder
	cmd := exec.Command("bash", "-eo", "pipefail", "-c", script)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.Env = c.dir, &output, &output, append(os.Environ(), "TMPDIR="+c.home, "CURL_HOME="+c.home, "no_proxy=*")
	err := c.Do(cmd.Start)
	if err == nil {
		err = cmd.Wait()
	}
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", script, err, &output)
	}
	return strings.Join(strings.Fields(output.String()), " "), err
}

func TestTheManualsCommandsWork(t *testing.T) {
	t.Parallel()
	c := checkout{cluster.NewHost(t), t.TempDir(), t.TempDir()}
	// The numbers in curl's meter could pass for a status.
	fixture.NoError(t, os.WriteFile(filepath.Join(c.home, ".curlrc"), []byte("no-progress-meter"), 0o600))
	_, err := c.run(fmt.Sprintf(`(cd %q; git ls-files -z --cached --others --exclude-standard | tar -c --null -T - --ignore-failed-read) | tar -x --no-same-owner
		git init -q; git add -A; make build`, rig.Repository()))
	fixture.NoError(t, err)
	demo := c.Run(t, append(os.Environ(), "KOURIER_TOOLS="+rig.Tool("")), "make", "-C", c.dir, "run")
	defer demo.End(syscall.SIGTERM)
	fixture.Eventually(t, func() error {
		// This host has to wait for its issuer's keys, even once it is Ready.
		output, err := c.run("bin/kourier status -o json; curl -si -H 'Host: admin.example.com' 127.0.0.1:8080/greet")
		if err == nil && (!strings.Contains(output, `"notReady": []`) || !strings.Contains(output, "401 Unauthorized")) {
			return fmt.Errorf("the demo is not up: %s", output)
		}
		return err
	})

	blocks := 0
	for _, page := range manualPages() {
		for _, block := range shellBlock.FindAllStringSubmatch(readText(page), -1) {
			script := block[1]
			if !strings.Contains(script, "127.0.0.1:8080") && !strings.Contains(script, "bin/kourier") {
				continue
			}
			blocks++
			output, err := c.run(script)
			fixture.NoError(t, err)
			shown, rest := shownOutput.FindAllStringSubmatch(script, -1), output
			fixture.Equal(t, "a comment shows the output of "+script, len(shown) > 0, true)
			for _, comment := range shown {
				var found bool
				if _, rest, found = strings.Cut(rest, comment[1]); !found {
					t.Errorf("%s: %q is not in its place in the output of\n%s%s", filepath.Base(page), comment[1], script, output)
				}
			}
		}
	}
	fixture.Equal(t, "blocks were found", blocks > 10, true)
	fixture.Equal(t, "what has changed in the checkout", fixture.Must(c.run("git diff --name-only; git ls-files --others --exclude-standard")), "")
}

func TestTheManualsLinksLead(t *testing.T) {
	link, heading, punctuation := regexp.MustCompile(`\]\(([^:)#]*)(#[^)]*)?\)`), regexp.MustCompile(`(?m)^#+ (.*)$`), regexp.MustCompile(`[^\w -]`)
	for _, page := range append(manualPages(), rig.Repository("CHANGELOG.md"), rig.Repository("CONTRIBUTING.md")) {
		for _, found := range link.FindAllStringSubmatch(readText(page), -1) {
			target, anchor := page, found[2]
			if found[1] != "" {
				target = filepath.Join(filepath.Dir(page), found[1])
			}
			isAnchor := func(title []string) bool {
				return anchor == "#"+strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-")
			}
			if _, err := os.Stat(target); err != nil || (anchor != "" && !slices.ContainsFunc(heading.FindAllStringSubmatch(readText(target), -1), isAnchor)) {
				t.Errorf("%s links to %s%s, which does not exist", filepath.Base(page), found[1], anchor)
			}
		}
	}
}
