package schedule_test

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modulith/modulith"
	"github.com/modulith/modulith/internal/servers/pgtest"
	"github.com/modulith/modulith/internal/servers/postgres"
	"github.com/modulith/modulith/internal/store"
	"github.com/modulith/modulith/internal/wiring"
	"github.com/modulith/modulith/listener"
	"github.com/modulith/modulith/modules"
	"github.com/modulith/modulith/registry"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

type Ticked struct{ At time.Time }

func tick(at time.Time) Ticked { return Ticked{at} }

func hourly(options ...modules.ScheduleOption) modules.Schedule {
	return modules.Cron("tick", "@hourly", tick, options...)
}

// A site is one schema, whose clock the test sets, and on which builds come and go.
type site struct {
	*testing.T
	*store.Store
	mu    sync.Mutex
	heard []string
}

func newSite(t *testing.T, driver postgres.Driver) *site {
	t.Parallel()
	s := &site{T: t, Store: store.New(pgtest.Open(t, driver), pgtest.Schema(t))}
	require.NoError(t, s.Migrate(t.Context()))
	s.exec(`CREATE TABLE {schema}.now AS SELECT timestamptz '2030-01-01 00:10Z' AS now;
		CREATE OR REPLACE FUNCTION {schema}.clock() RETURNS timestamptz LANGUAGE sql SET jit = off RETURN (SELECT now FROM {schema}.now)`)
	return s
}

func (s *site) exec(statement string) {
	_, err := s.DB.DB.ExecContext(s.Context(), s.SQL(statement))
	require.NoError(s, err)
}

func (s *site) clock(hourAndMinute string) {
	s.exec(`UPDATE {schema}.now SET now = '2030-01-01 ` + hourAndMinute + `Z'`)
}

func (s *site) start(schedules ...modules.Schedule) *modulith.Bus {
	bus := modulith.New(s.DB, modulith.Config{Schema: s.Schema, Lease: pgtest.Lease, Logger: slog.New(slog.DiscardHandler)})
	m := bus.Module("m")
	m.Declare(modules.Event[Ticked]("Ticked"))
	m.Schedule(schedules...)
	m.Listen(listener.On("all", func(_ context.Context, e any) error { // an alarm would make it panic
		s.mu.Lock()
		defer s.mu.Unlock()
		s.heard = append(s.heard, e.(Ticked).At.UTC().Format("15:04"))
		return nil
	}))
	require.NoError(s, bus.Start(s.Context()))
	s.Cleanup(func() { s.stop(bus) })
	return bus
}

func (s *site) stop(bus *modulith.Bus) { require.NoError(s, bus.Stop(context.Background())) }

func (s *site) await(condition string) {
	s.Helper()
	require.Eventually(s, func() (holds bool) {
		return s.DB.DB.QueryRowContext(s.Context(), s.SQL(`SELECT `+condition)).Scan(&holds) == nil && holds
	}, 3*time.Minute, 5*time.Millisecond, condition)
}

const nothingDue = `NOT EXISTS (SELECT FROM {schema}.delayed WHERE due_at <= {schema}.clock())`

// expect waits until nothing is left to do, and checks all that was heard.
func (s *site) expect(want ...string) {
	s.Helper()
	s.await(nothingDue + ` AND NOT EXISTS (SELECT FROM {schema}.publication WHERE state <> 'dead')`)
	s.mu.Lock()
	defer s.mu.Unlock()
	require.Equal(s, want, slices.Clone(s.heard))
}

func (s *site) aMinutePasses(bus *modulith.Bus) {
	for _, task := range wiring.Of(bus).Tasks().EveryMinute {
		assert.NoError(s, task.Run(s.Context()))
	}
}

func TestEachTickIsPublishedOnceAmongInstances(t *testing.T) {
	for _, driver := range []postgres.Driver{postgres.Pgx, postgres.Pgdriver} {
		t.Run(string(driver), func(t *testing.T) {
			s := newSite(t, driver)
			buses := []*modulith.Bus{s.start(hourly()), s.start(hourly()), s.start(hourly())}
			s.expect()
			want := []string{"01:00", "02:00", "03:00", "04:00", "05:00"}
			for _, now := range want {
				s.clock(now)
				var racers sync.WaitGroup
				for _, bus := range buses {
					racers.Go(func() { s.aMinutePasses(bus) })
				}
				racers.Wait()
			}
			s.expect(want...)
			s.await(`count(*) = 1 FROM {schema}.delayed`)
		})
	}
}

func TestMissedTicksAreCaughtUpInOrderWithinTheBound(t *testing.T) {
	s := newSite(t, postgres.Pgx)
	s.stop(s.start(hourly()))
	s.clock("03:30")
	bus := s.start(hourly())
	s.expect("01:00", "02:00", "03:00")
	s.await(`count(*) = 3 FROM {schema}.archive WHERE key = 'm.tick'`)

	s.stop(bus)
	s.clock("09:00")
	s.start(hourly(modules.CatchUp(2)))
	s.expect("01:00", "02:00", "03:00", "08:00", "09:00")
}

