package modules

import (
	"errors"

	"github.com/modulith/modulith/internal/catalog"
	"github.com/modulith/modulith/internal/wiring"
)

// Publishing wraps one of these when it refuses a call. Nothing was written.
var (
	// ErrNotStarted means that the bus's Start has not succeeded yet.
	ErrNotStarted = wiring.ErrNotStarted
	// ErrNoTransaction means that db is not a bun.Tx, or is a zero one.
	ErrNoTransaction = wiring.ErrNoTransaction
	// ErrTransactionDone means that the transaction was committed or rolled back.
	ErrTransactionDone = wiring.ErrTransactionDone
	// ErrWrongDatabase means that the transaction is not of the bus's connection pool.
	ErrWrongDatabase = wiring.ErrWrongDatabase
	// ErrUndeclared means that a value is nil, or that no module has declared its type.
	ErrUndeclared = catalog.ErrUndeclared
	// ErrUnencodable means that an event can't be stored as it is, or that its key is over 1,024 bytes.
	ErrUnencodable = catalog.ErrUnencodable
	// ErrTooLarge means that an event is over the bus's MaxPayload, its metadata
	// over 64 KiB, or the events of one call over 256 MiB.
	ErrTooLarge = wiring.ErrTooLarge
	// ErrNotSubscribed means that PublishTo named a listener that does not take the event,
	// or that nothing forwards an annotated event, which is then only for an inbox to publish.
	ErrNotSubscribed = wiring.ErrNotSubscribed
	// ErrNoTime means that PublishAt got the zero time.
	ErrNoTime = errors.New("the time to publish at is zero; set it, or call Publish")
)
