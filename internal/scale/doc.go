// Package scale times each feature at one size and at ten times that size, to show that its cost
// grows no faster than its job. It has only benchmarks:
//
//	go test ./internal/scale -run '^$' -bench . -benchtime 1x
package scale
