package telemetry_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modulith/modulith"
	"github.com/modulith/modulith/internal/search/tables"
	"github.com/modulith/modulith/internal/servers/postgres"
	"github.com/modulith/modulith/internal/store"
	"github.com/modulith/modulith/internal/wiring"
	"github.com/modulith/modulith/listener"
	"github.com/modulith/modulith/modules"
	"github.com/modulith/modulith/registry"
)

// minute runs the cron tasks of ten instances at once, and returns the lines that they log.
func minute(t *testing.T, s *tables.Tables) []string {
	var log strings.Builder
	logger := slog.New(slog.NewTextHandler(&log, nil))
	var instances sync.WaitGroup
	for range 10 {
		bus := modulith.New(s.DB, modulith.Config{Schema: s.Schema, Logger: logger})
		task := wiring.Of(bus).Tasks().EveryMinute[0]
		instances.Go(func() { assert.NoError(t, task.Run(t.Context())) })
	}
	instances.Wait()
	return strings.FieldsFunc(log.String(), func(r rune) bool { return r == '\n' })
}

func TestManyInstancesWarnOfManyStuckListenersInTwoLinesEveryFiveMinutes(t *testing.T) {
	for _, driver := range []postgres.Driver{postgres.Pgx, postgres.Pgdriver} {
		s := tables.New(t, driver)
		var subscriptions []store.Subscription
		for i := range 200 {
			subscriptions = append(subscriptions, store.Subscription{Name: fmt.Sprint("many.l", i), Formerly: []string{}, Events: []string{"many.Event"}})
		}
		_, err := s.Subscribe(t.Context(), subscriptions, nil)
		require.NoError(t, err)
		s.Publish(store.Entry{Event: "many.Event", Key: secret})
		s.Exec(`UPDATE {schema}.publication SET hold = 'error', state = 'failed', first_failed_at = now()`)
		s.Publish(store.Entry{Event: "many.Event", Key: secret})
		assert.Empty(t, minute(t, s), "nothing has stayed stuck yet")

		s.SetClock("6 minutes")
		lines := minute(t, s)
		require.Len(t, lines, 2)
		assert.Regexp(t, `nobody runs .*many\.l0 .*more_listeners=190 publications=400`, lines[0])
		assert.Regexp(t, `keys stay blocked.* keys=200 more_keys=false waiting=200`, lines[1])
		assert.NotContains(t, lines[1], secret)

		s.SetClock("10 minutes")
		assert.Empty(t, minute(t, s))
		s.SetClock("12 minutes")
		assert.Len(t, minute(t, s), 2)
	}
}

func TestAnOldBacklogThatIsBeingWorkedOffDrawsNoWarning(t *testing.T) {
	s := tables.New(t, postgres.Pgx)
	s.One("k", `published_at = now() - interval '1 day', hold = 'error', first_failed_at = now()`)
	audit := s.Ints(`SELECT id FROM {schema}.listener WHERE name = $1`, tables.Audit)[0]
	require.NoError(t, s.Enter(t.Context(), s.DB.DB, 1, 10*patience, []int{int(audit)}))
	assert.Empty(t, minute(t, s))
}

func TestOnlyAnOrderedListenersKeysAreBlocked(t *testing.T) {
	s := tables.New(t, postgres.Pgx)
	s.One("k", `published_at = now() - interval '1 day', hold = 'error', state = 'dead', first_failed_at = now() - interval '1 day'`)
	for _, c := range []struct {
		options []listener.Option
		blocked bool
	}{{[]listener.Option{listener.Unordered()}, false}, {nil, true}} {
		bus := modulith.New(s.DB, modulith.Config{Schema: s.Schema, Logger: slog.New(slog.DiscardHandler)})
		audit := bus.Module("audit")
		audit.Declare(modules.Event[order]("Placed"))
		audit.Listen(listener.On("record", func(context.Context, order) error { return nil }, c.options...))
		require.NoError(t, bus.Start(t.Context()))
		require.NoError(t, bus.Stop(t.Context()))

		keys, _, err := bus.Registry().Blocked(t.Context(), registry.Filter{}, registry.Page{})
		require.NoError(t, err)
		assert.Equal(t, c.blocked, len(keys) > 0)
		s.Exec(`UPDATE {schema}.stuck_check SET at = 'epoch'`)
		assert.Equal(t, c.blocked, strings.Contains(strings.Join(minute(t, s), ""), "keys stay blocked"))
	}
}
