package boundaries

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Report is what [Check] found. Its lists are sorted, so reports diff well.
type Report struct {
	Modules    []Module    `json:"modules"`
	Packages   int         `json:"packages"` // how many were read
	Violations []Violation `json:"violations"`
}

// Module is a direct subfolder of the application. Packages are named by their
// folder within the application, such as "billing/events".
type Module struct {
	Name    string   `json:"name"`
	Public  []string `json:"public"`  // its public packages
	Imports []string `json:"imports"` // the packages of other modules that it imports
}

// Rule is a kind of violation.
type Rule string

// The rules that [Check] applies.
const (
	PrivateImport Rule = "private-import" // an import of another module's private package
	Cycle         Rule = "cycle"          // modules that depend on each other
	NotAllowed    Rule = "not-allowed"    // an import outside the module's allowed list
	SharedTable   Rule = "shared-table"   // a table that two modules claim
	BadDirective  Rule = "bad-directive"  // a mistyped or misplaced directive
)

// Violation is one breach of a rule.
type Violation struct {
	Rule    Rule   `json:"rule"`
	File    string `json:"file"` // starts with the folder as it was given to Check
	Line    int    `json:"line"`
	Message string `json:"message"` // the cause and the mend
}

// String returns "file:line: message", which editors turn into a link.
func (v Violation) String() string {
	return fmt.Sprintf("%s: %s", position{v.File, v.Line}, v.Message)
}

// Err returns the violations as one error with a line for each, or nil.
func (r Report) Err() error {
	var errs []error
	for _, violation := range r.Violations {
		errs = append(errs, errors.New(violation.String()))
	}
	return errors.Join(errs...)
}

type position struct {
	file string
	line int
}

func (p position) String() string { return fmt.Sprintf("%s:%d", p.file, p.line) }

func (p position) violates(rule Rule, format string, args ...any) Violation {
	return Violation{Rule: rule, File: p.file, Line: p.line, Message: fmt.Sprintf(format, args...)}
}

func newReport(app *application, imports []crossing, violations []Violation) Report {
	report := Report{Packages: len(app.packages), Violations: append([]Violation{}, violations...)}
	slices.SortStableFunc(report.Violations, func(a, b Violation) int {
		return cmp.Or(strings.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line))
	})
	imported := map[*module][]string{}
	for _, c := range imports {
		imported[c.from] = append(imported[c.from], c.to.folder)
	}
	for _, name := range slices.Sorted(maps.Keys(app.modules)) {
		m := app.modules[name]
		slices.Sort(imported[m])
		entry := Module{Name: name, Public: []string{}, Imports: append([]string{}, slices.Compact(imported[m])...)}
		for _, p := range m.packages {
			if p.isPublic() {
				entry.Public = append(entry.Public, p.folder)
			}
		}
		report.Modules = append(report.Modules, entry)
	}
	return report
}
