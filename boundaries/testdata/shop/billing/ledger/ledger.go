// Package ledger is private to billing.
package ledger
