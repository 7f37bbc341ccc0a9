package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kourier/kourier/internal/controller"
	"github.com/kourier/kourier/internal/debug"
	"github.com/kourier/kourier/internal/source"
	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/internal/xds"
	"github.com/kourier/kourier/pkg/config"
)

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show a running controller's gateways, and what is wrong with what they serve",
		Long: `Ask a running controller for the gateways connected to it, the clients that it has refused, each Ingress that is not Ready
with what it waits for, the Gateways and the problems of their routes, each Service with no endpoints, the certificates that clients refuse or that
expire within a week, the issuers whose keys cannot be fetched, the warnings,
any watch that is broken, and any setting that is not used as written.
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
		for _, setting := range status.Settings {
			p.linef("Setting: %s\n", setting)
		}
		p.linef("This replica serves nothing, and is not healthy, until that is mended.")
		return
	}
	if status.Paused {
		p.linef("Changes to routes, settings and statuses are paused, until Ingresses, Services and EndpointSlices are all watched.\n")
	}
	if len(status.RoutesHeldFor) > 0 {
		newGateway := "A new one gets all but the hosts that this may close"
		if status.NewGatewaysWait {
			newGateway = "A new one waits"
		}
		p.linef("This replica has had no good value for %s, so running gateways keep their routes, and get only endpoints and certificates. %s.\n",
			strings.Join(status.RoutesHeldFor, " and "), newGateway)
	}
	printGateways(p, status)
	printSlots(p, status)
	printRoom(p, status.Room)

	p.linef("\nIngresses Ready: %d of %d.", status.Ingresses-len(status.NotReady), status.Ingresses)
	if len(status.NotReady) > 0 {
		p.linef("INGRESS\tREASON\tMESSAGE")
	}
	for _, waiting := range status.NotReady {
		p.linef("%s\t%s\t%s", waiting.Ingress, waiting.Reason, waiting.Message)
	}
	printGatewayAPI(p, status)
	printKubernetesIngresses(p, status)
	printFindings(p, status)
	for _, setting := range status.Settings {
		p.linef("\nSetting: %s", setting)
	}
}

func printGateways(p *page, status debug.Status) {
	if len(status.Gateways) == 0 {
		p.linef("No gateway is connected to this replica. Each chooses one, so ask the others too.")
	} else {
		p.linef("GATEWAY\tENVOY\tPROTOCOL\tSTATE\tLAST REJECTION")
	}
	for _, g := range status.Gateways {
		state := "behind"
		if g.InSync {
			state = "in sync"
		} else if g.KeepsRoutes {
			state = "keeps its routes"
		}
		p.linef("%s\t%s\t%s\t%s\t%s", g.Address, g.EnvoyVersion, g.Protocol, state, cmp.Or(g.LastRejection, "none"))
	}
	for _, g := range status.Gateways {
		if g.Unsupported {
			p.linef("\nThe gateway %s runs Envoy %s, and the oldest that is supported is 1.%d.", g.Address, g.EnvoyVersion, xds.OldestEnvoy)
		}
	}
	for _, stranger := range status.Strangers {
		p.linef("\nThe client at %s was refused xDS: %s.", stranger.Address, stranger.Cause)
	}
}

func printSlots(p *page, status debug.Status) {
	using := slices.DeleteFunc(slices.Clone(status.Gateways), func(g xds.Gateway) bool { return g.CertificateSlots == nil })
	if len(using) > 0 {
		p.linef("\nGATEWAY\tHOSTS IN SLOTS\tCERTIFICATES WITH THEIR OWN CHAIN\tOF THOSE, FOR LACK OF ROOM")
	}
	for _, g := range using {
		p.linef("%s\t%d\t%d\t%d", g.Address, g.CertificateSlots.Hosts, g.CertificateSlots.OwnChains, g.CertificateSlots.WithoutRoom)
	}
	if status.SuggestedSlots > 0 {
		p.linef("\nWith this many certificates, each new one holds up the gateways. Set %s: \"%d\" in %s; see docs/https.md.",
			config.CertificateSlotsKey, status.SuggestedSlots, config.Name)
	}
}

func printGatewayAPI(p *page, status debug.Status) {
	api := status.GatewayAPI
	if api == nil {
		return
	}
	if isPaused(source.GatewayAPI, status) {
		p.linef("\nEdits of Gateways and routes are paused, until all kinds of the Gateway API are watched.")
	}
	p.linef("\nRoutes served whole: %d of %d.", api.Routes-api.Faulty, api.Routes)
	for _, g := range api.Gateways {
		if g.Programmed {
			p.linef("Gateway %s is programmed, at %s.", g.Name, strings.Join(g.Addresses, ", "))
		} else {
			p.linef("Gateway %s is not programmed: %s.", g.Name, cmp.Or(g.Message, "no status has been written for this generation"))
		}
	}
	if len(api.Gateways) == 0 {
		p.linef("No Gateway is ours. That needs the Gateway API's CRDs, and a GatewayClass of ours.")
	}
	printObjectFindings(p, slices.Concat(api.Problems, api.Orphans))
}

func printKubernetesIngresses(p *page, status debug.Status) {
	report := status.KubernetesIngresses
	if report == nil {
		return
	}
	if isPaused(source.IngressAPI, status) {
		p.linef("\nEdits of Kubernetes' Ingresses are paused, until they, their classes and the Leases of their hosts are all watched.")
	}
	p.linef("\nKubernetes' Ingresses served whole: %d of %d.", report.Ingresses-report.Faulty, report.Ingresses)
	printObjectFindings(p, slices.Concat(report.Problems, report.Orphans))
}

func isPaused(feature source.Feature, status debug.Status) bool {
	return slices.ContainsFunc(status.BrokenWatches, func(broken controller.BrokenWatch) bool { return slices.Contains(feature.Watches(), broken.Watch) })
}

func printObjectFindings(p *page, findings []controller.ObjectFinding) {
	if len(findings) > 0 {
		p.linef("OBJECT\tREASON\tMESSAGE")
	}
	for _, finding := range findings {
		p.linef("%s\t%s\t%s", finding.Object, finding.Reason, finding.Message)
	}
}

func printRoom(p *page, room controller.RoomReport) {
	if room.Limit == 0 {
		return
	}
	const mebibyte = 1 << 20
	p.linef("\nThe configuration takes about %d of the %d MiB that a gateway's limit of %d MiB leaves it.", room.Used/mebibyte, room.Size/mebibyte, room.Limit/mebibyte)
	for _, use := range room.Largest {
		p.linef("  %s\t%.1f MiB", use.Namespace, float64(use.Bytes)/mebibyte)
	}
}

// printFindings lists what does not keep an Ingress from being Ready.
func printFindings(p *page, status debug.Status) {
	if len(status.NoEndpoints) > 0 {
		p.linef("\nServices with no endpoints, whose requests get 503:\nSERVICE\tUSED BY\tMESSAGE")
	}
	for _, service := range status.NoEndpoints {
		p.linef("%s\t%s\t%s", service.Service, typed.FirstFew(service.Ingresses, 1), service.Message)
	}

	if len(status.Certificates) > 0 {
		p.linef("\nCertificates that clients refuse, or will within a week:\nSECRET\tUSED BY\tREASON\tMESSAGE")
	}
	for _, certificate := range status.Certificates {
		users := certificate.Ingresses
		if certificate.Default {
			users = slices.Concat([]string{config.Name}, users)
		}
		p.linef("%s\t%s\t%s\t%s", certificate.Secret, typed.FirstFew(users, 1), certificate.Reason, certificate.Message)
	}

	if len(status.Issuers) > 0 {
		p.linef("\nIssuers whose keys cannot be fetched:\nISSUER\tKEYS\tCAUSE\tMESSAGE")
	}
	for _, failing := range status.Issuers {
		keys := "none"
		if failing.HasKeys {
			keys = "the last good"
		}
		p.linef("%s\t%s\t%s\t%s", failing.Issuer, keys, failing.Cause, failing.Message)
	}

	if len(status.Warnings) > 0 {
		p.linef("\nWarnings:\nINGRESS\tREASON\tMESSAGE")
	}
	for _, warning := range status.Warnings {
		p.linef("%s\t%s\t%s", warning.Ingress, warning.Reason, warning.Message)
	}
}
