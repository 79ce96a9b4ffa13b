package boundaries

import (
	"context"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
)

// Check reads the application in dir and reports its modules and violations.
// The error says only that it could not be read: see [Report.Err] for the verdict.
func Check(ctx context.Context, dir string) (Report, error) {
	app, err := load(ctx, folder(dir))
	if err != nil {
		return Report{}, fmt.Errorf("check the boundaries of %q: %w", dir, err)
	}
	violations := app.applyDirectives() // first, as they change what the other rules allow
	imports := app.crossings()
	violations = slices.Concat(violations, checkImports(imports), checkCycles(imports), app.checkTables())
	return newReport(app, imports, violations), nil
}

// TestingT is the part of *testing.T that [Verify] uses.
type TestingT interface {
	Helper()
	Context() context.Context
	Errorf(format string, args ...any)
}

// Verify fails the test once for each violation in the application in dir, which
// is relative to the test's package. It also fails if dir has fewer than two modules.
func Verify(t TestingT, dir string) {
	t.Helper()
	report, err := Check(t.Context(), dir)
	if err != nil {
		t.Errorf("%v", err)
		return
	}
	if len(report.Modules) < 2 {
		t.Errorf("%s has fewer than two modules, and so no boundary to check; name the folder whose subfolders are the modules", dir)
	}
	for _, violation := range report.Violations {
		t.Errorf("%s", violation)
	}

	// go test reuses a pass until something that the test process opened changes.
	// The folders were listed by a child process, so a new file would go unnoticed.
	_ = filepath.WalkDir(folder(dir)+string(filepath.Separator), func(string, fs.DirEntry, error) error { return nil })
}

// folder also takes "./app/...", which is how Go programmers name a tree.
func folder(dir string) string {
	return filepath.Clean(strings.TrimSuffix(dir, "..."))
}
