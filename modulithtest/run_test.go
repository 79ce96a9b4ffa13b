package modulithtest_test

import (
	"fmt"
	"runtime"
	"slices"
	"testing"
)

// inner is a test within a test, whose failure is a result.
type inner struct {
	testing.TB
	output   string
	cleanups []func()
}

func (t *inner) Cleanup(f func())                  { t.cleanups = append(t.cleanups, f) }
func (t *inner) Failed() bool                      { return t.output != "" }
func (t *inner) Log(args ...any)                   { t.output += "\n" + fmt.Sprint(args...) }
func (t *inner) Fatalf(format string, args ...any) { t.Fatal(fmt.Sprintf(format, args...)) }

func (t *inner) Fatal(args ...any) {
	t.Log(args...)
	runtime.Goexit()
}

// run runs a test and its cleanups, and returns what it failed with.
func run(outer testing.TB, test func(t testing.TB)) string {
	t, done := &inner{TB: outer}, make(chan struct{})
	go func() {
		defer close(done)
		test(t)
	}()
	<-done
	for _, cleanup := range slices.Backward(t.cleanups) {
		cleanup()
	}
	return t.output
}
