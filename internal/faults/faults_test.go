//go:build unix

package faults_test

import (
	"syscall"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modulith/modulith/internal/faults/shop"
)

// A fault strikes one instance or a server, for about d if it has a length, and
// is over when it returns. One that aims at a moment waits until it has hit.
type fault struct {
	name   string
	strike func(r *rig, victim *instance, d time.Duration)
}

func allFaults() []fault {
	return []fault{
		{"kill -9", (*rig).kill},
		{"kill -9 after Kafka's acknowledgement", (*rig).killAfterSend},
		{"SIGSTOP", (*rig).freeze},
		{"clean restart of an instance", (*rig).restart},
		{"PostgreSQL restarts", func(r *rig, _ *instance, _ time.Duration) { require.NoError(r.t, r.postgres.Restart(r.t.Context())) }},
		{"PostgreSQL crashes", func(r *rig, _ *instance, _ time.Duration) { require.NoError(r.t, r.postgres.Crash(r.t.Context())) }},
		{"connections cut", (*rig).cut},
		{"connections stalled", func(_ *rig, in *instance, d time.Duration) { in.wire.hold(d) }},
		{"COMMIT held past the lease", (*rig).delayCommit},
		{"replies to COMMIT lost", (*rig).loseReplies},
		{"LISTEN silent", (*rig).deafen},
		{"broker down", (*rig).stopBroker},
		{"broker silent", (*rig).silenceBroker},
	}
}

func (r *rig) kill(in *instance, _ time.Duration) {
	require.NoError(r.t, in.cmd.Process.Kill())
	r.bury(in, -1)
	r.launch(in)
}

func (r *rig) killAfterSend(in *instance, _ time.Duration) {
	r.tell(in, shop.DieAfterSend)
	r.bury(in, -1)
	r.launch(in)
}

func (r *rig) restart(in *instance, _ time.Duration) {
	require.NoError(r.t, in.input.Close())
	r.bury(in, 0)
	r.launch(in)
}

func (r *rig) freeze(in *instance, d time.Duration) {
	require.NoError(r.t, in.cmd.Process.Signal(syscall.SIGSTOP))
	time.Sleep(d)
	require.NoError(r.t, in.cmd.Process.Signal(syscall.SIGCONT))
}

func (r *rig) cut(in *instance, d time.Duration) {
	in.wire.Stop()
	time.Sleep(d / 2)
	require.NoError(r.t, in.wire.Start())
}

func (w *wire) hold(d time.Duration) {
	w.stall.Lock()
	defer w.stall.Unlock()
	time.Sleep(d)
}

// delayCommit stalls an instance just as a listener commits, until the others have had time to take its keys.
func (r *rig) delayCommit(in *instance, d time.Duration) {
	in.wire.stallAtCommit.Store(true)
	r.awaitRunning("a listener of "+in.name+" to commit", func() bool { return len(in.wire.stalled) > 0 })
	<-in.wire.stalled
	defer in.wire.stall.Unlock()
	time.Sleep(shop.Lease*3/2 + d/4)
}

func (r *rig) loseReplies(in *instance, _ time.Duration) {
	in.wire.repliesToLose.Store(12)
	r.awaitRunning(in.name+" to commit", func() bool { return in.wire.repliesToLose.Load() <= 0 })
}

// deafen lasts until an instance that has missed a notification has handled another's event all the same.
func (r *rig) deafen(in *instance, _ time.Duration) {
	if in.config.Driver != "pgx" { // only pgx listens
		in = r.instances[0]
	}
	swallowed := in.wire.swallowed.Load()
	in.wire.deaf.Store(true)
	defer in.wire.deaf.Store(false)
	r.awaitRunning(in.name+" to miss a notification", func() bool { return in.wire.swallowed.Load() > swallowed })
	since := r.number(`SELECT coalesce(max(n), 0) FROM truth.effect`)
	r.awaitRunning(in.name+" to deliver without notifications", func() bool {
		return r.number(`SELECT count(*) FROM truth.effect WHERE n > ?0 AND process = ?1 AND token >> 32 <> ?1`, since, in.config.Process) >= 20
	})
}

func (r *rig) stopBroker(_ *instance, d time.Duration) {
	r.brokerFault.Wait()
	require.NoError(r.t, r.broker.Down())
	r.brokerFault.Go(func() {
		time.Sleep(d)
		assert.NoError(r.t, r.broker.Up())
	})
}

// silenceBroker outlasts the instances' timeout for a send.
func (r *rig) silenceBroker(_ *instance, d time.Duration) {
	r.brokerFault.Wait()
	r.brokerFault.Go(func() { r.kafka.hold(2*time.Second + d/2) })
}
