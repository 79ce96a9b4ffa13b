// Package modulithtest runs modules in a test: on real PostgreSQL, with no
// broker, and with a clock that the test moves.
//
//	func TestAnUnpaidInvoiceGetsAReminder(t *testing.T) {
//		app, _ := modulithtest.Module(t, "billing", billing.New)
//
//		app.Publish(orders.Placed{OrderID: 1})
//		app.Advance(14 * 24 * time.Hour)
//
//		require.EqualValues(t, 1, modulithtest.One[events.ReminderSent](app).OrderID)
//	}
//
// # The database
//
// Each [App] starts with empty schemas that no other is using, so tests may run in parallel. The server is
// the one that DATABASE_URL names or, without that, a temporary one that the tests
// of a package share. It ends with them, and needs no TestMain.
//
// # Waiting
//
// [Published], [One], [App.Records] and [App.Advance] first let the handlers come
// to rest, so a test needs no sleep. Before looking at a module's own tables,
// call [App.Wait], which also fails the test if a listener has failed, or
// [App.WaitAllowingFailures].
//
// # Time
//
// The bus's clock stands still until [App.Advance] moves it. It governs delays,
// schedules, retries and resubmission. [time.Now], SQL's now() and handlers'
// timeouts stay real: a handler finds the bus's time in its delivery's PublishedAt.
//
// # Handlers alone
//
// [Delivery] and [Deliveries] build a handler's context, with no database.
package modulithtest
