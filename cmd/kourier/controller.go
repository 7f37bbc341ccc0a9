package main

import (
	"cmp"
	"context"
	"flag"
	"net"
	"os"
	runtimedebug "runtime/debug"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/credentials/insecure"
	knativeenvironment "knative.dev/pkg/environment"
	"knative.dev/pkg/logging"

	"github.com/kourier/kourier/internal/debug"
	"github.com/kourier/kourier/internal/issuer"
	"github.com/kourier/kourier/internal/source/cluster"
	"github.com/kourier/kourier/internal/xds"
)

const (
	xdsAddress = ":18000"
	// healthAddress is served only with mutual TLS, which keeps the kubelet from the usual port.
	healthAddress = ":18001"
	// defaultQPS lets a thousand new Ingresses turn Ready as fast as an API server can record it.
	defaultQPS = 500
)

func controllerCommand() *cobra.Command {
	var client knativeenvironment.ClientConfig
	cmd := &cobra.Command{
		Use:   "kourier",
		Short: "The Envoy control plane for Knative Ingresses",
		Long: `Kourier turns Knative Ingresses into configuration for Envoy gateways.

With no command it is the controller: it watches a cluster, serves xDS on port 18000,
probes the gateways and writes each Ingress's status.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return runController(cmd.Context(), client) },
	}
	flags := flag.NewFlagSet("client", flag.ContinueOnError)
	client.InitFlags(flags)
	cmd.Flags().AddGoFlagSet(flags)
	return cmd
}

func runController(ctx context.Context, client knativeenvironment.ClientConfig) error {
	env, err := environment()
	if err != nil {
		return err
	}
	security := insecure.NewCredentials()
	if env.XDSTLSDir != "" {
		if security, err = xds.MutualTLS(env.XDSTLSDir); err != nil {
			return err
		}
	}
	if err := cluster.NoticeSilenceSooner(); err != nil {
		return err
	}
	client.QPS, client.Burst = cmp.Or(client.QPS, defaultQPS), cmp.Or(client.Burst, defaultQPS)
	restConfig, err := client.GetRESTConfig()
	if err != nil {
		return err
	}
	restConfig.UserAgent = "kourier/" + buildOf().Version

	group, ctx := errgroup.WithContext(ctx)
	knative, err := startKnative(ctx, group, restConfig, env.SystemNamespace)
	if err != nil {
		return err
	}
	defer knative.flush()
	p := newPipeline(env, knative.metrics, knative.log)
	p.controller.AwaitsSettings = true
	apiServer, err := issuer.APIServer(restConfig)
	if err != nil {
		return err
	}
	p.controller.Keys = &issuer.Fetcher{Cluster: apiServer}
	go tuneCollector(p.controller.Running())
	source, err := cluster.New(restConfig, env, p.controller, knative.log)
	if err != nil {
		return err
	}

	p.start(ctx, group, source, debug.DefaultPort)
	group.Go(func() error { return source.Run(logging.WithLogger(ctx, knative.log), knative.election) })
	serve(ctx, group, xdsAddress, func(listener net.Listener) error { return p.server.Serve(ctx, listener, security) })
	if env.XDSTLSDir != "" {
		serve(ctx, group, healthAddress, func(listener net.Listener) error { return p.server.ServeHealth(ctx, listener) })
	}
	return group.Wait()
}

// tuneCollector keeps the process small. Nearly all of its heap is long-lived, so Go's usual doubling would only waste the
// pod's memory. A start makes the most garbage, and has the least to keep, so it is given more room.
func tuneCollector(running <-chan struct{}) {
	if os.Getenv("GOGC") == "" {
		runtimedebug.SetGCPercent(50)
		<-running
		runtimedebug.SetGCPercent(25)
	}
}
