//go:build unix

package faults_test

import (
	"context"
	"net"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/modulith/modulith/internal/faults/shop"
	"github.com/modulith/modulith/internal/servers/broker"
)

// advertised makes a broker give out its wire's address, so that no client goes round it.
type advertised struct {
	net.Listener
	address net.Addr
}

func (a advertised) Addr() net.Addr { return a.address }

func (a advertised) Accept() (net.Conn, error) {
	conn, err := a.Listener.Accept()
	if err != nil {
		return nil, err
	}
	ctx, closed := context.WithCancel(context.Background())
	return lingering{conn, ctx, closed}, nil
}

// lingering tells the broker late that a client has gone. kfake starts a new member's session timer
// only if it can hand over the reply to JoinGroup. Unlike Kafka, it would otherwise keep a process
// that was killed while joining in the group for good, with partitions that nobody reads.
type lingering struct {
	net.Conn
	open   context.Context
	closed context.CancelFunc
}

func (l lingering) Read(p []byte) (int, error) {
	n, err := l.Conn.Read(p)
	if err != nil {
		select {
		case <-l.open.Done():
		case <-time.After(patience):
		}
	}
	return n, err
}

func (l lingering) Close() error {
	l.closed()
	return l.Conn.Close()
}

func (r *rig) startKafka() {
	r.kafka = newWire(r.t, "")
	address, err := net.ResolveTCPAddr("tcp", r.kafka.Listen)
	require.NoError(r.t, err)
	r.broker, err = broker.Start(r.t.Context(), broker.Options{Fake: []kfake.Opt{kfake.ListenFn(func(network, own string) (net.Listener, error) {
		listener, err := net.Listen(network, own)
		return advertised{listener, address}, err
	})}})
	require.NoError(r.t, err)
	r.t.Cleanup(func() { assert.NoError(r.t, r.broker.Stop()) })
	r.kafka.Upstream = r.broker.Brokers[0]
	require.NoError(r.t, r.kafka.Start())
	require.NoError(r.t, r.broker.CreateTopic(r.t.Context(), shop.Topic, partitions))
}
