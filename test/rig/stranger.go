package rig

import (
	"context"
	"net"
	"strings"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"github.com/envoyproxy/go-control-plane/pkg/resource/v3"
	"google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
)

// KeyStream is an xDS stream that asks for one secret, as any pod could.
type KeyStream struct {
	stream discoveryv3.AggregatedDiscoveryService_StreamAggregatedResourcesClient
	secret string
}

// AskForKey opens a stream from the host, which lasts until the context ends.
func (h *Host) AskForKey(ctx context.Context, controller, secret string) (*KeyStream, error) {
	conn, err := grpc.NewClient("passthrough:///"+controller, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) { return h.Dial(ctx, "tcp", address) }))
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	stream, err := discoveryv3.NewAggregatedDiscoveryServiceClient(conn).StreamAggregatedResources(ctx)
	if err != nil {
		return nil, err
	}
	k := &KeyStream{stream, secret}
	k.send("", nil)
	return k, nil
}

// send has no error to return: Next gives the reason for which a stream has ended.
func (k *KeyStream) send(nonce string, complaint *status.Status) {
	_ = k.stream.Send(&discoveryv3.DiscoveryRequest{TypeUrl: resource.SecretType, ResourceNames: []string{k.secret}, ResponseNonce: nonce, ErrorDetail: complaint})
}

// Reject refuses the stream's first response, whose nonce is easy to guess.
func (k *KeyStream) Reject() {
	k.send("1", &status.Status{Message: "Failed to load certificate chain"})
}

// Next waits for a response, and reports whether it has a private key.
func (k *KeyStream) Next() (hasKey bool, err error) {
	response, err := k.stream.Recv()
	return strings.Contains(response.String(), "PRIVATE KEY"), err
}
