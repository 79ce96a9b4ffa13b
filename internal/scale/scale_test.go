package scale

import (
	"context"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/uptrace/bun"
	"golang.org/x/sync/errgroup"

	"github.com/modulith/modulith"
	"github.com/modulith/modulith/internal/servers/pgtest"
	"github.com/modulith/modulith/internal/servers/postgres"
	"github.com/modulith/modulith/internal/store"
	"github.com/modulith/modulith/listener"
	"github.com/modulith/modulith/modules"
	"github.com/modulith/modulith/registry"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

type Note struct {
	Customer int    `json:"customer" event:"key"`
	Text     string `json:"text"`
}

// A rig is a schema with subscribed listeners that are not running yet.
type rig struct {
	*testing.B
	*store.Store
	*modulith.Bus
	shop      *modules.Module
	listeners int
	seen      atomic.Int64
}

// sizes runs a benchmark at n and at ten times n.
func sizes(b *testing.B, n int, run func(b *testing.B, n int)) {
	for _, size := range []int{n, 10 * n} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			for range b.N {
				run(b, size)
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}

func newRig(b *testing.B, driver postgres.Driver, listeners int) *rig {
	r := &rig{B: b, Store: store.New(pgtest.Open(b, driver), pgtest.Schema(b)), listeners: listeners}
	r.start(true)
	return r
}

func (r *rig) start(publishOnly bool) {
	bus := modulith.New(r.DB, modulith.Config{Schema: r.Schema, PublishOnly: publishOnly})
	r.Bus, r.shop = bus, bus.Module("shop")
	r.shop.Declare(modules.Event[Note]("Note"))
	for i := range r.listeners {
		r.shop.Listen(listener.On(fmt.Sprint("l", i), func(context.Context, Note) error {
			r.seen.Add(1)
			return nil
		}))
	}
	require.NoError(r, bus.Start(r.Context()))
	r.Cleanup(func() { require.NoError(r, bus.Stop(context.Background())) })
}

// rate reports how many of n things do gets through in a second.
func (r *rig) rate(unit string, n int, do func()) {
	began := time.Now()
	do()
	r.ReportMetric(float64(n)/time.Since(began).Seconds(), unit+"/s")
}

// text returns hexadecimal digits, which compress to about half.
func text(size int) string {
	random := make([]byte, size/2)
	_, _ = rand.NewChaCha8([32]byte{}).Read(random)
	return hex.EncodeToString(random)
}

// publish commits n events on a thousand keys, so many to a call.
func (r *rig) publish(n, perCall int, text string) error {
	for ; n > 0; n -= perCall {
		events := make([]any, min(n, perCall))
		for i := range events {
			events[i] = Note{(n - i) % 1000, text}
		}
		if err := r.DB.RunInTx(r.Context(), nil, func(ctx context.Context, tx bun.Tx) error { return r.shop.Publish(ctx, tx, events...) }); err != nil {
			return err
		}
	}
	return nil
}

// drain runs the listeners until they have seen n events, and that is stored.
func (r *rig) drain(n int) {
	r.start(false)
	require.Eventually(r, func() bool { return r.seen.Load() >= int64(n) }, 10*time.Minute, time.Millisecond)
	require.NoError(r, r.Stop(r.Context()))
	require.EqualValues(r, n, r.seen.Swap(0))
}

func (r *rig) bulk(unit string, n int, do func(context.Context) (int, error)) {
	r.rate(unit, n, func() {
		done, err := do(r.Context())
		require.NoError(r, err)
		require.Equal(r, n, done)
	})
}

func BenchmarkDrivers(b *testing.B) {
	for _, driver := range []postgres.Driver{postgres.Pgx, postgres.Pgdriver} {
		b.Run(string(driver), func(b *testing.B) {
			sizes(b, 10_000, func(b *testing.B, n int) {
				r := newRig(b, driver, 1)
				r.rate("published-in-one-call", n, func() { require.NoError(b, r.publish(n, n, text(220))) })
				r.rate("delivered", n, func() { r.drain(n) })
				r.rate("transactions", n/160*16, func() {
					var publishers errgroup.Group
					for range 16 {
						publishers.Go(func() error { return r.publish(n/160, 1, text(220)) })
					}
					require.NoError(b, publishers.Wait())
				})
			})
		})
	}
}

func BenchmarkListeners(b *testing.B) {
	sizes(b, 20, func(b *testing.B, listeners int) {
		const events = 1000
		r := newRig(b, postgres.Pgx, listeners)
		r.rate("rows-published", events*listeners, func() { require.NoError(b, r.publish(events, 1, text(220))) })
		r.rate("rows-delivered", events*listeners, func() { r.drain(events * listeners) })
	})
}

func BenchmarkPayloadKB(b *testing.B) {
	sizes(b, 100, func(b *testing.B, kb int) {
		const events = 200
		r := newRig(b, postgres.Pgx, 1)
		r.rate("MB-published", events*kb/1000, func() { require.NoError(b, r.publish(events, 1, text(kb*1000))) })
		r.rate("MB-delivered", events*kb/1000, func() { r.drain(events) })
	})
}

// BenchmarkDelayed times a thousand calls beside n events that wait, and then all of them coming due.
func BenchmarkDelayed(b *testing.B) {
	sizes(b, 100_000, func(b *testing.B, n int) {
		r := newRig(b, postgres.Pgx, 1)
		require.NoError(b, r.publish(n, 10_000, text(220)))
		_, err := r.DB.Exec(r.SQL(`INSERT INTO {schema}.delayed (due_at, event_id, version, only_listener, shard, skip, event, key, payload)
			SELECT published_at, event_id, version, 0, shard, '{}', event, key, payload FROM {schema}.publication; TRUNCATE {schema}.publication`))
		require.NoError(b, err)
		r.rate("delayed-and-cancelled", 1000, func() {
			for range 1000 {
				require.NoError(b, r.DB.RunInTx(b.Context(), nil, func(ctx context.Context, tx bun.Tx) error {
					id, err := r.shop.PublishAfter(ctx, tx, time.Hour, Note{})
					if err == nil {
						_, err = r.shop.Cancel(ctx, tx, id)
					}
					return err
				}))
			}
		})
		r.rate("delivered", n, func() { r.drain(n) })
	})
}

func BenchmarkBulk(b *testing.B) {
	sizes(b, 30_000, func(b *testing.B, n int) {
		r, all := newRig(b, postgres.Pgx, 1), registry.Filter{Listener: "shop.l0"}
		require.NoError(b, r.publish(n, 10_000, text(220)))
		r.drain(n)
		r.bulk("replayed", n, func(ctx context.Context) (int, error) { return r.Archive().Replay(ctx, "shop.l0", registry.Filter{}) })
		r.bulk("discarded", n, func(ctx context.Context) (int, error) { return r.Registry().Discard(ctx, all, "a benchmark") })
		for unit, subject := range map[string]registry.Subject{"rows-searched-by-key": {Key: "1"}, "rows-searched-by-field": {Field: "customer", Value: "2"}} {
			r.rate(unit, 2*n, func() {
				_, err := r.Registry().Erase(b.Context(), subject)
				require.NoError(b, err)
			})
		}
		r.bulk("purged", n-2*n/1000, func(ctx context.Context) (int, error) { return r.Archive().Purge(ctx, all) })
	})
}
