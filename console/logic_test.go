package console

import (
	"flag"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/modulith/modulith/registry"
)

func check(t *testing.T, property func(*rapid.T)) {
	require.NoError(t, flag.Set("rapid.seed", "1"))
	rapid.Check(t, property)
}

func TestAnyKeyIsSpeltVisiblyAndReadBack(t *testing.T) {
	piece := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{`"`, `\`, " ", "\n", "\x00", "\xff", "\u00a0", "\u202e", "'", "`"}))
	check(t, func(t *rapid.T) {
		key := strings.Join(rapid.SliceOfN(piece, 0, 4).Draw(t, "key"), "")
		spelt := keyText(key)
		require.Equal(t, key, parseKey(" "+spelt+" "))
		require.Equal(t, spelt, line(len(spelt), spelt), "what is on the page can be pasted into the form")

		shown := line(len(key), key)
		require.True(t, utf8.ValidString(shown))
		require.False(t, strings.ContainsFunc(shown, func(r rune) bool { return !strconv.IsGraphic(r) }))
	})
}

func TestAChartKeepsItsTotalsAndHidesNoFailure(t *testing.T) {
	check(t, func(t *rapid.T) {
		minutes := make([]registry.Minute, rapid.IntRange(1, 1440).Draw(t, "minutes"))
		var completed, failed int
		for range 5 {
			m := &minutes[rapid.IntRange(0, len(minutes)-1).Draw(t, "at")]
			c, f := rapid.IntRange(0, 5_000_000).Draw(t, "completed"), rapid.IntRange(0, 3).Draw(t, "failed")
			m.Completed, m.Failed, completed, failed = m.Completed+c, m.Failed+f, completed+c, failed+f
		}
		c := newChart(minutes)
		require.Equal(t, [2]int{completed, failed}, [2]int{c.Completed, c.Failed})
		require.LessOrEqual(t, len(c.Bars), mostBars)
		for _, b := range c.Bars {
			require.LessOrEqual(t, b.Completed+b.Failed, c.Top*b.Minutes)
			require.Equal(t, b.Failed > 0, b.FailedHeight >= 1)
		}
	})
}

func TestADiagramHasEachArrowOnceAndNoBoxOverAnother(t *testing.T) {
	check(t, func(t *rapid.T) {
		var arrows []arrow
		want := map[string]bool{}
		for _, n := range rapid.SliceOfN(rapid.IntRange(0, 899), 1, 200).Draw(t, "arrows") {
			a := arrow{node{Name: fmt.Sprint(n / 30)}, node{Name: fmt.Sprint(n % 30)}}
			arrows, want[a.from.Name+">"+a.to.Name] = append(arrows, a), true
		}
		d, drawn, bottom := newDiagram(arrows), 0, map[int]int{}
		for _, b := range d.Boxes {
			require.GreaterOrEqual(t, b.Y-14, bottom[b.X])
			bottom[b.X] = b.Y + 14
			require.LessOrEqual(t, bottom[b.X], d.Height)
			for _, peer := range b.Peers {
				if b.Source() {
					require.True(t, want[b.Name+">"+peer])
					drawn++
				}
			}
		}
		require.Len(t, want, drawn)
	})
}
