package xds

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
)

const (
	// maxRequestBytes fits a reconnecting gateway's list of about 200,000 resources of one kind.
	maxRequestBytes = 32 << 20
	// maxStreams bounds what one connection can keep waiting for admission. A gateway needs one.
	maxStreams = 8
	// longestUnhealthy bounds how long health fails while the store is not yet open. The liveness probe uses the
	// same check, and after 60 s would kill a controller that is only slow to read its objects.
	longestUnhealthy = 45 * time.Second
)

// Serve serves ADS and health until the context ends. The credentials are MutualTLS or insecure ones.
func (s *Server) Serve(ctx context.Context, listener net.Listener, security credentials.TransportCredentials) error {
	server := grpc.NewServer(
		grpc.Creds(identifying{security, s}),
		grpc.MaxConcurrentStreams(maxStreams),
		grpc.MaxRecvMsgSize(maxRequestBytes),
		grpc.WaitForHandlers(true),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: 30 * time.Second, Timeout: 90 * time.Second}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Second, PermitWithoutStream: true}),
	)
	discoveryv3.RegisterAggregatedDiscoveryServiceServer(server, s)
	return s.serveWithHealth(ctx, server, listener)
}

// ServeHealth serves health alone, for a kubelet, which cannot probe over TLS.
func (s *Server) ServeHealth(ctx context.Context, listener net.Listener) error {
	return s.serveWithHealth(ctx, grpc.NewServer(), listener)
}

func (s *Server) serveWithHealth(ctx context.Context, server *grpc.Server, listener net.Listener) error {
	check := health.NewServer()
	check.SetServingStatus("", grpc_health_v1.HealthCheckResponse_NOT_SERVING)
	grpc_health_v1.RegisterHealthServer(server, check)
	go s.reportHealth(ctx, check)
	// A graceful stop would wait for the streams, which never end by themselves.
	defer context.AfterFunc(ctx, server.Stop)()
	if err := server.Serve(listener); ctx.Err() == nil {
		return err
	}
	return nil
}

// reportHealth never passes a start that is blocked, or a rollout would remove the replicas that work.
func (s *Server) reportHealth(ctx context.Context, check *health.Server) {
	for wait := longestUnhealthy; ; wait = time.Second {
		select {
		case <-ctx.Done():
			return
		case <-s.store.Opened():
			check.Resume()
			return
		case <-time.After(wait):
		}
		if standing, _ := s.store.Standing(); standing.Blocked {
			check.Shutdown()
		} else {
			check.Resume()
		}
	}
}

// MutualTLS admits only clients whose certificates lead to ca.crt in dir, and presents its tls.crt and tls.key.
// The files are read for each handshake, so a renewal needs no restart and drops nobody.
func MutualTLS(dir string) (credentials.TransportCredentials, error) {
	load := func(*tls.ClientHelloInfo) (*tls.Config, error) {
		pair, err := tls.LoadX509KeyPair(filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key"))
		if err != nil {
			return nil, err
		}
		roots, err := os.ReadFile(filepath.Join(dir, "ca.crt"))
		if err != nil {
			return nil, err
		}
		clients := x509.NewCertPool()
		if !clients.AppendCertsFromPEM(roots) {
			return nil, errors.New("ca.crt holds no certificate")
		}
		return &tls.Config{Certificates: []tls.Certificate{pair}, ClientCAs: clients, ClientAuth: tls.RequireAndVerifyClientCert}, nil
	}
	if _, err := load(nil); err != nil {
		return nil, fmt.Errorf("reading the xDS certificates in %s: %w", dir, err)
	}
	return credentials.NewTLS(&tls.Config{GetConfigForClient: load}), nil
}
