// Package manual keeps the Markdown pages true: their Go code is code that a test runs, and their links lead somewhere.
package manual
