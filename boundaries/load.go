package boundaries

import (
	"context"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"
	"golang.org/x/tools/go/packages"
)

// application is all that the rules need to know of the source.
type application struct {
	packages []*pkg // sorted by folder
	byPath   map[string]*pkg
	modules  map[string]*module
}

type module struct {
	name     string
	packages []*pkg
	open     bool
	allowed  map[string]bool // modules and packages; nil if there is no list
}

type pkg struct {
	path, name string
	folder     string  // within the application, with slashes
	module     *module // nil for the application's own package
	files      []string
	public     bool // by directive

	imports    []reference
	directives []reference
	structs    []*structType
	queries    []query
}

// reference is an import path or a comment, and where it stands.
type reference struct {
	text string
	at   position
}

func (p *pkg) isRoot() bool   { return p.folder == p.module.name }
func (p *pkg) isEvents() bool { return p.folder == p.module.name+"/events" }
func (p *pkg) isPublic() bool { return p.public || p.module.open || p.isRoot() || p.isEvents() }

func load(ctx context.Context, dir string) (*application, error) {
	app, err := list(ctx, dir)
	if err != nil {
		return nil, err
	}
	if len(app.modules) == 0 {
		return nil, errors.New("no subfolder holds a Go package; name the folder whose subfolders are the modules")
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for _, p := range app.packages {
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return app.parse(p)
		})
	}
	return app, group.Wait()
}

// list asks for names and files only, so the go command loads no dependency.
func list(ctx context.Context, dir string) (*application, error) {
	root, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	if root, err = filepath.EvalSymlinks(root); err != nil {
		return nil, err
	}
	if info, err := os.Stat(root); err != nil || !info.IsDir() {
		return nil, errors.New("it is not a folder; name the folder whose subfolders are the modules")
	}
	listed, err := packages.Load(&packages.Config{Context: ctx, Dir: root, Mode: packages.NeedName | packages.NeedFiles}, "./...")
	if ctx.Err() != nil {
		return nil, ctx.Err() // go/packages flattens it into text
	}
	if err != nil {
		return nil, err
	}
	slices.SortFunc(listed, func(a, b *packages.Package) int { return strings.Compare(a.Dir, b.Dir) })

	app := &application{byPath: map[string]*pkg{}, modules: map[string]*module{}}
	for _, l := range listed {
		if len(l.Errors) > 0 {
			return nil, l.Errors[0]
		}
		folder, err := filepath.Rel(root, l.Dir)
		if err != nil {
			return nil, err
		}
		p := &pkg{path: l.PkgPath, name: l.Name, folder: filepath.ToSlash(folder)}
		for _, file := range slices.Concat(l.GoFiles, l.IgnoredFiles) { // another platform's files count too
			if strings.HasSuffix(file, ".go") && !strings.HasSuffix(file, "_test.go") {
				p.files = append(p.files, filepath.Join(dir, folder, filepath.Base(file)))
			}
		}
		if slices.Sort(p.files); len(p.files) > 0 {
			app.add(p)
		}
	}
	return app, nil
}

func (a *application) add(p *pkg) {
	a.packages = append(a.packages, p)
	a.byPath[p.path] = p
	if p.folder == "." {
		return
	}
	name, _, _ := strings.Cut(p.folder, "/")
	if a.modules[name] == nil {
		a.modules[name] = &module{name: name}
	}
	p.module = a.modules[name]
	p.module.packages = append(p.module.packages, p)
}

// source is one parsed file.
type source struct {
	*ast.File
	pkg      *pkg
	fset     *token.FileSet
	imported map[string]string // import paths by their name in this file
}

func (s source) position(node ast.Node) position {
	at := s.fset.PositionFor(node.Pos(), false)
	return position{at.Filename, at.Line}
}

// parse keeps facts and drops the syntax, so memory stays small. It writes only to p.
func (a *application) parse(p *pkg) error {
	fset := token.NewFileSet()
	for _, name := range p.files {
		file, err := parser.ParseFile(fset, name, nil, parser.ParseComments|parser.SkipObjectResolution)
		if file != nil && file.Name.Name != "" && file.Name.Name != p.name {
			continue // a generator under "go:build ignore"
		}
		if err != nil {
			return fmt.Errorf("the source does not parse: %w", err)
		}
		s := source{File: file, pkg: p, fset: fset, imported: map[string]string{}}
		for _, spec := range file.Imports {
			importPath, _ := strconv.Unquote(spec.Path.Value) // the parser has checked it
			s.imported[a.importName(spec, importPath)] = importPath
			p.imports = append(p.imports, reference{importPath, s.position(spec)})
		}
		p.directives = append(p.directives, s.directives()...)
		p.structs = append(p.structs, s.structs()...)
		p.queries = append(p.queries, s.queries()...)
	}
	return nil
}

func (a *application) importName(spec *ast.ImportSpec, importPath string) string {
	if spec.Name != nil {
		return spec.Name.Name
	}
	if p := a.byPath[importPath]; p != nil {
		return p.name
	}
	return path.Base(importPath)
}
