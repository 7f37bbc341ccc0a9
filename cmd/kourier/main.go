// Kourier is the Envoy control plane for Knative Ingresses.
package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"knative.dev/pkg/signals"
)

// errReported ends the program with status 1 and no further word.
var errReported = errors.New("already reported")

func main() {
	root := rootCommand()
	root.SetArgs(withLongFlags(root, os.Args[1:]))
	if err := root.ExecuteContext(signals.NewContext()); err != nil {
		if !errors.Is(err, errReported) {
			fmt.Fprintln(os.Stderr, "kourier:", err)
		}
		os.Exit(1)
	}
}

func rootCommand() *cobra.Command {
	root := controllerCommand()
	root.SilenceUsage, root.SilenceErrors = true, true
	addVersionFlag(root)
	root.AddCommand(standaloneCommand(), checkCommand(), translateCommand(), explainCommand(), statusCommand(), versionCommand())
	return root
}

// withLongFlags accepts -kubeconfig and its kin with one dash, as Knative's controllers do.
func withLongFlags(root *cobra.Command, args []string) []string {
	for i, arg := range args {
		name, _, _ := strings.Cut(arg, "=")
		if name, dashed := strings.CutPrefix(name, "-"); dashed && root.Flags().Lookup(name) != nil {
			args[i] = "-" + arg
		}
	}
	return args
}
