package telemetry

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/modulith/modulith/registry"
)

const (
	// patience is how long something may be stuck before it is worth a warning, and the time between warnings.
	patience = 5 * time.Minute
	// maxNames bounds the listeners that one warning names.
	maxNames = 10
)

// Of the instances that ask at once, the row's lock lets one through.
const turnSQL = `
UPDATE {schema}.stuck_check SET at = {schema}.clock() WHERE ctid = (
	SELECT ctid FROM {schema}.stuck_check WHERE at NOT BETWEEN {schema}.clock() - $1::bigint * interval '1ms' AND {schema}.clock()
	FOR UPDATE SKIP LOCKED)
RETURNING at`

// WarnOfStuck logs the keys that stay blocked and the listeners that nobody runs, in a line for
// each kind. Every instance may call it: only one looks in each period, and the others spend one statement.
func (t *Telemetry) WarnOfStuck(ctx context.Context, logger *slog.Logger) error {
	var now time.Time
	err := t.store.DB.DB.QueryRowContext(ctx, t.store.SQL(turnSQL), patience.Milliseconds()).Scan(&now)
	if errors.Is(err, sql.ErrNoRows) {
		return nil
	} else if err != nil {
		return err
	}
	return errors.Join(t.warnOfUnrun(ctx, logger), t.warnOfBlocked(ctx, logger, now))
}

func (t *Telemetry) warnOfUnrun(ctx context.Context, logger *slog.Logger) error {
	stats, err := t.registry.Stats(ctx)
	var listeners []string
	var owed int
	for _, s := range stats {
		if s.Instances == 0 && s.OldestAge > patience {
			listeners, owed = append(listeners, s.Listener), owed+s.Incomplete()
		}
	}
	if listeners != nil {
		logger.WarnContext(ctx, "modulith: nobody runs listeners that are owed publications; start them, or retire them and discard what they are owed",
			append(naming(listeners), "publications", owed)...)
	}
	return err
}

// warnOfBlocked names no key, which may be personal. It reads one page, however many there are.
func (t *Telemetry) warnOfBlocked(ctx context.Context, logger *slog.Logger, now time.Time) error {
	keys, next, err := t.registry.Blocked(ctx, registry.Filter{OlderThan: patience}, registry.Page{Limit: 1000})
	// An old publication may have had its first attempt only now.
	keys = slices.DeleteFunc(keys, func(k registry.BlockedKey) bool { return now.Sub(k.Head.FirstFailedAt) < patience })
	if len(keys) == 0 {
		return err
	}
	var listeners []string
	var waiting int
	for _, k := range keys {
		listeners, waiting = append(listeners, k.Head.Listener), waiting+k.Waiting
	}
	logger.WarnContext(ctx, `modulith: keys stay blocked; "modulith blocked" shows why`,
		append(naming(slices.Compact(listeners)), "keys", len(keys), "more_keys", next != "", "waiting", waiting, "publication", keys[0].Head.ID)...)
	return err
}

func naming(listeners []string) []any {
	if len(listeners) <= maxNames {
		return []any{"listeners", listeners}
	}
	return []any{"listeners", listeners[:maxNames], "more_listeners", len(listeners) - maxNames}
}
