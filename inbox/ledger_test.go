package inbox_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/uptrace/bun"

	"github.com/modulith/modulith"
	"github.com/modulith/modulith/inbox"
	"github.com/modulith/modulith/internal/servers/pgtest"
	"github.com/modulith/modulith/internal/servers/postgres"
	"github.com/modulith/modulith/internal/wiring"
	"github.com/modulith/modulith/modules"
)

func (s *shop) claim(l *inbox.Ledger, id string) (isNew bool) {
	assert.NoError(s.t, s.db.RunInTx(s.t.Context(), nil, func(ctx context.Context, tx bun.Tx) (err error) {
		isNew, err = l.Claim(ctx, tx, id)
		return err
	}))
	return isNew
}

func TestAnIDIsNewOnceForEachConsumer(t *testing.T) {
	onBothDrivers(t, func(t *testing.T, db *bun.DB) {
		s := newShop(t, db, modulith.Config{})
		a, b := inbox.NewLedger(s.module, "a", 0), inbox.NewLedger(s.module, "b", 0)
		s.start()
		for _, id := range []string{uuid.NewString(), "evt_1 '?$1\x00"} {
			assert.True(t, s.claim(a, id))
			assert.False(t, s.claim(a, " "+id+"\n"))
			assert.True(t, s.claim(b, id))
		}
		id := uuid.NewString()
		assert.True(t, s.claim(a, id))
		assert.False(t, s.claim(a, strings.ToUpper(id)))
	})
}

func TestOfTwoClaimsAtOnceTheSecondWaitsForTheFirst(t *testing.T) {
	onBothDrivers(t, func(t *testing.T, db *bun.DB) {
		s := newShop(t, db, modulith.Config{})
		l := inbox.NewLedger(s.module, "a", 0)
		s.start()
		for _, commits := range []bool{true, false} {
			id := uuid.NewString()
			first, err := db.BeginTx(t.Context(), nil)
			require.NoError(t, err)
			var pid int
			require.NoError(t, first.NewRaw("SELECT pg_backend_pid()").Scan(t.Context(), &pid))
			isNew, err := l.Claim(t.Context(), &first, id)
			require.NoError(t, err)
			require.True(t, isNew)

			second := make(chan bool)
			go func() { second <- s.claim(l, id) }()
			require.Eventually(t, func() (waits bool) {
				return db.NewRaw("SELECT count(*) > 0 FROM pg_stat_activity WHERE ? = ANY (pg_blocking_pids(pid))", pid).Scan(t.Context(), &waits) == nil && waits
			}, patience, 5*time.Millisecond)
			if commits {
				require.NoError(t, first.Commit())
			} else {
				require.NoError(t, first.Rollback())
			}
			assert.Equal(t, !commits, <-second)
		}
	})
}

func TestClaimNamesItsMisuse(t *testing.T) {
	s := newShop(t, pgtest.DB(t), modulith.Config{})
	l := inbox.NewLedger(s.module, "a", 0)
	tx, err := s.db.BeginTx(t.Context(), nil)
	require.NoError(t, err)
	_, err = l.Claim(t.Context(), tx, "1")
	assert.ErrorIs(t, err, modules.ErrNotStarted)
	s.start()
	_, err = l.Claim(t.Context(), s.db, "1")
	assert.ErrorIs(t, err, modules.ErrNoTransaction)
	assert.ErrorIs(t, pgtest.Open(t, postgres.Pgdriver).RunInTx(t.Context(), nil, func(ctx context.Context, tx bun.Tx) error {
		_, err := l.Claim(ctx, tx, "1")
		return err
	}), modules.ErrWrongDatabase)
	for _, id := range []string{" ", uuid.Nil.String()} {
		_, err = l.Claim(t.Context(), tx, id)
		assert.ErrorIs(t, err, inbox.ErrNoID)
	}
	require.NoError(t, tx.Rollback())
}

func TestRetentionForgetsOnlyItsOwnOldIDs(t *testing.T) {
	onBothDrivers(t, func(t *testing.T, db *bun.DB) {
		s := newShop(t, db, modulith.Config{})
		week, month := inbox.NewLedger(s.module, "week", 7*24*time.Hour), inbox.NewLedger(s.module, "month", 0)
		s.start()
		s.claim(week, "old")
		s.claim(month, "old")
		_, err := db.Exec(`INSERT INTO ?0.inbox (consumer, event_id) SELECT 'shipping.week', gen_random_uuid() FROM generate_series(1, 10000);
			UPDATE ?0.inbox SET received_at = now() - interval '8 days'`, bun.Ident(s.schema))
		require.NoError(t, err)
		s.claim(week, "young")

		for _, task := range wiring.Of(s.Bus).Tasks().EveryMinute {
			require.NoError(t, task.Run(t.Context()))
		}
		var left int
		require.NoError(t, db.NewRaw(`SELECT count(*) FROM ?.inbox`, bun.Ident(s.schema)).Scan(t.Context(), &left))
		assert.Equal(t, 2, left)
		assert.False(t, s.claim(week, "young"))
		assert.False(t, s.claim(month, "old"))
	})
}

func TestMistakesFailStartTogether(t *testing.T) {
	type undeclared struct{}
	s := newShop(t, pgtest.DB(t), modulith.Config{})
	inbox.New(s.module, "two words", inbox.Event[Invoice]("a"), inbox.Ignore("a"), inbox.Event[undeclared](), inbox.Retention(72*time.Hour))
	s.Module("bad name")
	err := s.Start(t.Context())
	var wrong *modulith.WiringError
	require.ErrorAs(t, err, &wrong)
	for _, text := range []string{`inbox "shipping.two words"`, "is not usable", `"a" is given twice`, "undeclared is not a declared event", "GiveUpAfter", `module "bad name"`} {
		assert.ErrorContains(t, err, text)
	}
}

func TestTheDefaultRetentionFollowsTheGiveUpAge(t *testing.T) {
	for _, giveUp := range []time.Duration{90 * 24 * time.Hour, modulith.Forever} {
		s := newShop(t, pgtest.DB(t), modulith.Config{Resubmit: modulith.Resubmit{GiveUpAfter: giveUp}})
		inbox.NewLedger(s.module, "a", 0)
		s.start()
	}
}
