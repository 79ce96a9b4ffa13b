package catalog_test

import (
	"errors"
	"fmt"
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modulith/modulith/internal/catalog"
)

type invoice struct {
	_           struct{} `externalize:"invoices"`
	InvoiceID   int64    `json:"invoiceId" event:"key"`
	SKU         string   `json:"sku"`
	AmountCents int64    `json:"amountCents"`
}

type placed struct{ ID int }

func (placed) String() string { return "placed" }

type cancelled struct{ ID int }

func (*cancelled) String() string { return "cancelled" }

func declare[T any](name string, options ...catalog.Option) catalog.Declared {
	d := catalog.Declare(reflect.TypeFor[T](), name)
	for _, option := range options {
		option(&d)
	}
	return catalog.Declared{Module: "shop", Declaration: d}
}

func mustCatalog(t testing.TB, declared ...catalog.Declared) *catalog.Catalog {
	t.Helper()
	c, mistakes := catalog.New(declared)
	require.Empty(t, mistakes)
	return c
}

func eventOf[T any](t testing.TB, options ...catalog.Option) *catalog.Event {
	t.Helper()
	return mustCatalog(t, declare[T]("E", options...)).All()[0]
}

func mistakesOf(declared ...catalog.Declared) error {
	_, mistakes := catalog.New(declared)
	return errors.Join(mistakes...)
}

func mistakeOf[T any](options ...catalog.Option) error {
	return mistakesOf(declare[T]("E", options...))
}

func TestEventsAreFoundByNameFormerNameAndValue(t *testing.T) {
	c := mustCatalog(t, declare[*placed]("Placed"), declare[invoice]("Invoice", catalog.Formerly("Bill", "billing.Bill")))

	event := c.All()[0]
	assert.Equal(t, "shop.Invoice", event.Name)
	assert.Equal(t, "invoices", event.Topic)
	assert.Equal(t, 1, event.Version)
	assert.Equal(t, "application/json", event.Codec.ContentType())
	assert.Empty(t, event.Optional)
	for _, name := range []string{"shop.Invoice", "shop.Bill", "billing.Bill"} {
		assert.Same(t, event, c.Named(name), name)
	}
	assert.Nil(t, c.Named("Invoice"))
	for _, value := range []any{placed{1}, &placed{1}} {
		found, err := c.Of(value)
		require.NoError(t, err)
		assert.Equal(t, "shop.Placed", found.Name)
		assert.Equal(t, &placed{1}, found.Pointer(value))
	}
}

func TestValuesThatAreNoDeclaredEventAreRefused(t *testing.T) {
	c := mustCatalog(t, declare[placed]("Placed"))
	for want, value := range map[string]any{
		"got nil":                               nil,
		"nil *catalog_test.placed":              (*placed)(nil),
		"modules.Event[catalog_test.cancelled]": &cancelled{},
		"an argument of its own":                []placed{{}},
		"**catalog_test.placed":                 new(&placed{}),
	} {
		_, err := c.Of(value)
		require.ErrorIs(t, err, catalog.ErrUndeclared)
		assert.ErrorContains(t, err, want)
	}
}

func TestAHandlersTypeMayBeTheStructItsPointerOrAnInterface(t *testing.T) {
	c := mustCatalog(t, declare[placed]("Placed"), declare[cancelled]("Cancelled"), declare[invoice]("Invoice"))
	onPlaced, onCancelled := c.Named("shop.Placed"), c.Named("shop.Cancelled")

	assert.Equal(t, []*catalog.Event{onPlaced}, c.Matching(reflect.TypeFor[placed]()))
	assert.Equal(t, []*catalog.Event{onPlaced}, c.Matching(reflect.TypeFor[*placed]()))
	assert.Equal(t, []*catalog.Event{onCancelled, onPlaced}, c.Matching(reflect.TypeFor[fmt.Stringer]()))
	assert.Len(t, c.Matching(reflect.TypeFor[any]()), 3)
	assert.Empty(t, c.Matching(reflect.TypeFor[error]()))

	p := &placed{7}
	assert.Equal(t, placed{7}, catalog.As[placed](p))
	assert.Same(t, p, catalog.As[*placed](p))
	assert.Equal(t, placed{7}, catalog.As[fmt.Stringer](p))
	assert.Equal(t, &cancelled{7}, catalog.As[fmt.Stringer](&cancelled{7}))
}

