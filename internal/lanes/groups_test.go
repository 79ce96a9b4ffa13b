package lanes_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/modulith/modulith/internal/lanes"
	"github.com/modulith/modulith/internal/store"
)

func byLength(key string) (int, bool) { return len(key), key != "?" }

func TestAGroupedBatchHasOneRowOfEachKeyOfOneGroup(t *testing.T) {
	set := lanes.New(true).GroupBy(byLength)
	for id, key := range []string{"a", "a", "xx", "?", "b", "yy", "c", "d", "b"} {
		set.Add(&lanes.Row{Publication: store.Publication{ID: int64(id), Key: key}, Limit: 3}, 0)
	}
	take := func(want ...int64) []*lanes.Row {
		var ids []int64
		rows := set.Take(nil, 1)
		for _, row := range rows {
			ids = append(ids, row.ID)
		}
		require.Equal(t, want, ids)
		return rows
	}

	first := take(0, 4, 6)
	take(2, 5)
	take(3) // its group is not known
	set.Succeed(first)
	take(7, 1, 8)
	take()
}
