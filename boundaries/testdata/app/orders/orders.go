// Package orders keeps to its boundaries.
//
//modulith:allow billing/events
package orders

import _ "github.com/modulith/modulith/boundaries/testdata/app/billing/events"
