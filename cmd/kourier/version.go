package main

import (
	"cmp"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// version is set by the linker in a release.
var version string

type build struct {
	Version  string `json:"version"`
	Commit   string `json:"commit,omitempty"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func buildOf() build {
	b := build{Version: version, Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	if info, ok := debug.ReadBuildInfo(); ok {
		b.Version = cmp.Or(b.Version, info.Main.Version)
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" {
				b.Commit = setting.Value
			}
		}
	}
	return b
}

func versionCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Say what was built", Args: cobra.NoArgs}
	output := addFormat(cmd, "text")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return emit(cmd, output, buildOf(), printBuild) }
	return cmd
}

// addVersionFlag makes --version do what the command version does.
func addVersionFlag(root *cobra.Command) {
	asked, run := root.Flags().Bool("version", false, "say what was built"), root.RunE
	root.RunE = func(cmd *cobra.Command, args []string) error {
		if *asked {
			return emit(cmd, &format{}, buildOf(), printBuild)
		}
		return run(cmd, args)
	}
}

func printBuild(p *page, b build) {
	p.field("Version", b.Version)
	p.field("Commit", b.Commit)
	p.field("Go", b.Go)
	p.field("Platform", b.Platform)
}
