package boundaries

import (
	"strings"

	"github.com/jinzhu/inflection"
)

// claim is a module's use of a table.
type claim struct {
	table  string
	module *module
	at     position
}

// checkTables gives each table to the first module that declares it, and reports
// the claims of all others.
func (a *application) checkTables() []Violation {
	models := a.models()
	var declared, borrowed []claim
	for _, p := range a.packages {
		if p.module == nil {
			continue
		}
		for _, t := range p.structs {
			if c := (claim{models.table(t), p.module, t.at}); t.inherits == (typeName{}) {
				declared = append(declared, c)
			} else {
				borrowed = append(borrowed, c)
			}
		}
		for _, q := range p.queries {
			borrowed = append(borrowed, claim{models.table(models.named[q.model]), p.module, q.at})
		}
	}

	var violations []Violation
	owners := map[string]claim{}
	for _, c := range append(declared, borrowed...) {
		table := strings.TrimPrefix(c.table, "public.")
		switch owner, owned := owners[table]; {
		case table == "":
		case !owned:
			owners[table] = c
		case owner.module != c.module:
			violations = append(violations, c.at.violates(SharedTable,
				"module %q claims table %q, as %q does (%s); leave it to one, and let the other call that module or listen to its events",
				c.module.name, table, owner.module.name, owner.at))
		}
	}
	return violations
}

// models tells which structs are bun models, and of which tables.
type models struct {
	named    map[typeName]*structType
	embedded map[typeName]bool // and never queried itself
	tables   map[*structType]string
	marks    map[*structType]bool
}

func (a *application) models() models {
	m := models{map[typeName]*structType{}, map[typeName]bool{}, map[*structType]string{}, map[*structType]bool{}}
	for _, p := range a.packages {
		for _, t := range p.structs {
			if !t.local && t.name.name != "" {
				m.named[t.name] = t
			}
			for _, name := range t.embeds {
				m.embedded[name] = true
			}
		}
	}
	for _, p := range a.packages {
		for _, q := range p.queries {
			delete(m.embedded, q.model)
		}
	}
	return m
}

// table returns the table that bun would use for t, or "" if t is no model.
// A struct that others embed, and that names no table, is a set of shared columns.
func (m models) table(t *structType) string {
	table, known := m.tables[t]
	if known || t == nil {
		return table
	}
	m.tables[t] = "" // ends a cycle of declarations
	switch parent := m.named[t.inherits]; {
	case parent != nil && (!t.defined || parent.table != ""):
		table = m.table(parent)
	case t.table != "":
		table = t.table
	case m.isMarked(t) && !m.embedded[t.name] && t.name.name != "":
		table = defaultTable(t.name.name)
	}
	m.tables[t] = table
	return table
}

func (m models) isMarked(t *structType) bool {
	marked, known := m.marks[t]
	if known || t == nil {
		return marked
	}
	m.marks[t] = false // ends a cycle of declarations
	marked = t.marked || m.isMarked(m.named[t.inherits])
	for _, name := range t.embeds {
		marked = marked || m.isMarked(m.named[name])
	}
	m.marks[t] = marked
	return marked
}

// defaultTable names a table as bun does, which keeps its rule in an internal
// package: the plural of the type's name in snake case.
func defaultTable(typeName string) string {
	isLower := func(c byte) bool { return 'a' <= c && c <= 'z' }
	var snake []byte
	for i, c := range []byte(typeName) {
		if 'A' <= c && c <= 'Z' {
			if i > 0 && i < len(typeName)-1 && (isLower(typeName[i-1]) || isLower(typeName[i+1])) {
				snake = append(snake, '_')
			}
			c += 'a' - 'A'
		}
		snake = append(snake, c)
	}
	return inflection.Plural(string(snake))
}
