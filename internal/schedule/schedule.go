// Package schedule publishes scheduled events.
//
// A schedule's row says how far it has got, and each tick is published in the
// transaction that moves the row past it. An instance looks at the row when the
// schedule's alarm rings, and every minute in case the alarm was lost.
package schedule

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"reflect"
	"time"

	"github.com/google/uuid"
	"github.com/uptrace/bun"

	"github.com/modulith/modulith/internal/catalog"
	"github.com/modulith/modulith/internal/cronspec"
	"github.com/modulith/modulith/internal/store"
	"github.com/modulith/modulith/internal/wiring"
)

// An alarm is a delayed event that asks for a look at a schedule.
type alarm struct {
	Schedule string `json:"schedule"`
}

const alarmName = "Alarm"

// Add adds a schedule to a module.
func Add(m wiring.Module, s wiring.Schedule) {
	if first := m.Schedule(s); first {
		wiring.Module{App: m.App, Name: wiring.AlarmModule}.Listen(alarmListener(m.App))
	}
	s.Module = m.Name
	r, name := runner{m.App, s.ID()}, "schedule "+s.ID()
	m.AddTasks(wiring.Tasks{
		AtStart:     []wiring.Task{{Name: name, Run: r.begin}},
		EveryMinute: []wiring.Task{{Name: name, Run: r.patrol}},
	})
}

func alarmListener(app *wiring.App) *wiring.Listener {
	events, problems := catalog.New([]catalog.Declared{{Module: wiring.AlarmModule, Declaration: catalog.Declare(reflect.TypeFor[alarm](), alarmName)}})
	l := wiring.NewListener(wiring.AlarmListener)
	l.Events, l.Problems, l.Transactional = events.All(), problems, true
	l.Handle = func(ctx context.Context, tx bun.IDB, d []wiring.Delivery) error {
		return runner{app, catalog.As[alarm](d[0].Value).Schedule}.look(ctx, tx.(bun.Tx))
	}
	return l
}

// A runner runs one schedule.
type runner struct {
	*wiring.App
	id string
}

// begin makes a new schedule count from now. It leaves the rest to an alarm, so that
// neither a catch-up nor a fault in the user's function stands in the way of Start.
func (r runner) begin(ctx context.Context) error {
	if r.PublishOnly {
		return nil
	}
	s, _ := r.Scheduled(r.id)
	return r.inTx(ctx, func(ctx context.Context, tx bun.Tx) error {
		// ON CONFLICT alone would wait for an instance that froze after it had moved the row.
		if _, err := tx.Tx.ExecContext(ctx, r.Store.SQL(`INSERT INTO {schema}.schedule (name, spec, through)
			SELECT $1::text, $2::text, {schema}.clock() WHERE NOT EXISTS (SELECT FROM {schema}.schedule WHERE name = $1::text)
			ON CONFLICT DO NOTHING`), r.id, s.Spec); err != nil {
			return err
		}
		_, err := r.setAlarm(ctx, tx, store.Due{})
		return err
	})
}

// patrol makes up for an alarm that was discarded, is dead, or rang in a build without the schedule.
func (r runner) patrol(ctx context.Context) error { return r.inTx(ctx, r.look) }

func (r runner) inTx(ctx context.Context, do func(context.Context, bun.Tx) error) error {
	return r.Store.DB.RunInTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted}, do)
}

// progress is a schedule's row.
type progress struct {
	spec    string
	through time.Time
	alarm   uuid.NullUUID
	alarmAt *time.Time // nil unless the alarm is still to ring
}

