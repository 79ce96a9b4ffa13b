package kafka

import (
	"context"
	"errors"
	"net"
	"os"
	"sync/atomic"
	"time"
)

// dialer opens a producer's connections, and cuts them when its context ends:
// sarama has no other way to abandon a request.
type dialer struct {
	ctx     context.Context
	timeout time.Duration
	// stalled is set once a connection has timed out, so that a request may
	// still lie somewhere on its way to the broker.
	stalled atomic.Bool
}

func (d *dialer) Dial(network, address string) (net.Conn, error) {
	c, err := (&net.Dialer{Timeout: d.timeout}).DialContext(d.ctx, network, address)
	if err != nil {
		return nil, err
	}
	if tcp, ok := c.(*net.TCPConn); ok {
		// Or the system would go on sending a record after Close, when another
		// instance may have sent the next one. Only a dead connection refuses.
		_ = tcp.SetLinger(0)
	}
	return &connection{Conn: c, dialer: d, release: context.AfterFunc(d.ctx, func() { c.Close() })}, nil
}

type connection struct {
	net.Conn
	dialer  *dialer
	release func() bool
}

func (c *connection) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		c.dialer.stalled.Store(true)
	}
	return n, err
}

func (c *connection) Close() error {
	c.release()
	return c.Conn.Close()
}
