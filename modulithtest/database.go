package modulithtest

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/uptrace/bun"
	"github.com/uptrace/bun/dialect/pgdialect"

	"github.com/modulith/modulith/internal/servers/pgtest"
)

// connections leaves room on the server for the tests that run in parallel.
const connections = 12

// connect opens the pool on an empty schema for the modules' tables. It returns
// another for the bus's tables, because their names may be the same.
func (a *App) connect() (busSchema string) {
	a.t.Helper()
	server, err := pgtest.Shared()
	a.must("starting PostgreSQL", err)
	schema, busSchema := server.Schema(), server.Schema()
	if !server.Temporary() { // which goes as a whole, and sooner
		a.t.Cleanup(func() {
			ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
			defer cancel()
			a.must("cleaning up", errors.Join(server.DropSchema(ctx, schema), server.DropSchema(ctx, busSchema)))
		})
	}
	config, err := pgx.ParseConfig(server.URL)
	a.must("reading the database's URL", err)
	config.RuntimeParams["search_path"] = schema
	a.DB = bun.NewDB(stdlib.OpenDB(*config), pgdialect.New())
	a.t.Cleanup(func() { _ = a.DB.Close() })
	a.DB.SetMaxOpenConns(connections)
	a.DB.SetMaxIdleConns(connections)
	_, err = a.DB.ExecContext(a.t.Context(), "CREATE SCHEMA ?", bun.Ident(schema))
	a.must("creating a schema", err)
	return busSchema
}
