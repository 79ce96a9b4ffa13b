package document_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/modulith/modulith"
	"github.com/modulith/modulith/document"
	"github.com/modulith/modulith/modules"
)

type failure struct{ text string }

func (*failure) Helper()                             {}
func (f *failure) Errorf(format string, args ...any) { f.text += fmt.Sprintf(format, args...) }

func check(dir string, bus *modulith.Bus) string {
	var f failure
	document.Check(&f, dir, bus)
	return f.text
}

func TestTheOrderOfWiringChangesNoByte(t *testing.T) {
	t.Setenv("UPDATE_DOCS", "")
	dir, random := t.TempDir(), rand.New(rand.NewPCG(1, 2))
	require.NoError(t, document.Write(dir, wire(nil)))
	for range 20 {
		bus := newBus(nil, routes...)
		all := steps(bus)
		for _, i := range random.Perm(len(all)) {
			all[i]()
		}
		require.Empty(t, check(dir, bus))
	}
}

func TestCheckNamesWhatIsOutOfDateAndUpdatesOnRequest(t *testing.T) {
	t.Setenv("UPDATE_DOCS", "")
	dir, before, after := t.TempDir(), wire(nil), wire(nil)
	before.Module("legacy")
	after.Module("search")
	require.NoError(t, document.Write(dir, before))
	notes := filepath.Join(dir, "modules", "notes.md")
	require.NoError(t, os.WriteFile(notes, []byte("Mine."), 0o600))

	stale := check(dir, after)
	require.Regexp(t, `README.md:\d+ has ".*legacy.*", and should have ".*search.*"`, stale)
	require.Contains(t, stale, "legacy.md describes something that is gone")
	require.Contains(t, stale, "search.md is missing")
	require.Equal(t, stale, check(dir, after), "checking changes nothing")

	t.Setenv("UPDATE_DOCS", "1")
	require.Empty(t, check(dir, after))
	t.Setenv("UPDATE_DOCS", "0")
	require.Empty(t, check(dir, after))
	require.NoFileExists(t, filepath.Join(dir, "modules", "legacy.md"))
	require.FileExists(t, notes)
}

func TestWriteRefusesToReplaceAFileThatItDidNotWrite(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "README.md"), []byte("Mine."), 0o600))
	require.ErrorIs(t, document.Write(dir, wire(nil)), document.ErrNotGenerated)
	text, err := os.ReadFile(filepath.Join(dir, "README.md"))
	require.NoError(t, err)
	require.Equal(t, "Mine.", string(text))
	require.NoDirExists(t, filepath.Join(dir, "modules"))
}

func TestWiringThatCouldNotStartIsNotDocumented(t *testing.T) {
	bus := newBus(nil)
	bus.Module("../outside")
	var wrong *modulith.WiringError
	require.ErrorAs(t, document.Write(t.TempDir(), bus), &wrong)
}

func TestSimilarNamesGetNodesOfTheirOwn(t *testing.T) {
	bus := newBus(nil)
	bus.Module("a-b").Declare(modules.Event[OrderPlaced]("Größe"))
	bus.Module("a_b").Declare(modules.Event[DayEnded]("Größe"))
	bus.Module("_a_b_")
	diagram, err := document.Diagram(bus)
	require.NoError(t, err)
	require.Contains(t, diagram, `["#95;a_b#95;"]`)
	require.Contains(t, diagram, `e_a_2d_b__Gr_c3b6__c39f_e(["Größe"])`)
	require.Contains(t, diagram, `e_a_5f_b__Gr_c3b6__c39f_e(["Größe"])`)
}
