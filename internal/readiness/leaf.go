package readiness

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"strings"
)

func (h Handshake) dial(ctx context.Context, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err == nil && h.ProxyProtocol {
		_, _ = io.WriteString(conn, "PROXY UNKNOWN\r\n") // If that fails, so does the handshake.
	}
	return conn, err
}

// presentedLeaf returns the certificate that a gateway shows for the name. It needs no roots, since it sends nothing.
func (h Handshake) presentedLeaf(ctx context.Context, address string) ([]byte, error) {
	conn, err := h.dial(ctx, address)
	if err != nil {
		return nil, err
	}
	client := tls.Client(conn, &tls.Config{ServerName: h.ServerName, InsecureSkipVerify: true})
	defer client.Close()
	err = client.HandshakeContext(ctx)
	if err != nil && strings.Contains(err.Error(), "certificate") { // The library has no type for these errors.
		return h.overheardLeaf(ctx, address)
	} else if err != nil {
		return nil, err
	}
	return client.ConnectionState().PeerCertificates[0].Raw, nil
}

type recordingConn struct {
	net.Conn
	received bytes.Buffer
}

func (c *recordingConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.received.Write(p[:n])
	return n, err
}

// overheardLeaf is for the chains that Envoy serves and Go's client cannot parse. TLS 1.2 sends them in the clear.
func (h Handshake) overheardLeaf(ctx context.Context, address string) ([]byte, error) {
	conn, err := h.dial(ctx, address)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	recording := &recordingConn{Conn: conn}
	_ = tls.Client(recording, &tls.Config{ServerName: h.ServerName, InsecureSkipVerify: true, MaxVersion: tls.VersionTLS12}).HandshakeContext(ctx)

	const handshakeRecord, certificateMessage = 22, 11
	var messages, body []byte
	for records := recording.received.Bytes(); len(records) > 0 && records[0] == handshakeRecord; {
		body, records = cutField(records, 3, 2)
		messages = append(messages, body...)
	}
	for len(messages) > 0 {
		kind := messages[0]
		body, messages = cutField(messages, 1, 3)
		if kind == certificateMessage {
			leaf, _ := cutField(body, 3, 3)
			return leaf, nil
		}
	}
	return nil, errors.New("no certificate was sent")
}

// cutField skips a header, and splits what follows by the length in its first bytes. Both parts are nil if data is too short.
func cutField(data []byte, headerBytes, lengthBytes int) (field, rest []byte) {
	start, length := headerBytes+lengthBytes, 0
	if len(data) < start {
		return nil, nil
	}
	for _, b := range data[headerBytes:start] {
		length = length<<8 | int(b)
	}
	if len(data) < start+length {
		return nil, nil
	}
	return data[start : start+length], data[start+length:]
}
