package main

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/modulith/modulith/console"
)

// serve keeps the shop trading and its console open until ctx ends, which is no error.
func serve(ctx context.Context, s *stage) error {
	s.makeTrouble()
	if err := s.openShop(ctx, pace{payWithin: 15 * time.Second, resubmitEvery: 20 * time.Second}); err != nil {
		return err
	}

	group, running := errgroup.WithContext(ctx)
	group.Go(func() error { return s.trade(running) })
	group.Go(func() error { return console.ServeLocal(running, s.db, console.Local{Schema: s.busSchema}, s.invite) })
	if err := group.Wait(); ctx.Err() == nil {
		return err
	}
	s.heading("The shop is closed.")
	return nil
}

func (s *stage) invite(address string) {
	s.heading("The shop is open, and takes an order every %v", orderEvery)
	s.bad("shipping.send meets a busy carrier, and its quick retries get through.")
	s.bad("audit.record fails now and then, until the cron job resubmits it.")
	s.bad("mail.notify goes dead on a few bad addresses. Find their blocked keys, and resubmit or discard.")
	s.heading("The command line, in another terminal")
	command := "go run ./cmd/modulith blocked --schema " + s.busSchema
	if s.temporaryURL != "" {
		command = "DATABASE_URL='" + s.temporaryURL + "' " + command
	}
	s.quote(command)
	s.heading("The console (Ctrl-C ends the demo)")
	s.quote(address)
}
