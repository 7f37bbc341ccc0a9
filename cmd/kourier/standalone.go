package main

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/kourier/kourier/internal/debug"
	"github.com/kourier/kourier/internal/gateway"
	"github.com/kourier/kourier/internal/issuer"
	"github.com/kourier/kourier/internal/metrics"
	"github.com/kourier/kourier/internal/source/files"
	"github.com/kourier/kourier/pkg/config"
)

type standalone struct {
	envoy, listen string
	ports         config.Ports
	debugPort     uint16
}

func standaloneCommand() *cobra.Command {
	var s standalone
	cmd := &cobra.Command{
		Use:   "standalone DIR",
		Short: "Serve the Ingresses in a folder, with Envoy as a child and no cluster",
		Long: `Watch DIR for Ingresses, Gateways, routes, Services, EndpointSlices, Secrets and ConfigMaps in YAML or JSON,
and serve them through an Envoy that runs as a child. Each change of status is logged.
A file that stops parsing keeps its last good objects.`,
		Example: "  kourier standalone examples\n  curl -H 'Host: hello.example.com' http://127.0.0.1:8080/",
		Args:    cobra.ExactArgs(1),
		RunE:    func(cmd *cobra.Command, args []string) error { return s.run(cmd.Context(), args[0]) },
	}
	usual, flags := config.DefaultPorts(), cmd.Flags()
	flags.StringVar(&s.envoy, "envoy", "envoy", "Envoy's `path`, or its name on PATH")
	flags.StringVar(&s.listen, "listen", "127.0.0.1", "the IP `address` of every port but the admin and debug ones, unless config-kourier sets listen-ip-addresses")
	flags.Uint16Var(&s.ports.Public, "port", usual.Public, "the public HTTP `port`")
	flags.Uint16Var(&s.ports.PublicTLS, "tls-port", usual.PublicTLS, "the public HTTPS `port`")
	flags.Uint16Var(&s.ports.Local, "local-port", usual.Local, "the cluster-local HTTP `port`")
	flags.Uint16Var(&s.ports.LocalTLS, "local-tls-port", usual.LocalTLS, "the cluster-local HTTPS `port`")
	flags.Uint16Var(&s.ports.Probe, "probe-port", usual.Probe, "the HTTP `port` for readiness probes")
	flags.Uint16Var(&s.ports.ProbeTLS, "probe-tls-port", usual.ProbeTLS, "the HTTPS `port` for readiness probes")
	flags.Uint16Var(&s.ports.Admin, "admin-port", usual.Admin, "Envoy's admin `port`")
	flags.Uint16Var(&s.debugPort, "debug-port", debug.DefaultPort, "the `port` for kourier status and kourier explain")
	return cmd
}

func (s standalone) run(ctx context.Context, dir string) error {
	env, err := environment()
	if err != nil {
		return err
	}
	env.Standalone, env.Ports, env.Defaults["listen-ip-addresses"] = true, s.ports, s.listen
	// The stream carries private keys, so only this user may reach the sockets.
	private, err := os.MkdirTemp("", "kourier")
	if err != nil {
		return err
	}
	defer os.RemoveAll(private)
	env.CounterSocket, env.OtherKernel = filepath.Join(private, "counter"), runtime.GOOS != "linux"
	limitMemory()
	log := plainLogger()
	p := newPipeline(env, metrics.Discard(), log)
	p.controller.Keys = &issuer.Fetcher{}
	source, err := files.NewFolder(dir, env, p.controller, log)
	if err != nil {
		return err
	}
	if _, err := exec.LookPath(s.envoy); err != nil {
		return fmt.Errorf("cannot find Envoy; install it, or name it with --envoy: %w", err)
	}
	if err := s.checkPorts(ctx); err != nil {
		return err
	}

	socket := filepath.Join(private, "xds")
	listener, err := (&net.ListenConfig{}).Listen(ctx, "unix", socket)
	if err != nil {
		return err
	}

	group, ctx := errgroup.WithContext(ctx)
	p.start(ctx, group, source, s.debugPort)
	group.Go(func() error { return source.Run(ctx) })
	group.Go(func() error { return p.server.Serve(ctx, listener, insecure.NewCredentials()) })
	group.Go(func() error { return gateway.Run(ctx, s.envoy, socket, s.ports.Admin) })
	return group.Wait()
}

// checkPorts exists because Envoy would silently share a port with another Envoy.
func (s standalone) checkPorts(ctx context.Context) error {
	address, err := netip.ParseAddr(s.listen)
	if err != nil {
		return fmt.Errorf("--listen %q is not an IP address", s.listen)
	}
	for _, port := range append(s.ports.All(), s.debugPort) {
		if port == 0 {
			return fmt.Errorf("%d is not a usable port", port)
		}
		listener, err := (&net.ListenConfig{}).Listen(ctx, "tcp", netip.AddrPortFrom(address, port).String())
		if err != nil {
			return fmt.Errorf("%w; kourier standalone --help shows how to choose other ports", err)
		}
		defer listener.Close()
	}
	return nil
}

func plainLogger() *zap.SugaredLogger {
	encoder := zapcore.NewConsoleEncoder(zapcore.EncoderConfig{
		TimeKey: "time", MessageKey: "message", ConsoleSeparator: " ", EncodeTime: zapcore.TimeEncoderOfLayout(time.TimeOnly),
	})
	return zap.New(zapcore.NewCore(encoder, zapcore.Lock(os.Stderr), zapcore.InfoLevel)).Sugar()
}
