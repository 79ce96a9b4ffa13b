package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"

	"github.com/modulith/modulith/internal/patient"
)

// Subscription is a listener and the events that it wants.
type Subscription struct {
	Name      string   `json:"name"`
	Formerly  []string `json:"formerly"`
	Events    []string `json:"events"`
	Unordered bool     `json:"unordered"`
}

// Rename says that an event used to have another name.
type Rename struct {
	Former string `json:"former"`
	Name   string `json:"name"`
}

// Subscribe stores subscriptions and returns each listener's id. An id is 0 if
// one of the listener's former names is running as a listener in its own right.
func (s *Store) Subscribe(ctx context.Context, subscriptions []Subscription, renames []Rename) ([]int, error) {
	listeners, err := json.Marshal(append([]Subscription{}, subscriptions...))
	if err != nil {
		return nil, err
	}
	events, err := json.Marshal(append([]Rename{}, renames...))
	if err != nil {
		return nil, err
	}
	for tries := 1; ; tries++ {
		var ids []int
		err := patient.Run(ctx, s.DB.DB, func(conn *sql.Conn) (err error) { // merging a listener moves all of its rows
			ids, err = Collect(ctx, conn, func(id *int) []any { return []any{id} },
				s.SQL(`SELECT {schema}.subscribe($1::text::json, $2::text::json)`), string(listeners), string(events))
			return err
		})
		// Under a stricter default isolation, the snapshot can be older than the lock.
		if state := SQLState(err); tries == 10 || state != "40001" && state != "40P01" && state != "23505" {
			return ids, err
		}
	}
}

// Subscriber returns the id of the named listener, or 0 unless it is subscribed to the event.
func (s *Store) Subscriber(ctx context.Context, q Querier, listener, event string) (int, error) {
	var id int
	err := q.QueryRowContext(ctx, s.SQL(`SELECT listener FROM {schema}.listener_name JOIN {schema}.subscription USING (listener)
		WHERE name = $1 AND event = $2`), listener, event).Scan(&id)
	if errors.Is(err, sql.ErrNoRows) {
		return 0, nil
	}
	return id, err
}
