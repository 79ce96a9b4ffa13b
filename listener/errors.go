package listener

import (
	"errors"
	"time"

	"github.com/modulith/modulith/internal/dispatch"
)

// Permanent marks an error that retrying can't mend. The event goes dead at
// once, and holds its key until someone resubmits or discards it.
// Permanent(nil) is nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return &dispatch.PermanentError{Err: err}
}

// RetryAfter asks for this event to be tried again after d. The attempt is not
// charged, and resubmission does not shorten the wait. A nil err asks for the
// wait all the same.
func RetryAfter(err error, d time.Duration) error {
	if err == nil {
		err = errors.New("the handler asked to wait")
	}
	return &dispatch.RetryAfterError{Err: err, Delay: d}
}

// Unavailable marks an error of a dependency that is down. The whole listener
// backs off, for up to 3 seconds, and probes with one event at a time. No
// attempt is charged, so nothing goes dead however long the outage lasts.
// Unavailable(nil) is nil.
func Unavailable(err error) error {
	if err == nil {
		return nil
	}
	return &dispatch.UnavailableError{Err: err}
}