func TestEachWiringMistakeNamesItsCause(t *testing.T) {
	id := func(p placed) int { return p.ID }
	same := func(p placed) placed { return p }
	v3 := catalog.Version(3)
	for want, err := range map[string]error{
		"the declaration is empty":      mistakesOf(catalog.Declared{Module: "shop"}),
		"type string is not a struct":   mistakeOf[string](),
		`bad name ""`:                   mistakesOf(declare[placed]("")),
		`bad name "shop.Placed"`:        mistakesOf(declare[placed]("shop.Placed")),
		`bad former name "a.b.c"`:       mistakeOf[placed](catalog.Formerly("a.b.c")),
		"declared for both":             mistakesOf(declare[placed]("A"), declare[cancelled]("A")),
		`already declared as "shop.A"`:  mistakesOf(declare[placed]("A"), declare[*placed]("B")),
		`stands for event "shop.B"`:     mistakesOf(declare[placed]("A", catalog.Formerly("B")), declare[cancelled]("B")),
		`"shop.Old" already stands for`: mistakesOf(declare[placed]("A", catalog.Formerly("Old")), declare[cancelled]("B", catalog.Formerly("Old"))),

		"bad Version(0)":                        mistakeOf[placed](catalog.Version(0)),
		"Version option is given twice":         mistakeOf[placed](v3, v3),
		"Codec option is nil":                   mistakeOf[placed](catalog.WithCodec(nil)),
		"Codec option is given twice":           mistakeOf[placed](catalog.WithCodec(catalog.JSON()), catalog.WithCodec(catalog.JSON())),
		"Key option is for catalog_test.placed": mistakeOf[cancelled](catalog.Key(id)),
		"Key option's function is nil":          mistakeOf[placed](catalog.Key[placed, int](nil)),
		"float64 can't be a key":                mistakeOf[placed](catalog.Key(func(placed) float64 { return 0 })),
		"field InvoiceID, a Key option":         mistakeOf[invoice](catalog.Key(func(invoice) int { return 0 })),

		"add Version(2)":                 mistakeOf[placed](catalog.Upcast(1, same)),
		"versions count from 1":          mistakeOf[placed](catalog.Upcast(0, same)),
		"2: its function is nil":         mistakeOf[placed](v3, catalog.Upcast[placed, placed](2, nil)),
		"2: it is given twice":           mistakeOf[placed](v3, catalog.Upcast(2, same), catalog.Upcast(2, same)),
		"take a struct":                  mistakeOf[placed](v3, catalog.Upcast(2, func(string) placed { return placed{} })),
		"add Upcast(2, ...)":             mistakeOf[placed](v3, catalog.Upcast(1, same)),
		"return catalog_test.cancelled,": mistakeOf[cancelled](v3, catalog.Upcast(2, same)),
		"which the Upcast from version":  mistakeOf[placed](v3, catalog.Upcast(1, same), catalog.Upcast(2, func(cancelled) placed { return placed{} })),
		"2: JSON can't bring back":       mistakeOf[placed](v3, catalog.Upcast(2, func(struct{ A any }) placed { return placed{} })),
	} {
		assert.ErrorContains(t, err, want)
	}
}

func TestAllMistakesAreReportedAndTheCatalogStaysUsable(t *testing.T) {
	c, mistakes := catalog.New([]catalog.Declared{declare[placed]("two words", catalog.Version(-1)), declare[int]("Int")})

	assert.Len(t, mistakes, 3)
	assert.Len(t, c.Matching(reflect.TypeFor[placed]()), 1)
}
