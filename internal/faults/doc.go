// Package faults is the fault suite. Three processes of package shop run under
// load while a seed picks faults, and package check, which knows nothing of the
// library, then compares what was committed with what arrived.
//
//	go test ./internal/faults                                     # each fault once
//	go test ./internal/faults -run NoFault -v -timeout 1h -long   # 200 faults, a million publications
//
// The flags -seed, -faults, -publications and -skew shape other runs. The seed
// fixes the faults, their victims and their lengths, but not the system's timing.
package faults
