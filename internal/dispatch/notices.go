package dispatch

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/modulith/modulith/internal/store"
)

// A notice is its sender, followed by up to noticeSize receipts in this format.
const receiptFormat, noticeSize = "%d:%x:%x:%t", 150

// announce wakes the readers that own the receipts' rows, here or on other instances.
func (d *Dispatcher) announce(receipts []store.Receipt) error {
	elsewhere := map[int]store.Receipt{}
	for _, r := range receipts {
		if r.Shards = d.wake(r); r.Shards == 0 {
			continue
		}
		if other, ok := elsewhere[r.Listener]; ok {
			r.Shards, r.XID = r.Shards|other.Shards, 0
		}
		elsewhere[r.Listener] = r
	}
	for some := range slices.Chunk(slices.Collect(maps.Values(elsewhere)), noticeSize) {
		if err := d.statement(d.ctx, func(ctx context.Context) error { return d.Store.Notify(ctx, d.notice(some)) }); err != nil {
			return err
		}
	}
	return nil
}

func (d *Dispatcher) notice(receipts []store.Receipt) string {
	notice := []byte(d.sender)
	for _, r := range receipts {
		notice = fmt.Appendf(notice, " "+receiptFormat, r.Listener, uint64(r.Shards), r.XID, r.Ended)
	}
	return string(notice)
}

// wake makes a receipt's listener read, and returns those of its shards that this instance does not have.
func (d *Dispatcher) wake(r store.Receipt) (elsewhere store.Shards) {
	if t := d.tenure.Load(); t != nil && t.pumps[r.Listener] != nil {
		return t.pumps[r.Listener].expect(r)
	}
	return r.Shards
}

// listen acts on other instances' notices, where the connection can receive them.
func (d *Dispatcher) listen() {
	for d.ctx.Err() == nil {
		err := d.Store.Listen(d.ctx, d.patience(), d.heard)
		d.listening.Store(false)
		if errors.Is(err, store.ErrCannotListen) {
			return
		}
		sleep(d.ctx, time.Second)
	}
}

func (d *Dispatcher) heard(notice string) {
	d.listening.Store(true)
	sender, receipts, _ := strings.Cut(notice, " ")
	if t := d.tenure.Load(); t != nil && sender == store.BeatNotice {
		t.beatNow.raise()
	}
	if sender == d.sender {
		return
	}
	for field := range strings.FieldsSeq(receipts) {
		var r store.Receipt
		if _, err := fmt.Sscanf(field, receiptFormat, &r.Listener, (*uint64)(&r.Shards), &r.XID, &r.Ended); err == nil {
			d.wake(r)
		}
	}
}
