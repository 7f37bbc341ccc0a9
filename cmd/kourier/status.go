package main

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/kourier/kourier/internal/debug"
)

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show a running controller's gateways, and the Ingresses that are not Ready",
		Long: `Ask a running controller for the gateways connected to it, each Ingress that is not Ready
with what it waits for, any watch that is broken, and any setting that is not used as written.
The controller answers on loopback only.`,
		Example: "  kubectl -n knative-serving exec deploy/net-kourier-controller -- kourier status",
		Args:    cobra.NoArgs,
	}
	client, output := addClient(cmd), addFormat(cmd, "text")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		status, err := client.Status(cmd.Context())
		if err != nil {
			return err
		}
		return emit(cmd, output, status, printStatus)
	}
	return cmd
}

func addClient(cmd *cobra.Command) *debug.Client {
	return (*debug.Client)(cmd.Flags().String("controller", fmt.Sprintf("127.0.0.1:%d", debug.DefaultPort), "the `host:port` of the controller's debug endpoint"))
}

func printStatus(p *page, status debug.Status) {
	for _, broken := range status.BrokenWatches {
		p.linef("The watch of %s is broken: %s\n", broken.Watch, broken.Cause)
	}
	if status.BlockingSecret != "" {
		p.linef("%s\n", status.BlockingSecret)
	}
	if status.Blocked {
		p.linef("This replica serves nothing, and is not healthy, until that is mended.")
		return
	}
	if status.Paused {
		p.linef("Changes to routes, settings and statuses are paused, until Ingresses, Services and EndpointSlices are all watched.\n")
	}
	if len(status.Gateways) == 0 {
		p.linef("No gateway is connected to this replica.")
	} else {
		p.linef("GATEWAY\tENVOY\tPROTOCOL\tSTATE\tLAST REJECTION")
	}
	for _, g := range status.Gateways {
		state := "behind"
		if g.InSync {
			state = "in sync"
		}
		p.linef("%s\t%s\t%s\t%s\t%s", g.Address, g.EnvoyVersion, g.Protocol, state, cmp.Or(g.LastRejection, "none"))
	}

	p.linef("\nIngresses Ready: %d of %d.", status.Ingresses-len(status.NotReady), status.Ingresses)
	if len(status.NotReady) > 0 {
		p.linef("INGRESS\tREASON\tMESSAGE")
	}
	for _, waiting := range status.NotReady {
		p.linef("%s\t%s\t%s", waiting.Ingress, waiting.Reason, waiting.Message)
	}
	for _, setting := range status.Settings {
		p.linef("\nSetting: %s", setting)
	}
}