// look publishes the ticks that are due, and sees to it that an alarm is set for the next.
func (r runner) look(ctx context.Context, tx bun.Tx) error {
	s, known := r.Scheduled(r.id)
	if !known { // it was removed, or is new in a build whose patrol will find it
		return nil
	}
	p, now, err := r.lock(ctx, tx)
	if err != nil {
		return fmt.Errorf("reading schedule %q: %w", r.id, err)
	}
	// The past goes by the timetable that was in force then, and this build's takes over from now.
	if err := r.publish(ctx, tx, s, p, now); err != nil {
		return fmt.Errorf("schedule %q: %w", r.id, err)
	}
	timetable, err := cronspec.ParseTimetable(s.Spec)
	if err != nil {
		return err
	}
	if next := timetable.Next(now); !next.IsZero() && (p.alarmAt == nil || !p.alarmAt.Equal(next)) {
		if p.alarmAt != nil {
			if _, err := r.Store.CancelDelayed(ctx, tx.Tx, p.alarm.UUID); err != nil {
				return err
			}
		}
		if p.alarm.UUID, err = r.setAlarm(ctx, tx, store.Due{At: next}); err != nil {
			return err
		}
	}
	_, err = tx.Tx.ExecContext(ctx, r.Store.SQL(`UPDATE {schema}.schedule SET spec = $2, through = $3::timestamptz, alarm = $4::uuid WHERE name = $1`),
		r.id, s.Spec, now, p.alarm.UUID.String())
	return err
}

// lock waits for its turn at the row. The time that it returns is never before the row's, so a
// clock that is set back repeats no tick. The timeout keeps a frozen instance from holding the row.
func (r runner) lock(ctx context.Context, tx bun.Tx) (p progress, now time.Time, err error) {
	if _, err := tx.Tx.ExecContext(ctx, r.Store.SQL(`
		SELECT set_config('idle_in_transaction_session_timeout', '30s', true) FROM {schema}.schedule WHERE name = $1 FOR UPDATE`), r.id); err != nil {
		return p, now, err
	}
	err = tx.Tx.QueryRowContext(ctx, r.Store.SQL(`
		SELECT spec, through, alarm::text, (SELECT min(due_at) FROM {schema}.delayed WHERE event_id = alarm), greatest(through, {schema}.clock())
		FROM {schema}.schedule WHERE name = $1`), r.id).Scan(&p.spec, &p.through, &p.alarm, &p.alarmAt, &now)
	return p, now, err
}

func (r runner) publish(ctx context.Context, tx bun.Tx, s wiring.Schedule, p progress, now time.Time) error {
	timetable, err := cronspec.ParseTimetable(p.spec)
	if err != nil {
		return fmt.Errorf("reading the timetable that an earlier build stored: %w", err)
	}
	ticks, more := timetable.Latest(s.CatchUp, p.through, now)
	if more {
		r.Logger.Warn("modulith: a schedule missed more ticks than its CatchUp; the oldest are left out",
			"schedule", r.id, "after", p.through.UTC(), "before", ticks[0].UTC())
	}
	if len(ticks) == 0 {
		return nil
	}
	return r.Telemetry.Publish(ctx, map[string]int{s.Event.Name: len(ticks)}, func(ctx context.Context) error { return r.record(ctx, tx, s, ticks) })
}

func (r runner) record(ctx context.Context, tx bun.Tx, s wiring.Schedule, ticks []time.Time) error {
	publishing, err := r.Begin(ctx, tx)
	if err != nil {
		return err
	}
	publishing.DefaultKey = r.id
	for _, tick := range ticks {
		event := s.Make(tick)
		if v := reflect.ValueOf(event); v.Kind() == reflect.Pointer && v.IsNil() {
			return fmt.Errorf("its function returned a nil %T; return an event for every tick", event)
		}
		if err := publishing.Add(uuid.Must(uuid.NewV7()), s.Event, event); err != nil {
			return err
		}
	}
	return publishing.Record(ctx)
}

// setAlarm gives the alarm no key, so that one which fails holds back no other.
func (r runner) setAlarm(ctx context.Context, tx bun.Tx, due store.Due) (uuid.UUID, error) {
	entry := store.Entry{EventID: uuid.Must(uuid.NewV7()), Event: wiring.AlarmModule + "." + alarmName, Version: 1}
	entry.Payload, _ = json.Marshal(alarm{r.id}) // a struct of one string can't fail
	return entry.EventID, r.Store.Delay(ctx, tx.Tx, entry, due)
}
