// Package pgtest shares one PostgreSQL server among the tests of a package.
//
//	func TestMain(m *testing.M) { pgtest.Main(m) }
//
//	func TestSomething(t *testing.T) {
//		db, schema := pgtest.DB(t), pgtest.Schema(t)
//		...
//	}
package pgtest

import (
	"context"
	"fmt"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/uptrace/bun"

	"github.com/modulith/modulith/internal/servers/postgres"
)

const patience = 5 * time.Minute

// Lease is for a bus whose test is not about losing one. The default lapses when
// a busy machine stalls, and the bus then rightly repeats what was running.
const Lease = time.Hour

// shared is package-level because TestMain has no other way to reach its tests.
var shared struct {
	once   sync.Once
	server *postgres.Server
	err    error
}

// Main runs the tests, stops the server if one of them started it, and exits.
func Main(m *testing.M) {
	code := m.Run()
	if shared.server != nil {
		if err := shared.server.Stop(); err != nil {
			fmt.Fprintln(os.Stderr, "stop PostgreSQL:", err)
			code = 1
		}
	}
	os.Exit(code)
}

// Shared returns the server, starting it at the first call. It serves
// examples, which have no testing.TB.
func Shared() (*postgres.Server, error) {
	shared.once.Do(func() {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		// Parallel tests open more connections as the machine gets slower.
		shared.server, shared.err = postgres.Start(ctx, postgres.Options{Settings: map[string]string{"max_connections": "600"}})
	})
	return shared.server, shared.err
}

// URL returns the server's connection string.
func URL(t testing.TB) string {
	t.Helper()
	return server(t).URL
}

// DB returns a new pool on pgx, closed when the test ends.
func DB(t testing.TB) *bun.DB {
	t.Helper()
	return Open(t, postgres.Pgx)
}

// Open returns a new pool on the given driver, closed when the test ends.
func Open(t testing.TB, driver postgres.Driver) *bun.DB {
	t.Helper()
	db := server(t).Open(driver)
	t.Cleanup(func() { _ = db.Close() }) // a test may have broken its connections on purpose
	return db
}

// Schema returns a unique schema name. It does not create the schema, but
// drops it when the test ends.
func Schema(t testing.TB) string {
	t.Helper()
	s := server(t)
	name := s.Schema()
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		require.NoError(t, s.DropSchema(ctx, name))
	})
	return name
}

func server(t testing.TB) *postgres.Server {
	t.Helper()
	s, err := Shared()
	require.NoError(t, err)
	return s
}
