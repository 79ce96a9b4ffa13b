// Package archive searches, expires and replays completed publications. It needs
// only the database, not the application's code.
//
// Every call covers both the rows that were moved to the archive table and those
// that were marked in place, so the completion mode may change between restarts
// or differ between instances.
//
// Filters, pages, options and errors are those of package registry.
//
// # Retention
//
// A running bus calls [Archive.Expire] on a schedule. [Archive.Purge] deletes
// chosen rows sooner.
//
// # Replay
//
// [Archive.Replay] delivers completed events again to one listener: to rebuild a
// projection, or to feed a listener that was added later. It reaches back as far
// as retention does.
package archive
