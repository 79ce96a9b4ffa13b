package registry

import (
	"errors"

	"github.com/modulith/modulith/internal/search"
	"github.com/modulith/modulith/internal/store"
)

// The errors of this package and of package archive. Test for them with [errors.Is].
var (
	// ErrBadFilter means that a filter, page or age can't be read, or means nothing to the call.
	ErrBadFilter = search.ErrBadFilter
	// ErrEmptyFilter means that a destructive call was asked to match everything.
	ErrEmptyFilter = search.ErrEmptyFilter
	// ErrNoReason means that Discard was given a blank reason.
	ErrNoReason = errors.New("a discard is recorded with its reason; give one")
	// ErrNotFound means that no publication has the id.
	ErrNotFound = errors.New("not found")
	// ErrListenerRunning means that Retire was asked to remove a listener that a live instance runs.
	ErrListenerRunning = errors.New("the listener is running")
	// ErrNotSubscribed means that a listener is not subscribed to the events that a call is about.
	ErrNotSubscribed = errors.New("not subscribed")
	// ErrLocked means that bulk work stopped at rows that stayed locked for half a minute.
	ErrLocked = search.ErrLocked
	// ErrSchemaTooOld means that the schema is missing or lacks migrations.
	ErrSchemaTooOld = store.ErrSchemaTooOld
	// ErrSchemaTooNew means that a newer release migrated the schema beyond what this build can use.
	ErrSchemaTooNew = store.ErrSchemaTooNew
)

// UnknownListenerError means that no listener has, or had, the Name that was
// given. Its field Near lists the most similar names, best first.
type UnknownListenerError = search.UnknownListenerError
