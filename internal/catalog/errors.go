package catalog

import (
	"errors"
	"fmt"
	"runtime"
)

var (
	// ErrUndeclared means that a value is not an instance of a declared event type.
	ErrUndeclared = errors.New("not a declared event")
	// ErrUnencodable means that an event can't be stored as it is.
	ErrUnencodable = errors.New("event can't be encoded")
	// ErrUndecodable means that a stored payload can't be read without loss.
	ErrUndecodable = errors.New("payload can't be decoded")
	// ErrNewerVersion means that a newer build wrote the payload.
	ErrNewerVersion = errors.New("event version is newer than this build")
)

// withheldError stands for an error from users' code, whose text may quote the
// payload and so must not reach logs. errors.Is and errors.As still find it.
type withheldError struct {
	source string
	cause  error
}

func (e *withheldError) Error() string {
	return fmt.Sprintf("%s returned a %T, whose text is withheld because it may quote the payload", e.source, e.cause)
}

func (e *withheldError) Unwrap() error { return e.cause }

// recoverAs, when deferred, turns a panic in users' code into *err.
// The runtime's own messages quote no strings, so only those are repeated.
func recoverAs(source string, err *error) {
	switch cause := recover().(type) {
	case nil:
	case runtime.Error:
		*err = fmt.Errorf("%s panicked: %w", source, cause)
	default:
		*err = fmt.Errorf("%s panicked with a %T, which is withheld because it may quote the payload", source, cause)
	}
}
