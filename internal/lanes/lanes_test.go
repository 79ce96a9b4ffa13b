package lanes_test

import (
	"flag"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/modulith/modulith/internal/lanes"
	"github.com/modulith/modulith/internal/store"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.checks", "400")
	_ = flag.Set("rapid.steps", "120")
	os.Exit(m.Run())
}

type tableRow struct {
	id   int64
	key  string
	held bool
}

// model plays the table, the reader, the workers and the settler around a Set,
// with a read in flight while anything else happens.
type model struct {
	set      *lanes.Set
	table    []*tableRow
	nextID   int64
	cursor   int64
	rewind   int64 // what the table's trigger asks for
	inFlight func()
	batches  [][]*lanes.Row
	results  []func() *lanes.Row
	stored   []*lanes.Row
	owed     map[string][]int64 // what has not succeeded yet, in order
}

func shardOf(key string) int { return len(key) }

func (m *model) publish(key string) {
	m.nextID++
	m.table = append(m.table, &tableRow{id: m.nextID, key: key})
	m.owed[key] = append(m.owed[key], m.nextID)
	m.rewind = min(m.rewind, m.nextID)
}

func (m *model) read(window, limit int) {
	if m.inFlight != nil {
		m.inFlight()
		m.inFlight = nil
		return
	}
	from := min(m.cursor, m.rewind, m.set.Forget(m.stored))
	m.stored, m.rewind, m.cursor = nil, store.CaughtUp, store.CaughtUp
	muted, blocked := m.set.Muted(), map[string]bool{}
	var rows []*lanes.Row
	for _, r := range m.table {
		if !blocked[r.key] && (r.held || r.id >= from && window > 0 && !slices.Contains(muted, r.key)) {
			rows = append(rows, &lanes.Row{Publication: store.Publication{ID: r.id, Key: r.key, Payload: []byte("xy")}, Held: r.held, Limit: limit})
			if !r.held {
				if window--; window == 0 {
					m.cursor = r.id + 1
				}
			}
		}
		blocked[r.key] = blocked[r.key] || r.held && r.key != ""
	}
	m.inFlight = func() {
		for _, key := range muted {
			if !slices.Contains(m.set.Muted(), key) {
				panic("a muted lane vanished during a read")
			}
		}
		m.set.Skipped(from)
		for _, row := range rows {
			m.set.Add(row, shardOf(row.Key))
		}
	}
}

func (m *model) take(t require.TestingT) {
	ready := m.set.Ready(2)
	batch := m.set.Take(nil, 2)
	require.Equal(t, ready, len(batch) > 0)
	position := map[string]int{}
	for _, row := range batch {
		require.LessOrEqual(t, len(batch), row.Limit)
		require.Contains(t, m.owed[row.Key], row.ID, "it ran again after its success")
		for _, other := range slices.Concat(m.batches...) {
			require.False(t, other.ID == row.ID || other.Key == row.Key && row.Key != "", "two at once")
		}
		if row.Key != "" {
			require.Equal(t, m.owed[row.Key][position[row.Key]], row.ID, "out of order")
			position[row.Key]++
		}
	}
	if ready {
		m.batches = append(m.batches, batch)
	}
}

func (m *model) finish(i int, outcome string) {
	batch := m.batches[i]
	m.batches = slices.Delete(m.batches, i, i+1)
	if outcome == "return" || outcome == "fail" && len(batch) > 1 {
		m.set.Return(batch)
		return
	}
	if outcome == "fail" {
		m.set.Fail(batch)
	} else {
		m.set.Succeed(batch)
	}
	for _, row := range batch {
		if outcome == "succeed" {
			m.owed[row.Key] = slices.DeleteFunc(m.owed[row.Key], func(id int64) bool { return id == row.ID })
		}
		m.results = append(m.results, func() *lanes.Row {
			at := slices.IndexFunc(m.table, func(r *tableRow) bool { return r.id == row.ID })
			if outcome == "fail" {
				m.table[at].held = true
				return row
			} else if m.table[at].held {
				m.rewind = min(m.rewind, row.ID)
			}
			m.table = slices.Delete(m.table, at, at+1)
			return row
		})
	}
}

func (m *model) settle() {
	for _, result := range m.results {
		m.stored = append(m.stored, result())
	}
	m.results = nil
}

func TestEveryRowSucceedsOnceAndInOrderWhateverIsCutOrFails(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := &model{set: lanes.New(true), rewind: store.CaughtUp, owed: map[string][]int64{}}
		limit := rapid.IntRange(1, 4).Draw(t, "batch")
		if rapid.Bool().Draw(t, "grouped") {
			m.set.GroupBy(byLength)
		}
		t.Repeat(map[string]func(*rapid.T){
			"publish": func(t *rapid.T) {
				for _, key := range rapid.SliceOfN(rapid.SampledFrom([]string{"", "a", "b", "cc"}), 1, 4).Draw(t, "keys") {
					m.publish(key)
				}
			},
			"read":   func(t *rapid.T) { m.read(rapid.IntRange(1, 8).Draw(t, "window"), limit) },
			"take":   func(t *rapid.T) { m.take(t) },
			"settle": func(*rapid.T) { m.settle() },
			"finish": func(t *rapid.T) {
				if len(m.batches) > 0 {
					m.finish(rapid.IntRange(0, len(m.batches)-1).Draw(t, "which"), rapid.SampledFrom([]string{"succeed", "fail", "return"}).Draw(t, "outcome"))
				}
			},
			"shorten": func(t *rapid.T) {
				if rapid.Bool().Draw(t, "mute") {
					m.set.Mute(lanes.Load{Rows: 8, Bytes: 100})
				} else {
					m.set.Cut(1 << rapid.IntRange(0, 3).Draw(t, "shard"))
				}
			},
		})
		for range 4*m.nextID + 8 {
			m.read(8, limit)
			for m.take(t); len(m.batches) > 0; m.take(t) {
				m.finish(0, "succeed")
			}
			m.settle()
		}
		require.Empty(t, m.table, "rows were stranded")
		fresh, held := m.set.Load()
		require.Equal(t, []lanes.Load{{}, {}}, []lanes.Load{fresh, held})
		require.Zero(t, m.set.Total())
		require.Empty(t, m.set.Muted())
	})
}

func TestHeldRowsLeaveWorkersForNewOnes(t *testing.T) {
	set := lanes.New(false)
	for id := range int64(10) {
		set.Add(&lanes.Row{Publication: store.Publication{ID: id}, Held: true, Limit: 5}, 0)
	}
	require.Len(t, set.Take(nil, 2), 1)
	require.Len(t, set.Take(nil, 2), 1)
	require.Empty(t, set.Take(nil, 2))

	set.Add(&lanes.Row{Publication: store.Publication{ID: 10}, Limit: 5}, 0)
	require.EqualValues(t, 10, set.Take(nil, 2)[0].ID)
}
