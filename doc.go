// Package modulith is an event publication registry for modular monoliths on
// PostgreSQL.
//
// A module publishes typed events in its own bun transaction, which writes one
// row for each listener. Listeners run after the commit, on any instance, in
// order for each key. A row stays until its listener succeeds, so a crash or an
// outage delays an event but never loses it.
//
// # Wiring
//
// Make a [Bus], give each module its [modules.Module], and start:
// see the example of [Bus]. Modules declare events and publish them (package
// modules), and register listeners (package listener). Package externalize
// forwards events to Kafka or any other Watermill publisher.
//
// # Life of a publication
//
//	pending ─────────▶ attempt ──ok──▶ completed (archived, marked or deleted)
//	   ▲                  │
//	   ├──quick retry─────┤ error, panic, timeout
//	   ├──cron, by age── failed ◀─ quick retries used up
//	   └──a person────── dead   ◀─ Permanent, undecodable, kills its process, or past the give-up age
//
// [Bus.Registry] shows and recovers incomplete publications, and [Bus.Archive]
// searches and replays completed ones.
package modulith
