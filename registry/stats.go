package registry

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/modulith/modulith/internal/search"
)

// ListenerStats is one listener's backlog, and who runs it.
type ListenerStats struct {
	Listener string
	Events   []string // that it is subscribed to, former names included; none once it is retired

	Pending, Failed, Dead int
	Unknown               int           // of those, how many wait for a build that can read them
	OldestAge             time.Duration // since the oldest incomplete one was published

	Instances int       // that run it now
	LastRunAt time.Time // now if one does, and zero if none ever has
}

// Incomplete returns the number of publications that the listener is owed.
func (s ListenerStats) Incomplete() int { return s.Pending + s.Failed + s.Dead }

type names []string

func (n *names) Scan(value any) error {
	text, _ := value.(string)
	*n = nil
	return json.Unmarshal([]byte(text), (*[]string)(n))
}

// Stats describes, in the order of their names, every listener that is
// subscribed, running or owed something.
func (r *Registry) Stats(ctx context.Context) ([]ListenerStats, error) {
	fields := func(s *ListenerStats) []any {
		return []any{&s.Listener, (*names)(&s.Events), &s.Pending, &s.Failed, &s.Dead, &s.Unknown, &s.OldestAge, &s.Instances, (*search.Time)(&s.LastRunAt)}
	}
	// Leases go by the real clock. That of a crashed instance stays until a live one removes it.
	return search.Query(ctx, r.store, search.ByAnyMeans, fields, search.Q(`
		WITH owed AS (
			SELECT listener, count(*) AS total, count(*) FILTER (WHERE state = 'failed') AS failed, count(*) FILTER (WHERE state = 'dead') AS dead,
				count(*) FILTER (WHERE hold = 'unknown') AS unknown, min(published_at) AS oldest
			FROM {schema}.publication WHERE completed_at IS NULL GROUP BY listener),
		subscribed AS (SELECT listener, json_agg(event ORDER BY event)::text AS events FROM {schema}.subscription GROUP BY listener),
		run AS (
			SELECT m.listener, count(*) FILTER (WHERE i.until > now()) AS live, least(max(i.until), now()) AS last
			FROM {schema}.member m JOIN {schema}.instance i ON i.id = m.instance GROUP BY m.listener)
		SELECT l.name, coalesce(s.events, 'null'), coalesce(total - failed - dead, 0), coalesce(failed, 0), coalesce(dead, 0), coalesce(unknown, 0),
			least(greatest(extract(epoch FROM {schema}.clock() - oldest), 0) * 1e9, 9e18)::bigint, coalesce(live, 0), greatest(run.last, l.last_run_at)
		FROM {schema}.listener l LEFT JOIN owed ON owed.listener = l.id LEFT JOIN subscribed s ON s.listener = l.id LEFT JOIN run ON run.listener = l.id
		WHERE total > 0 OR live > 0 OR s.events IS NOT NULL ORDER BY l.name COLLATE "C"`))
}

// Minute is the outcomes of one minute.
type Minute struct {
	Start     time.Time
	Completed int // publications
	Failed    int // attempts
}

// Throughput returns each minute of the last span, oldest first, for one
// listener or, if that is empty, for all. The last minute is still running.
// Figures are kept for a day, and a longer span is cut to that.
func (r *Registry) Throughput(ctx context.Context, listener string, span time.Duration) ([]Minute, error) {
	if span <= 0 {
		return nil, fmt.Errorf("%w: a span of %v; give a positive one", ErrBadFilter, span)
	}
	whose := search.Q(`true`)
	if listener != "" {
		found, err := search.FindListener(ctx, r.store, listener)
		if err != nil {
			return nil, err
		}
		whose = found.Owns()
	}
	fields := func(m *Minute) []any { return []any{(*search.Time)(&m.Start), &m.Completed, &m.Failed} }
	return search.Query(ctx, r.store, search.ByAnyMeans, fields, search.Q(`
		WITH minutes AS (SELECT date_bin('1 minute', now(), 'epoch') - n * interval '1 minute' AS minute FROM generate_series(0, ?::int) n)
		SELECT minute, coalesce(completed, 0), coalesce(failed, 0) FROM minutes LEFT JOIN (
			SELECT minute, sum(completed)::bigint AS completed, sum(failed)::bigint AS failed FROM {schema}.throughput
			WHERE minute >= (SELECT min(minute) FROM minutes) AND ? GROUP BY minute) t USING (minute)
		ORDER BY minute`, int64((min(span, 24*time.Hour)-1)/time.Minute), whose))
}

// NearEvents helps to explain a filter that matched nothing. It reports whether
// name is an event that some listener is subscribed to, or that was renamed. If
// not, it returns the most similar names that are.
func (r *Registry) NearEvents(ctx context.Context, name string) (known bool, near []string, err error) {
	events, err := search.LoadEvents(ctx, r.store)
	if err != nil {
		return false, nil, err
	}
	if names, _ := events.Names(name); len(names) > 0 { // the spellings of an ambiguous name are all near
		return true, nil, nil
	}
	return false, search.Near(name, slices.Collect(maps.Keys(events))), nil
}
