package main

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"
	"knative.dev/pkg/network"

	"github.com/kourier/kourier/internal/controller"
	"github.com/kourier/kourier/internal/debug"
	"github.com/kourier/kourier/internal/metrics"
	"github.com/kourier/kourier/internal/readiness"
	"github.com/kourier/kourier/internal/xds"
	"github.com/kourier/kourier/pkg/config"
)

// pipeline is what every command shares, whatever its source of objects.
type pipeline struct {
	controller *controller.Controller
	server     *xds.Server
	tracker    *readiness.Tracker
}

func environment() (config.Environment, error) {
	env, err := config.NewEnvironment(os.LookupEnv)
	env.ClusterDomain = network.GetClusterDomainName()
	return env, err
}

func newPipeline(env config.Environment, m *metrics.Metrics, log *zap.SugaredLogger) pipeline {
	// Without the file, an HTTPS authorizer or issuer is verified against the trust bundles alone.
	roots, _ := os.ReadFile(cmp.Or(os.Getenv("SSL_CERT_FILE"), "/etc/ssl/certs/ca-certificates.crt"))
	store, tracker := xds.NewStore(), readiness.NewTracker(env.Ports.Probe, env.MaxProbeDelay, m)
	c := controller.New(controller.Options{Environment: env, SystemRoots: roots, Store: store, Prober: tracker, Metrics: m, Log: log})
	return pipeline{controller: c, server: xds.NewServer(store, c, m, log), tracker: tracker}
}

// start runs the controller and its debug endpoint in the group.
func (p pipeline) start(ctx context.Context, group *errgroup.Group, source controller.Source, debugPort uint16) {
	group.Go(func() error {
		defer p.tracker.Close()
		p.controller.Run(ctx, source)
		return nil
	})
	serve(ctx, group, fmt.Sprintf("127.0.0.1:%d", debugPort), func(listener net.Listener) error {
		return debug.Serve(ctx, listener, p.controller)
	})
}

func serve(ctx context.Context, group *errgroup.Group, address string, server func(net.Listener) error) {
	group.Go(func() error {
		listener, err := (&net.ListenConfig{}).Listen(ctx, "tcp", address)
		if err != nil {
			return err
		}
		return server(listener)
	})
}
