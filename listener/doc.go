// Package listener says what to do with an event once its transaction has committed.
//
// # Three kinds
//
// [On] runs a function at least once. Use it for effects outside the
// database, and make them idempotent by [Info.EventID].
//
// [OnTx] runs a function in a transaction that also completes the
// publication, so its writes happen exactly once.
//
// [OnBatch] is OnTx for many events at a time, and is the fastest way to
// keep a projection.
//
// # Order
//
// A listener gets the events of one key in order, one at a time, and those of
// different keys concurrently. If its type is an interface, it gets every
// declared event that implements it, in one order for each key.
//
// # Failure
//
// An error, a panic or a timeout fails the attempt. The event is retried
// quickly a few times ([Retry]), then by the resubmission job, and at last
// goes dead. Until it succeeds or is discarded, it holds its own key and
// nothing else. [Permanent], [RetryAfter] and [Unavailable] ask for another
// treatment.
package listener
