package shop

import (
	"context"
	"errors"
	"hash/crc32"
	"math/rand/v2"
	"time"

	"github.com/uptrace/bun"

	"github.com/modulith/modulith/internal/faults/check"
	"github.com/modulith/modulith/listener"
	"github.com/modulith/modulith/modules"
)

type (
	placed struct {
		_ struct{} `externalize:"orders"`
		check.Event
	}
	followUp struct{ check.Event }
	// received has no key of its own, so the record's must order it.
	received struct{ check.Event }
)

var errFlaky = errors.New("a flaky handler")

func quickly() listener.Option { return listener.Retry(10*time.Millisecond, 30*time.Millisecond) }

func (s *shop) listen(m *modules.Module) {
	m.Declare(
		modules.Event[placed]("Placed", modules.Key(func(e placed) string { return e.Key })),
		modules.Event[followUp]("FollowUp", modules.Key(func(e followUp) string { return e.Key })),
	)
	m.Listen(
		listener.On("on", func(ctx context.Context, e placed) error {
			delivery := listener.Delivery(ctx)
			if err := s.flake(check.On, e.Event, delivery.Attempt); err != nil {
				return err
			}
			return s.note(check.Note{Sighting: check.Sighting{Event: e.Event, Identity: delivery.EventID.String()}})
		}, quickly()),
		listener.OnTx("tx", func(ctx context.Context, tx bun.IDB, e placed) error {
			if e.HasFollowUp() {
				if err := m.Publish(ctx, tx, followUp{e.Event}); err != nil {
					return err
				}
			}
			return s.apply(ctx, tx, check.OnTx, []check.Event{e.Event}, []listener.Info{listener.Delivery(ctx)})
		}, quickly()),
		batch(s, check.FollowUp, func(e followUp) check.Event { return e.Event }),
	)
	for _, destination := range check.Batches() {
		m.Listen(batch(s, destination, func(e placed) check.Event { return e.Event }))
	}
}

func (s *shop) receive(m *modules.Module) {
	m.Declare(modules.Event[received]("Received"))
	m.Listen(batch(s, check.Inbox, func(e received) check.Event { return e.Event }))
}

func batch[E any](s *shop, destination string, plain func(E) check.Event) listener.Listener {
	return listener.OnBatch(destination, func(ctx context.Context, tx bun.IDB, batch []E) error {
		events := make([]check.Event, len(batch))
		for i, e := range batch {
			events[i] = plain(e)
		}
		return s.apply(ctx, tx, destination, events, listener.Deliveries(ctx))
	}, quickly())
}

// apply writes the events' effects first and fails afterwards, so that a failure has something to take back.
func (s *shop) apply(ctx context.Context, tx bun.IDB, destination string, events []check.Event, deliveries []listener.Info) error {
	if _, err := tx.ExecContext(ctx, `INSERT INTO truth.effect (process, destination, token, key, seq) SELECT ?, ?, * FROM (?) v`,
		s.Process, destination, values(events)); err != nil {
		return err
	}
	for i, e := range events {
		if err := s.flake(destination, e, deliveries[i].Attempt); err != nil {
			return err
		}
	}
	return nil
}

// flake fails the same few events on every instance, each in its own way.
func (s *shop) flake(destination string, e check.Event, attempt int) error {
	switch luck := rand.New(rand.NewPCG(s.Seed+uint64(crc32.ChecksumIEEE([]byte(destination))), uint64(e.Token))).IntN(s.Odds); {
	case luck < 1 && attempt <= 3: // past the quick retries, so only the cron job brings it back
		return errFlaky
	case luck < 2 && attempt == 1:
		panic(errFlaky)
	case luck < 12 && attempt == 1:
		return errFlaky
	case luck == 12 && rand.IntN(2) == 0:
		return listener.RetryAfter(errFlaky, 20*time.Millisecond)
	case luck == 13:
		time.Sleep(100 * time.Millisecond) // long enough to be running when its shard moves
	}
	return nil
}
