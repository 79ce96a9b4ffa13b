package dispatch

import (
	"math/bits"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/modulith/modulith/internal/lanes"
	"github.com/modulith/modulith/internal/store"
)

const (
	windowRows     = 1000
	listenerBytes  = 16 << 20  // in one window
	instanceBytes  = 128 << 20 // in all listeners' windows
	windowsInLimbo = 5         // how many may be in memory while outcomes can't be stored
)

// A pump moves one listener's rows during one tenure. Its goroutines are the
// reader, the settler and the workers, each in a file of its own.
type pump struct {
	t *tenure
	*Listener
	claim  *claim
	window lanes.Load

	wakeReader, wakeSettler, hurrySettler signal

	// Each kind of log line is written at most this often.
	logFailure, logDead, logUnknown, logOutage rate.Sometimes

	mu    sync.Mutex
	lanes *lanes.Set

	// Shards are kept in the table until all that was done in them is stored.
	kept, reading store.Shards
	leavingSince  time.Time

	fresh, due bool           // the table has rows to read
	writer     uint64         // the transaction for the next scan to await, or 0
	seen       store.Snapshot // of the last scan
	dueAt      time.Time      // when a row that failed here is due
	gained     bool           // there are new shards
	outdated   bool           // a read in flight is not to be trusted, and the next starts from the beginning
	careful    int            // how many more rows may have been running in a crash

	workers map[*worker]struct{}
	hiring  bool // a worker is waiting for its slot
	outage  outage

	unsettled round        // waits for the settler
	settling  bool         // the settler is storing a round
	stored    []*lanes.Row // wait for the reader to forget them
	tally     Tally        // since the last beat
}

func newPump(t *tenure, l *Listener, c *claim) *pump {
	const quiet = 10 * time.Second
	return &pump{
		t: t, Listener: l, claim: c, lanes: lanes.New(l.Ordered).GroupBy(l.Group), workers: map[*worker]struct{}{},
		window:     lanes.Load{Rows: max(windowRows, 2*l.Concurrency, 2*l.Batch), Bytes: min(listenerBytes, instanceBytes/len(t.listeners))},
		wakeReader: newSignal(), wakeSettler: newSignal(), hurrySettler: newSignal(),
		logFailure: rate.Sometimes{Interval: quiet}, logDead: rate.Sometimes{Interval: quiet},
		logUnknown: rate.Sometimes{Interval: quiet}, logOutage: rate.Sometimes{Interval: quiet},
	}
}

// report returns the shards to keep, and the outcomes since the last report.
func (p *pump) report() (store.Shards, Tally) {
	p.mu.Lock()
	defer p.mu.Unlock()
	tally := p.tally
	p.tally = Tally{}
	return p.kept, tally
}

// take starts reading gained shards, and starts to hand over those beyond the fair share.
func (p *pump) take(share store.Share, gained store.Shards) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if gained != 0 {
		p.kept, p.reading, p.gained, p.outdated = p.kept|gained, p.reading|gained, true, true
		if share.Crashed && !p.External {
			p.careful = (windowsInLimbo + 1) * p.window.Rows
		}
		p.wakeReader.raise()
	}
	if isClosed(p.t.stopping) {
		share.Fair = 0
	}
	before := p.reading
	for bits.OnesCount64(uint64(p.reading)) > share.Fair {
		p.reading &= p.reading - 1
	}
	if p.reading != before {
		p.lanes.Cut(before &^ p.reading)
		p.leavingSince = time.Now()
		p.settleNow()
		p.wakeReader.raise()
	}
}

// hear takes note of what a sweep found.
func (p *pump) hear(news store.News) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.fresh, p.due = p.fresh || news.Fresh, p.due || news.Due
	if news.Forget {
		p.lanes.Cut(store.AllShards)
		p.outdated = true
	}
	p.wakeReader.raise()
}

// expect has a receipt's rows read, and returns those of its shards that the pump does not have.
func (p *pump) expect(r store.Receipt) (elsewhere store.Shards) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if r.Shards&p.reading != 0 && (r.XID == 0 || !p.seen.Finished(r.XID)) {
		if p.fresh = true; !r.Ended {
			p.writer = r.XID
		}
		p.wakeReader.raise()
	}
	return r.Shards &^ p.reading
}

// unstaffed reports whether no worker is left.
func (p *pump) unstaffed() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.workers) == 0
}

// settled reports whether every outcome is stored.
func (p *pump) settled() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.unsettled.idle() && !p.settling
}
