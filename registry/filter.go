package registry

import (
	"time"

	"github.com/google/uuid"

	"github.com/modulith/modulith/internal/search"
	"github.com/modulith/modulith/internal/store"
)

// State is a string that says where a publication is in its life.
type State = search.State

// The states of an incomplete publication.
const (
	// Pending is waiting for an attempt or a quick retry, or running.
	Pending State = store.Pending
	// Failed has used up its quick retries, and waits to be resubmitted.
	Failed State = store.Failed
	// Dead waits for a person to resubmit or discard it.
	Dead State = store.Dead
)

// The states that a publication ends in. A [Filter] can't name them.
const (
	Completed State = "completed"
	Discarded State = "discarded"
)

// Filter selects the publications that match all of its fields. The zero value
// matches everything.
type Filter struct {
	// Listener and Event may be former names, and may have stray spaces or the
	// wrong case. An unknown listener is an [UnknownListenerError]. An unknown
	// event matches nothing; [Registry.NearEvents] helps to tell why.
	Listener string
	Event    string
	// Key is compared byte for byte.
	Key string
	// EventID is shared by all the publications of one event.
	EventID uuid.UUID
	// IDs and States match any of their items. If they are empty but not nil, they match nothing.
	IDs    []int64
	States []State
	// OlderThan is the least time since publication, by the database's clock.
	OlderThan time.Duration
	// Before is a time that the publication must precede.
	Before time.Time
}

// Page selects a part of a list. The zero value is the first 100 rows.
//
// Each list also returns next: the After of the following page, or "" at the
// end. Only that tells the end, because a page may be short.
type Page struct {
	After string
	// Limit is the most rows to return. A page of events never has more than 1,000, and
	// no more than 4 MiB of payloads unless it has only one.
	Limit int
	// NewestFirst reverses a list of publications.
	NewestFirst bool
	// Patience, if set, ends a page of publications after about this long, with
	// the rows found so far, which may be none. It keeps a search of millions of rows responsive.
	Patience time.Duration
}

// Option changes how bulk work runs, here and in package archive.
type Option = search.Option

// DryRun makes a call count the rows that it would change, and change none.
func DryRun() Option { return func(job *search.Job) { job.DryRun = true } }

// By names who asked for a discard, in its record. The default is the database user.
func By(actor string) Option { return func(job *search.Job) { job.By = actor } }

// Progress calls report between batches, with the number of rows done so far.
func Progress(report func(done int)) Option {
	return func(job *search.Job) { job.Progress = report }
}
