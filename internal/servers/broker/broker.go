// Package broker provides a Kafka broker to the demo, the tests and the
// benchmarks: the cluster that KAFKA_BROKERS names, if set, or else kfake,
// which speaks the real protocol from inside the process.
package broker

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"unicode"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/modulith/modulith/internal/servers/loopback"
)

// ErrNotPrivate refuses to stop the cluster of KAFKA_BROKERS.
var ErrNotPrivate = errors.New("the cluster belongs to KAFKA_BROKERS; set Options.Private to get a broker that can go down")

// Options shape the broker.
type Options struct {
	// Private ignores KAFKA_BROKERS, for callers that stage an outage or a fault.
	Private bool
	// Fake configures the embedded broker, with TLS or SASL for example. It implies Private.
	Fake []kfake.Opt
	// Client configures the connections that create topics and read records.
	Client []kgo.Opt
}

// Server is a running broker. It is safe for concurrent use.
type Server struct {
	// Brokers are the addresses to bootstrap from.
	Brokers []string

	client []kgo.Opt
	fake   []kfake.Opt
	port   loopback.Port
	dir    string // empty with KAFKA_BROKERS

	mu      sync.Mutex
	cluster *kfake.Cluster // nil while down
}

// Start returns a broker that accepts connections. The context bounds only the start.
func Start(ctx context.Context, opts Options) (*Server, error) {
	brokers := strings.FieldsFunc(os.Getenv("KAFKA_BROKERS"), func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	if len(brokers) > 0 && !opts.Private && len(opts.Fake) == 0 {
		s := &Server{Brokers: brokers, client: opts.Client}
		if err := s.withClient(nil, func(client *kgo.Client) error { return client.Ping(ctx) }); err != nil {
			return nil, fmt.Errorf("connect to KAFKA_BROKERS (unset it to get an embedded broker): %w", err)
		}
		return s, nil
	}
	port, err := loopback.Reserve()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "modulith-kafka-")
	if err != nil {
		port.Release()
		return nil, err
	}
	s := &Server{
		Brokers: []string{port.Address()},
		client:  opts.Client,
		fake:    append([]kfake.Opt{kfake.Ports(port.Number), kfake.DataDir(dir)}, opts.Fake...),
		port:    port,
		dir:     dir,
	}
	if err := s.Up(); err != nil {
		return nil, errors.Join(err, s.Stop())
	}
	return s, nil
}

// Embedded reports whether the broker is kfake, not the cluster of KAFKA_BROKERS.
func (s *Server) Embedded() bool { return s.dir != "" }

// Fake returns the embedded broker, to inject faults. It is nil while the
// broker is down, and with KAFKA_BROKERS.
func (s *Server) Fake() *kfake.Cluster {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.cluster
}

// Down closes the broker's port and connections, and keeps its records.
func (s *Server) Down() error {
	if !s.Embedded() {
		return ErrNotPrivate
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cluster != nil {
		s.cluster.Close()
		s.cluster = nil
	}
	return nil
}

// Up starts the broker again, on the same port and records.
func (s *Server) Up() (err error) {
	if !s.Embedded() {
		return ErrNotPrivate
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cluster == nil {
		s.cluster, err = kfake.NewCluster(s.fake...)
	}
	return err
}

// Stop ends the embedded broker and deletes its records. It leaves the cluster
// of KAFKA_BROKERS alone.
func (s *Server) Stop() error {
	if !s.Embedded() {
		return nil
	}
	defer s.port.Release()
	return errors.Join(s.Down(), os.RemoveAll(s.dir))
}

func (s *Server) withClient(extra []kgo.Opt, use func(*kgo.Client) error) error {
	opts := append([]kgo.Opt{kgo.SeedBrokers(s.Brokers...)}, s.client...)
	client, err := kgo.NewClient(append(opts, extra...)...)
	if err != nil {
		return err
	}
	defer client.Close()
	return use(client)
}
