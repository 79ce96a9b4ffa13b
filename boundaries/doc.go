// Package boundaries checks that the modules of an application keep to their
// boundaries. It needs no configuration, and one call in a test runs it:
//
//	func TestBoundaries(t *testing.T) { boundaries.Verify(t, "./app") }
//
// # Modules
//
// Each direct subfolder of the application's folder is a module. Its root package
// and its events package are public, and the rest is private. The package in the
// application's folder itself wires the modules, and may import anything.
//
// # Rules
//
//   - A module imports only the public packages of others.
//   - Modules form no cycle. Imports of events packages don't count, so two
//     modules may listen to each other.
//   - A module with an allowed list imports nothing else from other modules.
//   - No two modules declare or query a bun model of the same table.
//
// # Directives
//
// Three comments, written like go:build with no space after the slashes, adjust the rules:
//
//	//modulith:public                       this package is public too
//	//modulith:open                         all of this module's packages are public
//	//modulith:allow billing, stock/events  this module imports no others
//
// The last two go in the module's root package. A mistyped directive is a violation.
//
// # What is read
//
// The go command lists the packages, and their source is parsed but not compiled.
// Test files are left out, so a test may wire several modules.
package boundaries
