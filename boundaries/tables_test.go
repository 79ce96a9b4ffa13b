package boundaries_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/uptrace/bun"
	"github.com/uptrace/bun/dialect/pgdialect"
)

const useBun = "import \"github.com/uptrace/bun\"\n"

// quoted lets a test write a tag's backquotes as '.
func quoted(lines ...string) string { return strings.ReplaceAll(strings.Join(lines, "\n"), "'", "`") }

func TestTablesAreNamedAsBunNamesThem(t *testing.T) {
	type (
		OrderLine  struct{}
		Person     struct{}
		HTTPStatus struct{}
		userID     struct{}
		PlanB      struct{}
		V2Category struct{}
	)
	want := map[string]reflect.Type{}
	for _, model := range []any{OrderLine{}, Person{}, HTTPStatus{}, userID{}, PlanB{}, V2Category{}} {
		want[reflect.TypeOf(model).Name()+" struct{ bun.BaseModel }"] = reflect.TypeOf(model)
	}
	for i, tag := range []string{`table:a`, `b,alias:x`, `alias:x,table:s.c`, `table:"D"`, `select:(select 1, 2),table:e`} {
		tag = fmt.Sprintf("bun:%q", tag)
		want[fmt.Sprintf("T%d struct{ bun.BaseModel `%s` }", i, tag)] = reflect.StructOf([]reflect.StructField{
			{Name: "BaseModel", Type: reflect.TypeFor[bun.BaseModel](), Tag: reflect.StructTag(tag), Anonymous: true},
		})
	}
	source, tables := useBun, []string{}
	for declaration, model := range want {
		source += "type " + declaration + "\n"
		tables = append(tables, pgdialect.New().Tables().Get(model).Name)
	}

	report, _ := check(t, files{"a/a.go": source, "b/a.go": source})

	require.Len(t, report.Violations, len(tables))
	for i, table := range tables {
		assert.Contains(t, report.Violations[i].Message, fmt.Sprintf(`module "b" claims table %q, as "a" does (a/a.go:%d)`, table, i+3))
	}
}

func TestEveryWayToClaimAnotherModulesTableIsReported(t *testing.T) {
	app := files{
		"billing/a.go": useBun + quoted(
			`type Invoice struct{ bun.BaseModel 'bun:"table:invoices"' }`,
			`type Base struct{ ID int 'bun:",pk"' }`,
			`type Payment struct{ Base }`,
			`type Refund struct{ Base }`,
			`type RefundView struct{ Refund }`,
			`func f() { q.Model(&Refund{}) }`,
		),
	}
	var want []string
	for i, claim := range []string{
		`type Bill struct{ orm.BaseModel 'bun:"table:public.invoices"' }`,
		`type Payment struct{ ID int 'bun:"id,pk"' }`,
		`type Refund struct{ orm.BaseModel }`,
		`type More struct{ billing.Invoice 'bun:",extend"' }`,
		`type Copy billing.Invoice`,
		`var row struct{ orm.BaseModel 'bun:"invoices"' }`,
		`func a() { q.Model((*billing.Invoice)(nil)) }`,
		`func b() { var all []*billing.Payment; q.Model(&all) }`,
		`func c(in *billing.Invoice) { q.Model(in) }`,
		`func d() { in := new(billing.Invoice); q.Model(in) }`,
		`func e() { var in = billing.Invoice{}; q.Model(&in) }`,
	} {
		name := fmt.Sprintf("orders/f%02d.go", i)
		app[name] = quoted(`import ("app/billing"; orm "github.com/uptrace/bun")`, claim)
		want = append(want, name+":3 shared-table")
	}

	_, found := check(t, app)

	assert.Equal(t, want, found)
}

func TestStructsThatShareNoTableAreLeftAlone(t *testing.T) {
	shared := quoted(
		`type Base struct{ bun.BaseModel; ID int 'bun:",pk"' }`,
		`type Config struct{ Name string 'bun:"name"' }`,
		`type Loop struct{ *Loop 'bun:",extend"' }`,
		"",
	)
	_, found := check(t, files{
		"a/a.go":      useBun + shared + quoted(`type Item struct{ Base }`, `type Line struct{ bun.BaseModel 'bun:"table:a.lines"' }`),
		"a/deep/a.go": useBun + `type Item struct{ bun.BaseModel }`,
		"b/a.go": useBun + `import "app/a"` + "\n" + shared + quoted(
			`type Order struct{ Base; Item a.Item }`,
			`type Line struct{ bun.BaseModel 'bun:"table:b.lines"' }`,
			`func f(item a.Item) { show(item); { item := load(); q.Model(item) } }`,
		),
	})

	assert.Empty(t, found)
}
