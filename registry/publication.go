package registry

import (
	"context"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/modulith/modulith/internal/search"
)

// Publication is one event for one listener. Times are in UTC, and zero where
// they don't apply. Its text comes from the application, so escape it for display.
type Publication struct {
	ID          int64
	EventID     uuid.UUID
	Listener    string // its current name
	Event       string // as it was published
	Version     int
	Key         string
	Payload     []byte
	Size        int // of the payload, in bytes
	Metadata    map[string]string
	PublishedAt time.Time
	Attempts    int // that failed and were charged
	State       State

	// Hold says why an incomplete publication is set aside, if it is:
	//   - "error": an attempt failed
	//   - "asked": its handler asked to wait
	//   - "unknown": the running build can't read its event name or version
	//   - "handover": it was running when its key moved to another instance
	Hold          string
	DueAt         time.Time // when a held publication runs next; zero if it waits to be resubmitted
	FirstFailedAt time.Time
	LastFailedAt  time.Time
	LastError     string

	CompletedAt time.Time
	DiscardedAt time.Time
	Reason      string // of the discard
	DiscardedBy string // the name given to [By], or else the database user
}

// Count returns how many incomplete publications match, at one instant.
func (r *Registry) Count(ctx context.Context, filter Filter) (int, error) {
	sel, err := search.Select(ctx, r.store, search.Incomplete(), search.Filter(filter))
	if err != nil {
		return 0, err
	}
	return sel.CountAtOnce(ctx)
}

// List returns a page of the incomplete publications that match, oldest first.
func (r *Registry) List(ctx context.Context, filter Filter, page Page) (rows []Publication, next string, err error) {
	return search.List[Publication](ctx, r.store, search.Incomplete(), search.Filter(filter), search.Page(page))
}

// Discarded returns a page of the discarded publications that match, oldest first.
func (r *Registry) Discarded(ctx context.Context, filter Filter, page Page) (rows []Publication, next string, err error) {
	return search.List[Publication](ctx, r.store, search.Discarded(), search.Filter(filter), search.Page(page))
}

// Get returns a publication in any state, or [ErrNotFound].
func (r *Registry) Get(ctx context.Context, id int64) (Publication, error) {
	rows, err := r.inAnyState(ctx, search.WithPayload, search.Filter{IDs: []int64{id}}, fmt.Sprint("publication ", id))
	if err != nil {
		return Publication{}, err
	}
	return rows[0], nil
}

// Outcomes returns one event's publications, in any state and without their
// payloads: what became of it for each listener. If it has none, the error is [ErrNotFound].
func (r *Registry) Outcomes(ctx context.Context, eventID uuid.UUID) ([]Publication, error) {
	filter := search.Filter{EventID: eventID}
	if eventID == uuid.Nil {
		filter.IDs = []int64{} // an empty filter would match everything
	}
	return r.inAnyState(ctx, search.WithoutPayload, filter, "event "+eventID.String())
}

func (r *Registry) inAnyState(ctx context.Context, detail search.Detail, filter search.Filter, sought string) ([]Publication, error) {
	var selections []search.Selection
	for _, source := range []search.Source{search.Incomplete(), search.Completed(), search.Discarded()} {
		sel, err := search.Select(ctx, r.store, source, filter)
		if err != nil {
			return nil, err
		}
		selections = append(selections, sel)
	}
	rows, err := search.Read[Publication](ctx, detail, selections...)
	if err == nil && len(rows) == 0 {
		err = fmt.Errorf("%s: %w; it never existed, or was deleted on completion, by retention or by an operator", sought, ErrNotFound)
	}
	return rows, err
}
