// Demo runs a small shop on real PostgreSQL and the real Kafka protocol, and
// checks at each step that no event is lost.
//
//	go run ./cmd/demo          tell the story, and exit with 1 if a check fails
//	go run ./cmd/demo -serve   keep the shop trading, and serve its console on loopback
//
// It starts its own servers and removes them afterwards. With DATABASE_URL it
// uses throwaway schemas in that database instead. With KAFKA_BROKERS it adds
// records to the topic "invoices" of that cluster, and they stay there.
//
// The code to copy is in the folder shop. This package only stages the story.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	serving := flag.Bool("serve", false, "keep the shop running under traffic, with some failures, and serve its console")
	flag.Parse()
	if flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "demo: unexpected argument %q\n", flag.Arg(0))
		flag.Usage()
		os.Exit(2)
	}

	play := tell
	if *serving {
		play = serve
	}

	// With SIGPIPE among them, "demo | head" cleans up too.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	err := run(ctx, newNarrator(os.Stdout), play)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "\ndemo:", err)
		os.Exit(1)
	}
}

// run sets the stage, plays on it, and clears it away whatever happens.
func run(ctx context.Context, out narrator, play func(context.Context, *stage) error) error {
	s := &stage{narrator: out}
	err := s.set(ctx)
	if err == nil {
		err = play(ctx, s)
	}
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return errors.Join(err, s.clear())
}
