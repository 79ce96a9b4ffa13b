package boundaries

import (
	"go/ast"
	"go/token"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// typeName is a named type: its package's import path, and its name.
type typeName struct{ path, name string }

// structType is what a struct's source says to bun.
type structType struct {
	name     typeName // with an empty name if the struct is anonymous
	local    bool     // it is declared inside a function
	at       position
	marked   bool       // it embeds bun.BaseModel or has a primary key
	table    string     // as named in a tag
	embeds   []typeName // for their columns
	inherits typeName   // for its table: by bun:",extend", or by "type A B"
	defined  bool       // it is a "type A B", which takes only a table that B's tag names
}

// query is a call of Model, as on bun's builders.
type query struct {
	model typeName
	at    position
}

func (s source) structs() []*structType {
	var found []*structType
	for _, decl := range s.Decls {
		_, local := decl.(*ast.FuncDecl)
		names := map[ast.Expr]string{}
		ast.Inspect(decl, func(node ast.Node) bool {
			switch node := node.(type) {
			case *ast.TypeSpec:
				names[node.Type] = node.Name.Name
				switch node.Type.(type) {
				case *ast.Ident, *ast.SelectorExpr:
					found = append(found, &structType{
						name: typeName{s.pkg.path, node.Name.Name}, local: local, at: s.position(node),
						inherits: s.typeOf(node.Type, nil), defined: !node.Assign.IsValid(),
					})
				}
			case *ast.StructType:
				t := &structType{name: typeName{s.pkg.path, names[node]}, local: local, at: s.position(node)}
				for _, field := range node.Fields.List {
					s.readField(t, field)
				}
				found = append(found, t)
			}
			return true
		})
	}
	return found
}

func (s source) readField(t *structType, field *ast.Field) {
	var tag string
	if field.Tag != nil {
		tag, _ = strconv.Unquote(field.Tag.Value) // the parser has checked it
	}
	options := splitOptions(reflect.StructTag(tag).Get("bun"))
	if len(field.Names) > 0 || options[0] == "-" {
		t.marked = t.marked || slices.Contains(options[1:], "pk")
		return
	}
	switch embedded := s.typeOf(field.Type, nil); {
	case embedded == typeName{"github.com/uptrace/bun", "BaseModel"}, embedded == typeName{"github.com/uptrace/bun/schema", "BaseModel"}:
		t.marked = true
		if !strings.Contains(options[0], ":") {
			t.table = options[0]
		}
		for _, option := range options {
			if table, ok := strings.CutPrefix(option, "table:"); ok {
				t.table = table
			}
		}
	case slices.Contains(options[1:], "extend"), slices.Contains(options[1:], "inherit"):
		t.inherits = embedded
	default:
		t.embeds = append(t.embeds, embedded)
	}
}

// splitOptions drops quotes, and splits at each comma. One inside a select:
// option only yields pieces that mean nothing here.
func splitOptions(tag string) []string {
	return strings.Split(strings.ReplaceAll(tag, `"`, ""), ",")
}

// queries finds the calls of Model whose argument's type is written in the same
// declaration. Knowing more would mean compiling every dependency.
func (s source) queries() []query {
	var found []query
	for _, decl := range s.Decls {
		variables := map[string]typeName{}
		ast.Inspect(decl, func(node ast.Node) bool {
			switch node := node.(type) {
			case *ast.Field:
				for _, name := range node.Names {
					variables[name.Name] = s.typeOf(node.Type, nil)
				}
			case *ast.ValueSpec:
				for i, name := range node.Names {
					if node.Type == nil && len(node.Values) == len(node.Names) {
						variables[name.Name] = s.typeOf(node.Values[i], variables)
					} else {
						variables[name.Name] = s.typeOf(node.Type, nil)
					}
				}
			case *ast.AssignStmt:
				s.assign(node, variables)
			case *ast.CallExpr:
				if method, ok := node.Fun.(*ast.SelectorExpr); ok && method.Sel.Name == "Model" && len(node.Args) == 1 {
					found = append(found, query{s.typeOf(node.Args[0], variables), s.position(method.Sel)})
				}
			}
			return true
		})
	}
	return found
}

func (s source) assign(statement *ast.AssignStmt, variables map[string]typeName) {
	for i, left := range statement.Lhs {
		name, ok := left.(*ast.Ident)
		if !ok || statement.Tok != token.DEFINE {
			continue
		}
		var t typeName
		if len(statement.Lhs) == len(statement.Rhs) {
			t = s.typeOf(statement.Rhs[i], variables)
		}
		variables[name.Name] = t
	}
}

// typeOf returns the named type within a type or a value, looking through
// pointers and slices. What it can't tell names no struct.
func (s source) typeOf(expr ast.Expr, variables map[string]typeName) typeName {
	switch expr := expr.(type) {
	case *ast.Ident:
		if t, ok := variables[expr.Name]; ok {
			return t
		}
		return typeName{s.pkg.path, expr.Name}
	case *ast.SelectorExpr:
		if qualifier, ok := expr.X.(*ast.Ident); ok {
			return typeName{s.imported[qualifier.Name], expr.Sel.Name}
		}
	case *ast.CallExpr:
		if builtin, ok := expr.Fun.(*ast.Ident); ok && (builtin.Name == "new" || builtin.Name == "make") && len(expr.Args) > 0 {
			return s.typeOf(expr.Args[0], variables)
		}
		return s.typeOf(expr.Fun, nil) // a conversion, as in (*Invoice)(nil)
	case *ast.CompositeLit:
		return s.typeOf(expr.Type, nil)
	case *ast.ArrayType:
		return s.typeOf(expr.Elt, nil)
	case *ast.StarExpr:
		return s.typeOf(expr.X, variables)
	case *ast.UnaryExpr:
		return s.typeOf(expr.X, variables)
	case *ast.ParenExpr:
		return s.typeOf(expr.X, variables)
	case *ast.IndexExpr:
		return s.typeOf(expr.X, variables)
	}
	return typeName{}
}
