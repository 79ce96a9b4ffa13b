// Package document describes an application from its wiring: a Mermaid diagram,
// a Markdown page for each module, and an AsyncAPI document of what it externalizes.
//
// The bus must be wired as in production, but need not be started, and its
// database may be nil. The same wiring always gives the same bytes, whatever
// the order of its calls, so the files diff well.
//
// # Keeping them current
//
// [Write] writes the files to a folder. In a test, [Check] fails when they are out of date:
//
//	func TestTheDocumentsAreCurrent(t *testing.T) {
//		document.Check(t, "docs/events", app.Wire(nil))
//	}
//
// Run the test with UPDATE_DOCS=1 to have it write them instead.
package document