func TestAChangedScheduleFinishesThePastByTheOldTimetable(t *testing.T) {
	s := newSite(t, postgres.Pgx)
	bus := s.start(hourly())
	s.expect()
	s.stop(bus)
	s.clock("01:40")
	s.start(modules.Cron("tick", "30 * * * *", tick))
	s.expect("01:00")
	s.clock("02:30")
	s.expect("01:00", "02:30")
}

func TestARemovedScheduleLeavesNoBacklog(t *testing.T) {
	s := newSite(t, postgres.Pgx)
	other := modules.Cron("other", "30 1 * * *", tick)
	s.stop(s.start(hourly(), other))
	bus := s.start(other)
	s.clock("02:00")
	s.expect("01:30")

	s.stop(bus)
	bus = s.start()
	s.exec(`UPDATE {schema}.now SET now = now + interval '1 day'`)
	s.await(`count(*) = 1 FROM {schema}.publication`)
	s.aMinutePasses(bus)
	s.expect("01:30")
	s.await(`count(*) = 0 FROM {schema}.delayed`)
}

func TestAScheduleSurvivesItsAlarm(t *testing.T) {
	s := newSite(t, postgres.Pgx)
	var broken atomic.Bool
	bus := s.start(modules.Cron("tick", "@hourly", func(at time.Time) *Ticked {
		if broken.Load() {
			return nil
		}
		return &Ticked{at}
	}))
	s.expect()

	broken.Store(true)
	s.clock("01:00")
	s.await(`count(*) = 1 FROM {schema}.publication WHERE last_error LIKE 'schedule "m.tick": its function returned a nil%'`)
	n, err := bus.Registry().Discard(t.Context(), registry.Filter{Listener: "modulith.schedules"}, "in the way")
	require.NoError(t, err)
	require.Equal(t, 1, n)
	broken.Store(false)
	s.aMinutePasses(bus)
	s.expect("01:00")

	s.exec(`DELETE FROM {schema}.delayed`)
	s.aMinutePasses(bus)
	s.clock("02:00")
	s.expect("01:00", "02:00")
}

func TestAClockThatIsSetBackRepeatsNoTick(t *testing.T) {
	s := newSite(t, postgres.Pgx)
	bus := s.start(hourly())
	for _, now := range []string{"01:00", "00:30", "01:05"} {
		s.clock(now)
		s.aMinutePasses(bus)
	}
	s.expect("01:00")
}

func TestAScheduleRunsByTheRealClock(t *testing.T) {
	t.Parallel()
	s := &site{T: t, Store: store.New(pgtest.DB(t), pgtest.Schema(t))}
	s.start(modules.Cron("tick", "* * * * * *", tick))
	s.await(`count(*) >= 2 AND count(*) = count(DISTINCT payload) FROM {schema}.archive WHERE event = 'm.Ticked'`)
}

func TestMistakesInSchedulesFailAtStart(t *testing.T) {
	type undeclared struct{}
	bus := modulith.New(pgtest.DB(t), modulith.Config{Schema: pgtest.Schema(t)})
	m := bus.Module("m")
	m.Declare(modules.Event[Ticked]("Ticked"))
	m.Schedule(
		hourly(), hourly(), modules.Schedule{},
		modules.Cron("a b", "@daily", tick),
		modules.Cron("spec", "0 25 * * *", tick),
		modules.Cron("never", "0 0 30 2 *", tick),
		modules.Cron("zone", "@daily", tick, modules.Zone("Europe/Atlantis")),
		modules.Cron("local", "@daily", tick, modules.Zone("Local")),
		modules.Cron("zones", "TZ=UTC @daily", tick, modules.Zone("Asia/Tokyo")),
		modules.Cron("bound", "@daily", tick, modules.CatchUp(0)),
		modules.Cron[Ticked]("nil", "@daily", nil),
		modules.Cron("type", "@daily", func(time.Time) undeclared { return undeclared{} }),
		modules.Cron("any", "@daily", func(time.Time) any { return Ticked{} }),
	)
	var wrong *modulith.WiringError
	require.ErrorAs(t, bus.Start(t.Context()), &wrong)
	for _, want := range []string{
		`"m.tick": its id is used twice`, "zero Schedule", `"m.a b": use up to`, `"m.spec": .*above maximum`, `"m.never": .*never comes`,
		`"m.zone": .*Europe/Atlantis`, `"m.local": .*same on every machine`, `"m.zones": .*two zones`, `"m.bound": its CatchUp is 0`,
		`"m.nil": its function is nil`, `"m.type": .*not declared`, `"m.any": .*interface`,
	} {
		assert.Regexp(t, want, wrong.Error())
	}
	assert.Len(t, wrong.Problems, 12)
}
