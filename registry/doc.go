// Package registry shows and mends incomplete publications: the deliveries that
// listeners are still owed. It needs only the database, not the application's code.
//
// # States
//
// A publication is one event for one listener. It is [Pending] until its
// handler succeeds, [Failed] once its quick retries are used up, and [Dead] when
// only a person can help. One that is not succeeding holds its key: later events
// of that key wait for it, for that listener only.
//
// # Freeing a key
//
// [Registry.Stats] tells which listener is behind, and [Registry.Blocked] which
// keys are held and by what error. [Registry.Get] shows a publication whole, and
// [Registry.Outcomes] what became of its event elsewhere. Mend the cause and
// [Registry.Resubmit] it, or [Registry.Discard] it with a reason.
//
// # Filters
//
// Calls select rows with a [Filter]. [ParseFilter] makes one from what a person
// typed. Lists come a [Page] at a time.
//
// # Bulk work
//
// Calls that change rows work in short transactions, so they are safe beside
// running instances but not atomic. One that fails returns the count so far with
// its error, and can be repeated. They take the options [DryRun] and [Progress].
//
// Only its context bounds a call. pgdriver's read timeout does not cut a long one short.
//
// # Removing things
//
// [Registry.Retire] ends a listener's subscriptions. [Registry.Erase] removes one
// customer's events from every table. Completed publications belong to package archive.
package registry
