package dispatch

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestALazyDeadlineBehavesAsAnOrdinaryOneWheneverItIsLookedAt(t *testing.T) {
	type key struct{}
	rapid.Check(t, func(t *rapid.T) {
		parent, cancelParent := context.WithCancelCause(context.WithValue(context.Background(), key{}, "value"))
		defer cancelParent(nil)
		deadline := time.Now().Add(time.Hour)
		lazy := &lazyDeadline{parent: parent, deadline: deadline}
		defer lazy.cancel()
		ordinary, cancel := context.WithDeadline(parent, deadline)
		defer cancel()
		end := rapid.SampledFrom([]func(){func() { lazy.cancel(); cancel() }, func() { cancelParent(errors.New("cause")) }}).Draw(t, "end")
		pairs := [][2]context.Context{{lazy, ordinary}}

		t.Repeat(map[string]func(*rapid.T){
			"end":   func(*rapid.T) { end() },
			"value": func(t *rapid.T) { require.Equal(t, "value", lazy.Value(key{})) },
			"derive": func(t *rapid.T) {
				a, cancelA := context.WithCancel(lazy)
				b, cancelB := context.WithCancel(ordinary)
				t.Cleanup(func() { cancelA(); cancelB() })
				pairs = append(pairs, [2]context.Context{a, b})
			},
			"look": func(t *rapid.T) {
				for _, pair := range pairs {
					require.Equal(t, context.Cause(pair[1]), context.Cause(pair[0]))
					require.Equal(t, pair[1].Err(), pair[0].Err())
					require.Equal(t, isClosed(pair[1].Done()), isClosed(pair[0].Done()))
					got, _ := pair[0].Deadline()
					require.Equal(t, deadline, got)
				}
			},
		})
	})
}

func TestALazyDeadlineExpires(t *testing.T) {
	lazy := &lazyDeadline{parent: t.Context(), deadline: time.Now().Add(time.Millisecond)}
	<-lazy.Done()
	require.ErrorIs(t, lazy.Err(), context.DeadlineExceeded)
}
