package proxy

import (
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// Linux's numbers, whatever system this is compiled for.
const (
	socketLevel, receiveBuffer                = 1, 8
	tcpLevel, tcpUserTimeout, tcpNotSentLowat = 6, 18, 25
)

// kernelBufferBytes bounds what the kernel keeps for a peer that does not read. It would grow to megabytes, which are charged to the pod.
const kernelBufferBytes = 128 << 10

func socketOption(level, name, value int64) *corev3.SocketOption {
	return &corev3.SocketOption{Level: level, Name: name, Value: &corev3.SocketOption_IntValue{IntValue: value}}
}

// boundUnsent does not count what is on its way, so it slows no distant peer.
func boundUnsent() *corev3.SocketOption {
	return socketOption(tcpLevel, tcpNotSentLowat, kernelBufferBytes)
}

// boundUnread also bounds what a peer can send in one round trip.
func boundUnread() *corev3.SocketOption {
	return socketOption(socketLevel, receiveBuffer, kernelBufferBytes)
}

func boundSilence(limit time.Duration) *corev3.SocketOption {
	return socketOption(tcpLevel, tcpUserTimeout, limit.Milliseconds())
}

func keepalive(quietSeconds, intervalSeconds, probes uint32) *corev3.TcpKeepalive {
	return &corev3.TcpKeepalive{
		KeepaliveTime: wrapperspb.UInt32(quietSeconds), KeepaliveInterval: wrapperspb.UInt32(intervalSeconds), KeepaliveProbes: wrapperspb.UInt32(probes),
	}
}
