// Package orders reaches into billing.
package orders

import _ "github.com/modulith/modulith/boundaries/testdata/shop/billing/ledger"
