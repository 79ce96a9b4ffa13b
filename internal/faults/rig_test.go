//go:build unix

package faults_test

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/uptrace/bun"

	"github.com/modulith/modulith/internal/faults/check"
	"github.com/modulith/modulith/internal/faults/shop"
	"github.com/modulith/modulith/internal/servers/broker"
	"github.com/modulith/modulith/internal/servers/postgres"
	"github.com/modulith/modulith/registry"
)

const (
	patience   = 4 * time.Minute
	partitions = 4
)

// settings shape a run.
type settings struct {
	seed uint64
	rate int // events a second, for each instance
	odds int // as in shop.Config; 2,000 unless set
	skew bool
}

// A rig is PostgreSQL, Kafka and three instances under load, with a wire in front of each server.
type rig struct {
	t            *testing.T
	dir, program string
	random       *rand.Rand
	postgres     *postgres.Server
	db           *bun.DB // past the wires
	broker       *broker.Server
	kafka        *wire
	instances    []*instance
	processes    int64
	watchers     sync.WaitGroup
	brokerFault  sync.WaitGroup // it lasts while other faults go on
	resubmitted  int
}

func newRig(t *testing.T, s settings) *rig {
	r := &rig{t: t, dir: t.TempDir(), random: rand.New(rand.NewPCG(s.seed, 0))}
	var err error
	r.program, err = os.Executable()
	require.NoError(t, err)
	if s.skew {
		r.program = skewedProgram(t, r.dir)
	}
	r.startPostgres()
	r.startKafka()
	t.Cleanup(r.close)
	for i, driver := range []string{"pgx", "pg", "pgx"} {
		address, err := url.Parse(r.postgres.URL)
		require.NoError(t, err)
		in := &instance{name: fmt.Sprintf("%c-%s", 'A'+i, driver), wire: newWire(t, address.Host)}
		require.NoError(t, in.wire.Start())
		address.Host = in.wire.Listen
		in.config = shop.Config{
			Seed: s.seed, Driver: driver, URL: address.String(), Brokers: []string{r.kafka.Listen},
			Journal: r.evidence().Journal, Rate: s.rate, Odds: cmp.Or(s.odds, 2000),
		}
		if s.skew {
			in.skew = []time.Duration{10 * time.Minute, -10 * time.Minute, 0}[i]
		}
		r.launch(in)
		r.instances = append(r.instances, in)
	}
	for _, in := range r.instances {
		r.awaitRunning(in.name+" to start", in.started.Load)
		require.InDelta(t, in.skew.Seconds(), in.clockError.Load(), 60, "the clock of %s", in.name)
	}
	return r
}

func (r *rig) startPostgres() {
	var err error
	r.postgres, err = postgres.Start(r.t.Context(), postgres.Options{Private: true, Settings: map[string]string{
		"max_wal_size": "128MB", // bounds the recovery after a crash
	}})
	require.NoError(r.t, err)
	r.t.Cleanup(func() { assert.NoError(r.t, r.postgres.Stop()) })
	r.db = r.postgres.Open(postgres.Pgx)
	r.t.Cleanup(func() { r.db.Close() })
	_, err = r.db.Exec(check.Tables)
	require.NoError(r.t, err)
}

func (r *rig) close() {
	if r.brokerFault.Wait(); r.t.Failed() && r.broker.Fake() != nil {
		r.t.Logf("the consumer group: %+v", r.broker.Fake().GroupInfo(shop.Group))
	}
	for _, in := range r.instances {
		_ = in.cmd.Process.Kill() // it has ended already, unless the test failed
		if log, err := os.ReadFile(r.logOf(in)); r.t.Failed() && err == nil {
			r.t.Logf("the end of the log of %s:\n%s", in.name, log[max(0, len(log)-6000):])
		}
	}
	r.watchers.Wait()
}

func (r *rig) evidence() check.Evidence {
	return check.Evidence{DB: r.db.DB, Journal: filepath.Join(r.dir, "journal"), Brokers: []string{r.kafka.Listen}, Topic: shop.Topic, Partitions: partitions}
}

func (r *rig) await(what string, condition func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(20 * time.Millisecond) {
		require.True(r.t, time.Now().Before(deadline), "waited %v for %s", patience, what)
	}
}

// awaitRunning is await for a time in which no process may end.
func (r *rig) awaitRunning(what string, condition func() bool) {
	r.t.Helper()
	r.await(what, func() bool {
		r.requireRunning()
		return condition()
	})
}

func (r *rig) requireRunning() {
	for _, in := range r.instances {
		require.False(r.t, in.ended.Load(), "%s ended by itself", in.name)
	}
}

// number runs a query again until it is answered: after a restart, the pool holds dead connections.
func (r *rig) number(query string, args ...any) (n int) {
	r.t.Helper()
	r.await(query, func() bool { return r.db.QueryRow(query, args...).Scan(&n) == nil })
	return n
}

// operate does what a person would for an event that was running in four crashes in a row, and so went dead.
func (r *rig) operate() {
	if r.number(`SELECT count(*) FROM modulith.publication WHERE hold IS NOT NULL AND state = 'dead'`) == 0 {
		return
	}
	publications := registry.New(r.db, "")
	dead, _, err := publications.List(r.t.Context(), registry.Filter{States: []registry.State{registry.Dead}}, registry.Page{})
	require.NoError(r.t, err)
	for _, p := range dead {
		require.Contains(r.t, p.LastError, "the process died", "a publication of %s went dead", p.Listener)
		n, err := publications.Resubmit(r.t.Context(), registry.Filter{IDs: []int64{p.ID}})
		require.NoError(r.t, err)
		r.t.Logf("resubmitted publication %d of %s: %s", p.ID, p.Listener, p.LastError)
		r.resubmitted += n
	}
}

// drain waits until the library says that it owes nothing. Whether that is true is for the checker to say.
func (r *rig) drain() {
	const owed = `SELECT count(*) FROM modulith.publication`
	for left := r.number(owed); left > 0; {
		before := left
		r.awaitRunning(fmt.Sprintf("any of %d publications to complete", left), func() bool {
			time.Sleep(100 * time.Millisecond)
			r.operate()
			left = r.number(owed)
			return left < before
		})
	}
}

// finish ends the load, lets everything arrive, stops the instances, and calls the checker.
func (r *rig) finish() check.Report {
	r.brokerFault.Wait()
	for _, in := range r.instances {
		r.tell(in, shop.Rest)
	}
	for _, in := range r.instances {
		r.awaitRunning(in.name+" to rest", in.idle.Load)
	}
	r.drain()
	sealing, cancel := context.WithTimeout(r.t.Context(), patience)
	defer cancel()
	require.NoError(r.t, r.evidence().Seal(sealing))
	// The inbox can't read a seal. Once it has rejected them all, it has been through every record and repeat.
	r.awaitRunning("the inbox to reach the end of the topic", func() bool {
		return r.number(`SELECT count(*) FROM modulith.inbox_rejected`) >= partitions
	})
	r.drain()
	for _, in := range r.instances {
		require.NoError(r.t, in.input.Close())
	}
	for _, in := range r.instances {
		r.bury(in, 0)
	}
	reading, cancel := context.WithTimeout(r.t.Context(), patience)
	defer cancel()
	report, err := r.evidence().Report(reading)
	require.NoError(r.t, err)
	return report
}
