package boundaries

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// directiveLike matches more than a directive, so that a mistyped one is reported
// rather than taken for a comment. Its groups are the tool, the verb and the rest.
var directiveLike = regexp.MustCompile(`(?s)^/[/*]\s*([A-Za-z]+)(?:\s*:\s*| )([A-Za-z]*)(.*)`)

func verbs() []string { return []string{"allow", "open", "public"} }

// directives returns the comments that are, or were meant to be, directives.
func (s source) directives() []reference {
	var found []reference
	for _, group := range s.Comments {
		for _, comment := range group.List {
			if meantAsDirective(comment.Text) {
				found = append(found, reference{strings.TrimSpace(comment.Text), s.position(comment)})
			}
		}
	}
	return found
}

func meantAsDirective(comment string) bool {
	parts := directiveLike.FindStringSubmatch(comment)
	if parts == nil || nearest(parts[1], []string{"modulith"}) == "" {
		return false
	}
	tool, verb := parts[1], parts[2]
	switch {
	case strings.HasPrefix(comment, "//modulith:"):
		return true
	case strings.Contains(comment, tool+":"+verb):
		return nearest(verb, verbs()) != ""
	default: // with spaces it may be prose, such as "modulith allows ..."
		return slices.Contains(verbs(), strings.ToLower(verb))
	}
}

// nearest returns the candidate that word is a slip of, or "".
func nearest(word string, candidates []string) string {
	best, bestDistance := "", 3
	for _, candidate := range candidates {
		if d := levenshtein.ComputeDistance(strings.ToLower(word), strings.ToLower(candidate)); d < bestDistance {
			best, bestDistance = candidate, d
		}
	}
	return best
}

func (a *application) applyDirectives() []Violation {
	var violations []Violation
	folders := map[string]bool{}
	for _, p := range a.packages {
		if p.module != nil {
			folders[p.folder], folders[p.module.name] = true, true
		}
	}
	for _, p := range a.packages {
		for _, directive := range p.directives {
			for _, err := range p.apply(directive.text, folders) {
				violations = append(violations, directive.at.violates(BadDirective, "%v", err))
			}
		}
	}
	return violations
}

// apply carries out a directive. folders has the names that an allowed list may hold.
func (p *pkg) apply(directive string, folders map[string]bool) []error {
	parts := directiveLike.FindStringSubmatch(directive + " ")
	verb := nearest(parts[2], verbs())
	list, _, _ := strings.Cut(parts[3], "//") // a reason may follow
	names := strings.Fields(strings.ReplaceAll(list, ",", " "))

	var err error
	switch {
	case verb == "":
		err = fmt.Errorf("unknown directive %q; use //modulith:allow, //modulith:open or //modulith:public", directive)
	case strings.Fields(directive)[0] != "//modulith:"+verb:
		err = fmt.Errorf("mistyped directive %q; write //modulith:%s, in lower case and without spaces", directive, verb)
	case p.module == nil:
		err = errors.New("this package is in no module; move the directive into a module's folder, or check the folder above")
	case verb != "allow" && len(names) > 0:
		err = fmt.Errorf("//modulith:%s takes no names; put it in the package that it is about", verb)
	case verb == "public":
		p.public = true
	case !p.isRoot():
		err = fmt.Errorf("//modulith:%s is about the whole module; move it to %s/doc.go", verb, p.module.name)
	case verb == "open":
		p.module.open = true
	default:
		return p.module.allow(names, folders)
	}
	if err != nil {
		return []error{err}
	}
	return nil
}

func (m *module) allow(names []string, folders map[string]bool) []error {
	if m.allowed == nil {
		m.allowed = map[string]bool{}
	}
	var errs []error
	for _, name := range names {
		if folders[name] {
			m.allowed[name] = true
			continue
		}
		mend := `name a folder, such as "billing" or "billing/events", or nothing to allow none`
		if near := nearest(name, slices.Sorted(maps.Keys(folders))); near != "" {
			mend = fmt.Sprintf("did you mean %q?", near)
		}
		errs = append(errs, fmt.Errorf("//modulith:allow names %q, which is no module or package; %s", name, mend))
	}
	return errs
}
