package rig

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/kourier/kourier/test/fixture"
)

// Open connects to a port and sends some bytes. The connection ends with the test.
func (c *Client) Open(port uint16, text string) net.Conn {
	c.tb.Helper()
	conn, err := c.DialContext(context.Background(), "tcp", fmt.Sprint(":", port))
	fixture.NoError(c.tb, err)
	c.tb.Cleanup(func() { _ = conn.Close() })
	_, _ = io.WriteString(conn, text) // A gateway may refuse it before it is all sent.
	return conn
}

// Raw sends a request exactly as written, which Go's client would not.
func (c *Client) Raw(port uint16, text string) Response {
	c.tb.Helper()
	conn := c.Open(port, text)
	defer conn.Close()
	return ReadResponse(conn)
}

// ReadResponse reads one HTTP/1 response, and skips those with a status of 1xx.
func ReadResponse(conn net.Conn) Response {
	_ = conn.SetReadDeadline(time.Now().Add(fixture.Patience))
	reader := bufio.NewReader(conn)
	for {
		resp, err := http.ReadResponse(reader, nil)
		if err != nil {
			return Response{Err: err}
		}
		if whole := wholeResponse(resp); whole.Status >= http.StatusOK {
			return whole
		}
	}
}

// AwaitClosed reads until the peer closes a connection, and returns an error if it does not.
func AwaitClosed(conn net.Conn, patience time.Duration) error {
	_ = conn.SetReadDeadline(time.Now().Add(patience))
	if _, err := io.Copy(io.Discard, conn); os.IsTimeout(err) {
		return fmt.Errorf("the connection is still open after %v", patience)
	}
	return nil
}

// OpenStreams asks for / so many times on one HTTP/2 connection to the public port, and reads nothing.
func (c *Client) OpenStreams(host string, streams int) net.Conn {
	c.tb.Helper()
	var frames, block bytes.Buffer
	framer, encoder := http2.NewFramer(&frames, nil), hpack.NewEncoder(&block)
	err := errors.Join(framer.WriteSettings(), framer.WriteSettingsAck())
	for i := range streams {
		block.Reset()
		for _, field := range [][2]string{{":method", http.MethodGet}, {":scheme", "http"}, {":authority", host}, {":path", "/"}} {
			err = errors.Join(err, encoder.WriteField(hpack.HeaderField{Name: field[0], Value: field[1]}))
		}
		err = errors.Join(err, framer.WriteHeaders(http2.HeadersFrameParam{StreamID: uint32(2*i + 1), BlockFragment: block.Bytes(), EndStream: true, EndHeaders: true}))
	}
	fixture.NoError(c.tb, err)
	return c.Open(Public, http2.ClientPreface+frames.String())
}
