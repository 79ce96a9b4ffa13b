package search

import "slices"

// Source is a set of rows that can be searched.
type Source struct {
	name     string   // in messages
	from     string   // a table, view or subquery
	where    string   // which of its rows
	tables   []string // that hold them
	indexed  []string // the fields of a filter that an index serves, most selective first
	excluded []string // the fields of a filter that mean nothing here
	columns  string   // the part of a Row that differs between sources
}

func (s Source) refuses(field string) bool { return slices.Contains(s.excluded, field) }

// Incomplete is the publications that are still owed.
func Incomplete() Source {
	return Source{
		name: "incomplete publications", from: "{schema}.publication", where: "completed_at IS NULL", tables: []string{"{schema}.publication"},
		indexed: []string{"IDs"},
		columns: `state, coalesce(hold, ''), due_at, first_failed_at, last_failed_at, coalesce(last_error, ''), NULL::timestamptz, NULL::timestamptz, '', ''`,
	}
}

// Completed is the publications that were archived or marked.
func Completed() Source {
	return Source{
		name: "completed publications", from: "{schema}.completed", tables: []string{"{schema}.archive", "{schema}.publication"},
		indexed: []string{"EventID", "IDs", "Key"}, excluded: []string{"States"},
		columns: `'completed', '', NULL::timestamptz, NULL::timestamptz, NULL::timestamptz, '', completed_at, NULL::timestamptz, '', ''`,
	}
}

// Archived is the part of Completed in the archive table.
func Archived() Source {
	s := Completed()
	s.from, s.tables = "{schema}.archive", []string{"{schema}.archive"}
	return s
}

// Marked is the part of Completed that stayed in the publication table.
func Marked() Source {
	s := Completed()
	s.from, s.tables, s.where = "{schema}.publication", []string{"{schema}.publication"}, "completed_at IS NOT NULL"
	return s
}

// Discarded is the publications that were given up on purpose.
func Discarded() Source {
	return Source{
		name: "discarded publications", from: "{schema}.discarded", tables: []string{"{schema}.discarded"},
		indexed: []string{"EventID", "IDs"}, excluded: []string{"States"},
		columns: `'discarded', '', NULL::timestamptz, NULL::timestamptz, NULL::timestamptz, coalesce(last_error, ''), NULL::timestamptz, discarded_at, reason, discarded_by`,
	}
}

// Delayed is the events that are not due yet. They are not publications, and have no Row.
func Delayed() Source {
	return Source{
		name: "delayed events", from: "{schema}.delayed", tables: []string{"{schema}.delayed"},
		indexed: []string{"EventID"}, excluded: []string{"Listener", "IDs", "States", "OlderThan", "Before"},
	}
}

// Outbox is the records for Debezium, under the column names of the other sources. They have no Row.
func Outbox() Source {
	const from = `(SELECT seq AS id, id AS event_id, key, payload, more_headers AS metadata FROM {schema}.outbox) outbox`
	return Source{name: "outbox records", from: from, tables: []string{from}, indexed: []string{"EventID", "IDs"}}
}

// Rejected is the records that an inbox could not read, likewise. Some have no event id.
func Rejected() Source {
	const from = `(SELECT id, event_id, key, payload, headers AS metadata FROM {schema}.inbox_rejected) rejected`
	return Source{name: "rejected records", from: from, tables: []string{from}, indexed: []string{"EventID", "IDs"}}
}

// From returns the source as it stands after FROM.
func (s Source) From() SQL { return Q(s.from) }
