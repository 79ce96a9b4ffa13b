//go:build unix

package faults_test

import (
	"flag"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/uptrace/bun"

	"github.com/modulith/modulith/internal/faults/check"
	"github.com/modulith/modulith/internal/faults/shop"
)

var (
	long         = flag.Bool("long", false, "short for -faults 200 -publications 1000000 -skew")
	seed         = flag.Uint64("seed", 1, "picks the faults and the load")
	faults       = flag.Int("faults", len(allFaults()), "strike at least so many times")
	publications = flag.Int("publications", 0, "go on striking until there are so many publications")
	skew         = flag.Bool("skew", false, "put one instance's clock ten minutes ahead and another's behind, which needs a build of its own")
)

const (
	publicationsPerEvent = 8 // On, OnTx, four OnBatch, Kafka, and the listener behind the inbox
	lightLoad, heavyLoad = 40, 140
)

func TestNoFaultBreaksAGuarantee(t *testing.T) {
	t.Parallel()
	if *long {
		*faults, *publications, *skew = max(*faults, 200), max(*publications, 1_000_000), true
	}
	s := settings{seed: *seed, rate: lightLoad, skew: *skew}
	if *publications > 0 {
		s.rate = heavyLoad
	}
	r := newRig(t, s)
	began, kinds := time.Now(), allFaults()
	struck, strikes, published := make([]int, len(kinds)), 0, 0
	for deck := []int(nil); strikes < *faults || published < *publications; deck = deck[1:] {
		if len(deck) == 0 { // each fault comes once before any comes again
			deck = r.random.Perm(len(kinds))
		}
		f, victim := kinds[deck[0]], r.instances[r.random.IntN(len(r.instances))]
		time.Sleep(r.upTo(shop.Lease * 3 / 4)) // often too short for a full recovery
		r.requireRunning()
		f.strike(r, victim, shop.Lease/2+r.upTo(shop.Lease*3/2))
		r.operate()
		struck[deck[0]]++
		strikes++
		published = publicationsPerEvent * r.number(`SELECT count(*) FROM truth.sent`)
		t.Logf("%4.0fs  fault %3d  %8d publications  %s (%s)", time.Since(began).Seconds(), strikes, published, f.name, victim.name)
	}
	t.Log("waiting for the backlog")
	report := r.finish()

	completed := r.number(`SELECT count(*) FROM modulith.archive`)
	var summary strings.Builder
	for i, f := range kinds {
		fmt.Fprintf(&summary, "\n  %4d × %s", struck[i], f.name)
	}
	t.Logf("\nseed %d, wrong clocks %v: %d publications and %d faults in %.0f s; %d dead publications resubmitted%s\n%s",
		s.seed, s.skew, completed, strikes, time.Since(began).Seconds(), r.resubmitted, &summary, report)
	assert.Zero(t, report.Count())
	assert.Positive(t, report.Committed)
	assert.GreaterOrEqual(t, completed, *publications)
	assert.Equal(t, partitions, r.number(`SELECT count(*) FROM modulith.inbox_rejected`), "only the seals may be rejected")
}

func (r *rig) upTo(d time.Duration) time.Duration { return time.Duration(r.random.Int64N(int64(d))) }

// replace gives one of the library's SQL functions another body, in this rig's database.
func (r *rig) replace(function, body string) {
	var signature string
	require.NoError(r.t, r.db.QueryRow(`SELECT format('(%s) RETURNS %s', pg_get_function_arguments(f), pg_get_function_result(f)) FROM to_regproc(?) f`,
		"modulith."+function).Scan(&signature))
	_, err := r.db.Exec("CREATE OR REPLACE FUNCTION modulith." + function + signature + " LANGUAGE sql " + body)
	require.NoError(r.t, err)
}

func TestTheCheckerCatchesARemovedFence(t *testing.T) {
	t.Parallel()
	r := newRig(t, settings{seed: *seed, rate: lightLoad})
	r.replace("complete", `AS 'DELETE FROM modulith.publication WHERE id = ANY (p_ids); SELECT cardinality(p_ids)'`)
	r.replace("leave", `AS 'DELETE FROM modulith.lease WHERE instance = p_instance; DELETE FROM modulith.instance WHERE id = p_instance;
		DELETE FROM modulith.member WHERE instance = p_instance; SELECT true'`)
	r.await("a late commit to do harm", func() bool {
		r.delayCommit(r.instances[r.random.IntN(len(r.instances))], shop.Lease)
		return r.number(`SELECT count(*) - count(DISTINCT (destination, token)) FROM truth.effect`) > 0
	})
	report := r.finish()
	assert.Positive(t, report.Count(check.Repeated), "%s", report)
}

func TestTheCheckerCatchesARemovedOrderCheck(t *testing.T) {
	t.Parallel()
	r := newRig(t, settings{seed: *seed, rate: lightLoad, odds: 100})
	r.replace("blockers", `STABLE AS 'SELECT 0::bigint WHERE false'`)
	// Failed events are kept waiting: behind a backlog, their retries would come before their followers are read.
	const postpone = `WITH moved AS (UPDATE modulith.publication SET hold = 'asked', due_at = now() + ?::interval WHERE ? RETURNING 1) SELECT count(*) FROM moved`
	r.awaitRunning("an event to overtake one that failed", func() bool {
		r.number(postpone, "1 hour", bun.Safe(`hold = 'error' AND state = 'failed'`))
		return r.number(`SELECT count(*) FROM (SELECT seq > 1 + lag(seq) OVER (PARTITION BY destination, key ORDER BY n) AS early
			FROM truth.effect WHERE key LIKE 'hot-%') e WHERE early`) > 0
	})
	r.number(postpone, "0", bun.Safe(`hold = 'asked'`))
	report := r.finish()
	assert.Positive(t, report.Count(check.Disordered), "%s", report)
}
