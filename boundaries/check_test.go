package boundaries_test

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modulith/modulith/boundaries"
)

// files maps a file's name to what follows its package clause, which is line 1.
type files map[string]string

// write makes the Go module "app", and returns its folder.
func write(t testing.TB, app files) string {
	t.Helper()
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "go.mod"), []byte("module app\ngo 1.26\n"), 0o600))
	for name, body := range app {
		if !strings.HasPrefix(body, "//go:build") {
			body = "package " + path.Base(path.Dir("main/"+name)) + "\n" + body
		}
		require.NoError(t, os.MkdirAll(filepath.Join(dir, path.Dir(name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(body), 0o600))
	}
	return dir
}

// check returns the report, and each violation as "file:line rule".
func check(t *testing.T, app files) (boundaries.Report, []string) {
	t.Helper()
	t.Chdir(write(t, app))
	report, err := boundaries.Check(t.Context(), ".")
	require.NoError(t, err)
	var found []string
	for _, v := range report.Violations {
		found = append(found, fmt.Sprintf("%s:%d %s", filepath.ToSlash(v.File), v.Line, v.Rule))
	}
	return report, found
}

func imports(folders ...string) string {
	var lines strings.Builder
	for _, folder := range folders {
		fmt.Fprintf(&lines, "import _ \"app/%s\"\n", folder)
	}
	return lines.String()
}

func TestOnlyPublicPackagesMayBeImported(t *testing.T) {
	report, found := check(t, files{
		"main.go":                  imports("billing/ledger"),
		"billing/a.go":             imports("billing/ledger"),
		"billing/events/a.go":      "",
		"billing/ledger/a.go":      "",
		"billing/api/a.go":         "//modulith:public // for the shop",
		"billing/api/wire/a.go":    "",
		"platform/doc.go":          "//modulith:open",
		"platform/money/a.go":      "",
		"orders/a.go":              imports("billing", "billing/events", "billing/api", "platform/money", "billing/ledger", "billing/api/wire"),
		"orders/a_plan9.go":        imports("billing/ledger"),
		"orders/a_test.go":         imports("billing/ledger"),
		"orders/generate.go":       "//go:build ignore\n\npackage main\n" + imports("billing/ledger"),
		"acceptance/story_test.go": imports("billing/ledger"),
	})

	assert.Equal(t, []string{"orders/a.go:6 private-import", "orders/a.go:7 private-import", "orders/a_plan9.go:2 private-import"}, found)
	assert.Equal(t, 9, report.Packages)
	assert.Equal(t, []boundaries.Module{
		{Name: "billing", Public: []string{"billing", "billing/api", "billing/events"}, Imports: []string{}},
		{Name: "orders", Public: []string{"orders"}, Imports: []string{"billing", "billing/api", "billing/api/wire", "billing/events", "billing/ledger", "platform/money"}},
		{Name: "platform", Public: []string{"platform", "platform/money"}, Imports: []string{}},
	}, report.Modules)
}

func TestACycleIsReportedOnceWithEachImport(t *testing.T) {
	report, found := check(t, files{
		"a/a.go": imports("b"), "b/a.go": imports("c"), "c/a.go": "", "c/deep/a.go": imports("d", "a"),
		"d/a.go": imports("e/events"), "e/a.go": imports("d"), "e/events/a.go": "",
		"x/a.go": imports("a", "y"), "y/a.go": "", "y/events/a.go": imports("x"),
	})

	assert.Equal(t, []string{"a/a.go:2 cycle", "x/a.go:3 cycle"}, found)
	assert.ErrorContains(t, report.Err(), `"a" imports "b" (a/a.go:2), "b" imports "c" (b/a.go:2), "c" imports "a" (c/deep/a.go:3);`)
}

func TestAnAllowedListShutsOutEverythingElse(t *testing.T) {
	_, found := check(t, files{
		"a/a.go": "", "a/events/a.go": "", "b/a.go": "", "b/events/a.go": "", "c/a.go": "", "d/a.go": "",
		"some/doc.go":    "//modulith:allow a,b/events\n//modulith:allow\tc // a reason",
		"some/deep/a.go": imports("a", "a/events", "b/events", "c", "b", "d", "some"),
		"none/a.go":      imports("a/events") + "//modulith:allow",
	})

	assert.Equal(t, []string{"none/a.go:2 not-allowed", "some/deep/a.go:6 not-allowed", "some/deep/a.go:7 not-allowed"}, found)
}

func TestAMistypedDirectiveIsAViolationButProseIsNot(t *testing.T) {
	app := files{
		"billing/a.go": "// modulith: a library\n// Modulith allows this.\n//\t//modulith:public\n//go:generate true\nconst s = `\n//modulith:x`",
		"main.go":      "//modulith:public",
		"m/deep/a.go":  "//modulith:allow billing",
	}
	want := map[string]string{"main.go": "in no module", "m/deep/a.go": "move it to m/doc.go"}
	for directive, message := range map[string]string{
		"// modulith:public":        "write //modulith:public",
		"//modulith: public":        "write //modulith:public",
		"//modulith public":         "write //modulith:public",
		"// Modulith:Open":          "write //modulith:open",
		"/*modulith:open*/":         "write //modulith:open",
		"//modulit:allow billing":   "write //modulith:allow",
		"//modulith:alow billing":   "write //modulith:allow",
		"//modulith:allow=billing":  "write //modulith:allow",
		"//modulith:internal":       "unknown directive",
		"//modulith:":               "unknown directive",
		"//modulith:public billing": "takes no names",
		"//modulith:allow Biling":   `did you mean "billing"?`,
		"//modulith:allow none":     "nothing to allow none",
	} {
		name := fmt.Sprintf("m/f%d.go", len(app))
		app[name], want[name] = directive, message
	}

	report, _ := check(t, app)

	require.Len(t, report.Violations, len(want), report.Err())
	for _, v := range report.Violations {
		assert.Equal(t, boundaries.BadDirective, v.Rule)
		assert.Equal(t, 2, v.Line)
		assert.Contains(t, v.Message, want[filepath.ToSlash(v.File)])
	}
}

func TestAFolderThatCannotBeCheckedIsAnErrorRatherThanAPass(t *testing.T) {
	dir := write(t, files{"flat/a.go": "", "broken/a/a.go": "func {"})
	for folder, want := range map[string]string{
		"flat":      "no subfolder holds a Go package",
		"flat/a.go": "not a folder",
		"broken":    "a.go:2:6",
	} {
		_, err := boundaries.Check(t.Context(), filepath.Join(dir, folder))
		assert.ErrorContains(t, err, want)
	}

	_, err := boundaries.Check(t.Context(), filepath.Join(dir, "missing"))
	assert.ErrorIs(t, err, fs.ErrNotExist)

	require.NoError(t, os.Remove(filepath.Join(dir, "go.mod")))
	_, err = boundaries.Check(t.Context(), dir)
	assert.ErrorContains(t, err, "module")

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = boundaries.Check(ctx, dir)
	assert.ErrorIs(t, err, context.Canceled)
}

func TestTheFolderMayBeSpelledInAnyUsualWay(t *testing.T) {
	dir := write(t, files{"a/a.go": imports("b/private"), "b/private/a.go": ""})
	link := filepath.Join(t.TempDir(), "link")
	require.NoError(t, os.Symlink(dir, link))
	t.Chdir(link)

	for _, spelling := range []string{"", "./...", dir + "/", link} {
		report, err := boundaries.Check(t.Context(), spelling)
		require.NoError(t, err)
		require.Len(t, report.Violations, 1, spelling)
		assert.FileExists(t, report.Violations[0].File)
	}
}

type recorder struct {
	*testing.T
	failures []string
}

func (r *recorder) Errorf(format string, args ...any) {
	r.failures = append(r.failures, fmt.Sprintf(format, args...))
}

func TestVerifyFailsTheTest(t *testing.T) {
	for dir, want := range map[string]string{"testdata/shop": "orders.go:4: ", "testdata/missing": "testdata/missing", "testdata/app/billing": "fewer than two modules"} {
		r := &recorder{T: t}
		boundaries.Verify(r, dir)
		require.Len(t, r.failures, 1)
		assert.Contains(t, r.failures[0], want)
	}
}

func TestVerifyTellsTheTestCacheOfEveryFolderAndFile(t *testing.T) {
	log := filepath.Join(t.TempDir(), "log")
	output, err := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestModulesKeepToTheirBoundaries$", "-test.testlogfile="+log).CombinedOutput()
	require.NoError(t, err, string(output))

	opened, err := os.ReadFile(log)
	require.NoError(t, err)
	assert.Contains(t, string(opened), "open testdata/app/billing\n")
	assert.Contains(t, string(opened), "open testdata/app/orders/orders.go\n")
}

// BenchmarkCheck generates modules of ten packages, each with five files of 100 lines and a model.
func BenchmarkCheck(b *testing.B) {
	code := strings.Repeat("// f counts.\nfunc _(n int) int {\n\tsum := n * 2\n\treturn sum + len(\"text\")\n}\n", 20)
	for _, size := range []int{500, 5000} {
		b.Run(fmt.Sprint(size, " packages"), func(b *testing.B) {
			app := files{}
			for i := range size {
				folder, previous := path.Join(fmt.Sprint("m", i/10), strings.Repeat("p", i%10)), fmt.Sprint("m", max(i/10-1, 0))
				app[folder+"/model.go"] = imports(previous) + useBun + fmt.Sprintf("type Row%d struct{ bun.BaseModel }\n", i) + code
				for file := range 4 {
					app[fmt.Sprintf("%s/f%d.go", folder, file)] = code
				}
			}
			dir := write(b, app)
			for b.Loop() {
				report, err := boundaries.Check(b.Context(), dir)
				require.NoError(b, err)
				require.NoError(b, report.Err())
				require.Equal(b, size, report.Packages)
			}
		})
	}
}
