// Package acceptance tests the library's guarantees through its public API, on real PostgreSQL.
package acceptance
