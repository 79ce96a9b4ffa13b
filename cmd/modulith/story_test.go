package main

import (
	"context"
	"errors"
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/uptrace/bun"

	"github.com/modulith/modulith"
	"github.com/modulith/modulith/internal/servers/pgtest"
	"github.com/modulith/modulith/listener"
	"github.com/modulith/modulith/modules"
)

type invoice struct {
	Customer string `json:"customer" event:"key"`
	Number   int    `json:"number"`
}

// A shop is a live bus whose listener fails for invoice 1 of 3, all of one customer, until it is mended.
type shop struct {
	operator
	bus    *modulith.Bus
	mended atomic.Bool
	mu     sync.Mutex
	mailed []int
}

func stuckShop(t *testing.T) *shop {
	t.Parallel()
	db := pgtest.DB(t)
	s := &shop{operator: operator{t, pgtest.URL(t), pgtest.Schema(t)}}
	s.bus = modulith.New(db, modulith.Config{Schema: s.schema, Lease: pgtest.Lease, Logger: slog.New(slog.DiscardHandler)})
	billing := s.bus.Module("billing")
	billing.Declare(modules.Event[invoice]("Issued"))
	s.bus.Module("mail").Listen(listener.On("send", func(_ context.Context, e invoice) error {
		if e.Number == 1 && !s.mended.Load() {
			return listener.Permanent(errors.New("no such mailbox\nsaid the relay"))
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.mailed = append(s.mailed, e.Number)
		return nil
	}))
	require.NoError(t, s.bus.Start(t.Context()))
	t.Cleanup(func() { assert.NoError(t, s.bus.Stop(context.Background())) })
	require.NoError(t, db.RunInTx(t.Context(), nil, func(ctx context.Context, tx bun.Tx) error {
		if _, err := billing.PublishAfter(ctx, tx, time.Hour, invoice{"later", 9}); err != nil {
			return err
		}
		return billing.Publish(ctx, tx, invoice{"ada", 1}, invoice{"ada", 2}, invoice{"ada", 3})
	}))
	s.await(func() bool { return strings.Contains(s.run("blocked").stdout, "dead") })
	return s
}

func (s *shop) await(condition func() bool) {
	s.t.Helper()
	require.Eventually(s.t, condition, patience, 20*time.Millisecond)
}

func (s *shop) awaitMailed(want ...int) {
	s.t.Helper()
	s.await(func() bool { return s.run("list", "--json") == outcome{} })
	s.mu.Lock()
	defer s.mu.Unlock()
	require.Equal(s.t, want, slices.Clone(s.mailed))
}

func TestSomebodyPagedAtNightFindsTheStuckEventReadsItsErrorAndFreesItsKey(t *testing.T) {
	s := stuckShop(t)

	status := s.run("status", "--max-age", "1ms")
	assert.Equal(t, exitCheckFailed, status.code)
	assert.Regexp(t, `mail\.send +2 +0 +1 +\S+ +1 +now`, status.stdout)
	assert.Contains(t, status.stderr, "modulith blocked")
	s.ok("status", "--max-age", "7d")

	head := regexp.MustCompile(`(?m)^(\d+) +mail\.send +ada +2 +dead .* no such mailbox…$`).FindStringSubmatch(s.ok("blocked"))
	require.NotNil(t, head)
	shown := s.ok("show", head[1])
	assert.Contains(t, shown, "  no such mailbox\n  said the relay\n")
	assert.Contains(t, shown, `{"customer":"ada","number":1}`)
	assert.Regexp(t, `Failed attempts +1\n`, shown)

	s.mended.Store(true)
	assert.Contains(t, s.run("resubmit", "--listener", "mail.send").stderr, "Add --state dead")
	assert.Equal(t, "Would resubmit 1 publication. Nothing was changed.\n", s.ok("resubmit", head[1], "--dry-run"))
	assert.Equal(t, "Resubmitted 1 publication.\n", s.ok("resubmit", "--listener", " Mail.Send ", "--state", "Dead"))
	s.awaitMailed(1, 2, 3)
	s.ok("status", "--max-age", "1ms")
	assert.Regexp(t, `mail\.send +completed`, s.ok("show", s.objects("show", head[1])[0]["eventId"].(string)))
}

func TestDiscardingTheHeadFreesItsKeyAndLeavesARecord(t *testing.T) {
	s := stuckShop(t)

	assert.Equal(t, "Discarded 1 publication.\n", s.ok("discard", "--key", "ada", "--state", "dead", "--reason", "left the company"))
	s.awaitMailed(2, 3)
	assert.Contains(t, s.ok("list", "discarded"), "left the company")
	assert.Contains(t, s.ok("list", "delayed"), "later")

	assert.Equal(t, "Would replay 2 events. Nothing was changed.\n", s.ok("replay", "--to", "mail.send", "--all", "--dry-run"))
	assert.Equal(t, "Replayed 2 events.\n", s.ok("replay", "--to", "mail.send", "--key", "ada"))
	s.awaitMailed(2, 3, 2, 3)

	assert.Equal(t, exitUsage, s.run("retire", "mail.send").code, "it is running")
	require.NoError(t, s.bus.Stop(t.Context()))
	assert.Equal(t, "Would retire mail.send from billing.Issued.\n", s.ok("retire", "mail.send", "--dry-run"))
	assert.Contains(t, s.ok("status"), "nobody runs it")
	s.ok("retire", "mail.send")
	assert.Empty(t, s.ok("status"))
}
