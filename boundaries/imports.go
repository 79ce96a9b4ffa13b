package boundaries

// crossing is an import of one module's package by another module.
type crossing struct {
	from *module
	to   *pkg
	at   position
}

func (a *application) crossings() []crossing {
	var crossings []crossing
	for _, p := range a.packages {
		for _, imported := range p.imports {
			if to := a.byPath[imported.text]; to != nil && p.module != nil && to.module != nil && to.module != p.module {
				crossings = append(crossings, crossing{p.module, to, imported.at})
			}
		}
	}
	return crossings
}

func checkImports(imports []crossing) []Violation {
	var violations []Violation
	for _, c := range imports {
		if !c.to.isPublic() {
			violations = append(violations, c.at.violates(PrivateImport,
				"module %q imports %q, which is private to %q; use that module's root or events package, or mark this one //modulith:public",
				c.from.name, c.to.folder, c.to.module.name))
		}
		if allowed := c.from.allowed; allowed != nil && !allowed[c.to.module.name] && !allowed[c.to.folder] {
			violations = append(violations, c.at.violates(NotAllowed,
				"module %q imports %q, which is not on its allowed list; drop the import, or add it to //modulith:allow",
				c.from.name, c.to.folder))
		}
	}
	return violations
}
