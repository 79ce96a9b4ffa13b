package registry

import (
	"context"
	"strconv"

	"github.com/uptrace/bun"

	"github.com/modulith/modulith/internal/store"
)

// Registry reads and mends the publications of one schema. It is safe for
// concurrent use, also beside any number of running instances.
type Registry struct {
	store *store.Store
}

// New returns the registry in schema, or in "modulith" if that is empty. It
// does not touch the database.
func New(db *bun.DB, schema string) *Registry {
	return &Registry{store: store.New(db, schema)}
}

// Check reports whether this build can use the schema as it is. If not, the
// error is [ErrSchemaTooOld] or [ErrSchemaTooNew].
func (r *Registry) Check(ctx context.Context) error { return r.store.Check(ctx) }

// Migrate creates the schema or brings it up to date. It is safe to call from
// several processes at once.
func (r *Registry) Migrate(ctx context.Context) error { return r.store.Migrate(ctx) }

// DDL returns the script that creates the tables in an empty schema, for a
// migration tool of your own.
func DDL(schema string) (string, error) { return store.New(nil, schema).DDL(0) }

// Completion is what happens to a publication once its listener has succeeded.
type Completion int

const (
	// Archive moves it to the archive table. It is the default.
	Archive Completion = iota
	// Mark leaves it in place, with the time of its completion.
	Mark
	// Delete leaves no trace of it, so it can't be searched or replayed.
	Delete
)

// String returns "archive", "mark" or "delete".
func (c Completion) String() string {
	switch c {
	case Archive:
		return "archive"
	case Mark:
		return "mark"
	case Delete:
		return "delete"
	}
	return "Completion(" + strconv.Itoa(int(c)) + ")"
}
