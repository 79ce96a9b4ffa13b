package shop

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"github.com/uptrace/bun"
	"golang.org/x/time/rate"

	"github.com/modulith/modulith/internal/faults/check"
)

const (
	publishers = 3
	hotKeys    = 16
	maxEvents  = 20 // in one call
)

var errChangedMind = errors.New("rolled back on purpose")

// load publishes until ctx ends. It need not know which commits succeeded: truth.sent does.
func (s *shop) load(ctx context.Context) {
	limiter := rate.NewLimiter(rate.Limit(s.Rate), max(2*s.Rate, maxEvents))
	var all sync.WaitGroup
	for i := range publishers {
		random := rand.New(rand.NewPCG(s.Seed, uint64(s.Process*publishers)+uint64(i)))
		all.Go(func() {
			for {
				n := 1 + random.IntN(maxEvents)
				if limiter.WaitN(ctx, n) != nil {
					return
				}
				_ = s.order(context.WithoutCancel(ctx), random, n)
			}
		})
	}
	all.Wait()
}

// order is one business transaction. Some have a savepoint, some commit late, and some roll back.
func (s *shop) order(ctx context.Context, random *rand.Rand, n int) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	hot := fmt.Sprint("hot-", random.IntN(hotKeys))
	return s.db.RunInTx(ctx, nil, func(ctx context.Context, tx bun.Tx) error {
		if random.IntN(4) == 0 {
			err := tx.RunInTx(ctx, nil, func(ctx context.Context, savepoint bun.Tx) error {
				if err := s.publish(ctx, savepoint, random, hot, 2); err != nil || random.IntN(2) == 0 {
					return err
				}
				return errChangedMind
			})
			if err != nil && !errors.Is(err, errChangedMind) {
				return err
			}
		}
		if err := s.publish(ctx, tx, random, hot, n); err != nil {
			return err
		}
		switch luck := random.IntN(100); {
		case luck < 10:
			return errChangedMind
		case luck < 13:
			time.Sleep(50 * time.Millisecond) // higher ids commit first
		}
		return nil
	})
}

// publish publishes n events: some of the hot key, and the rest with a key of their own or none.
func (s *shop) publish(ctx context.Context, tx bun.Tx, random *rand.Rand, hot string, n int) error {
	var last int64
	ofHot := random.IntN(n + 1)
	if ofHot > 0 {
		// It passes over a key that is locked, or one frozen process would soon stop every publisher.
		err := tx.QueryRowContext(ctx, `INSERT INTO truth.account AS a SELECT ?0, ?1 WHERE pg_try_advisory_xact_lock(0, hashtext(?0))
			ON CONFLICT (key) DO UPDATE SET seq = a.seq + ?1 RETURNING seq`, hot, ofHot).Scan(&last)
		if errors.Is(err, sql.ErrNoRows) {
			ofHot = 0
		} else if err != nil {
			return err
		}
	}
	events, orders := make([]check.Event, n), make([]any, n)
	for i := range events {
		e := check.Event{Token: s.Process<<32 | s.tokens.Add(1), Seq: 1}
		if i < ofHot {
			e.Key, e.Seq = hot, last-int64(ofHot-1-i)
		} else if random.IntN(5) > 0 {
			e.Key = fmt.Sprint("order-", e.Token)
		}
		events[i], orders[i] = e, placed{Event: e}
	}
	if _, err := tx.ExecContext(ctx, `INSERT INTO truth.sent ?`, values(events)); err != nil {
		return err
	}
	return s.orders.Publish(ctx, tx, orders...)
}

// values returns events as rows of SQL. Their keys hold no quotes.
func values(events []check.Event) bun.Safe {
	rows := make([]string, len(events))
	for i, e := range events {
		rows[i] = fmt.Sprintf("(%d, '%s', %d)", e.Token, e.Key, e.Seq)
	}
	return bun.Safe("VALUES " + strings.Join(rows, ", "))
}
