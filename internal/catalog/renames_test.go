package catalog_test

import (
	"fmt"
	"reflect"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/modulith/modulith/internal/catalog"
)

// reread writes a value as one build, and reads it as another.
func reread(t *testing.T, writer, reader *catalog.Event, pointer any) error {
	t.Helper()
	_, payload, err := writer.Encode(pointer)
	require.NoError(t, err)
	_, err = reader.Decode(payload, 1, writer.Optional)
	return err
}

func TestARenamedFieldIsUndecodable(t *testing.T) {
	type before struct{ Lines []struct{ Cents int } }
	type after struct{ Lines []struct{ Amount int } }

	err := reread(t, eventOf[before](t), eventOf[after](t), &before{[]struct{ Cents int }{{5}}})

	require.ErrorIs(t, err, catalog.ErrUndecodable)
	assert.ErrorContains(t, err, `shop.E version 1: field "lines" lacks "Amount" and there is an unknown field`)
}

func TestAFieldThatMovedToAnotherObjectIsUndecodable(t *testing.T) {
	type before struct{ Line struct{ ID, Cents int } }
	type after struct {
		Cents int
		Line  struct{ ID int }
	}

	require.ErrorIs(t, reread(t, eventOf[before](t), eventOf[after](t), &before{}), catalog.ErrUndecodable)
	require.ErrorIs(t, reread(t, eventOf[after](t), eventOf[before](t), &after{}), catalog.ErrUndecodable)
}

func TestARemovedFieldMayHoldAnyNumber(t *testing.T) {
	type reader struct{ Inner placed }
	got, err := eventOf[reader](t).Decode([]byte(`{"inner":{"id":1,"removed":1e999}}`), 1, "")

	require.NoError(t, err)
	assert.Equal(t, &reader{Inner: placed{1}}, got)
}

func TestOmittedFieldsAreKnownAtEveryDepthOfARecursiveType(t *testing.T) {
	type Extra struct{ Gift bool }
	type writer struct {
		*Extra
		Note     string `json:"a.b=,omitzero"`
		Removed  int
		Children []writer
	}
	type reader struct {
		Gift     bool
		Note     string `json:"A.b="`
		Children []reader
	}
	event := eventOf[writer](t)
	tree := &writer{Children: []writer{{Children: []writer{{}}}}}

	assert.Equal(t, "gift,a%2Eb%3D,children=", event.Optional, "the list is stored, so its format must not change")
	assert.NoError(t, reread(t, event, eventOf[reader](t), tree))
}

// field is one of the names F0 to F3, as a build may have it.
type field struct{ Declared, OmitEmpty, Set bool }

// build makes an event, and a value of it, with the fields inside the given containers.
func build(t *testing.T, fields [4]field, containers []string) (*catalog.Event, any) {
	t.Helper()
	var declared []reflect.StructField
	for i, f := range fields {
		tag := map[bool]reflect.StructTag{true: `json:",omitempty"`}[f.OmitEmpty]
		if f.Declared {
			declared = append(declared, reflect.StructField{Name: fmt.Sprint("F", i), Type: reflect.TypeFor[int](), Tag: tag})
		}
	}
	v := reflect.New(reflect.StructOf(declared)).Elem()
	for i, f := range fields {
		if f.Declared && f.Set {
			v.FieldByName(fmt.Sprint("F", i)).SetInt(1)
		}
	}
	for _, container := range slices.Concat(containers, []string{"struct"}) {
		inner := v
		switch container {
		case "slice":
			v = reflect.Append(reflect.Zero(reflect.SliceOf(inner.Type())), inner)
		case "map":
			v = reflect.MakeMap(reflect.MapOf(reflect.TypeFor[string](), inner.Type()))
			v.SetMapIndex(reflect.ValueOf("k"), inner)
		case "pointer":
			v = reflect.New(inner.Type())
			v.Elem().Set(inner)
		default:
			v = reflect.New(reflect.StructOf([]reflect.StructField{{Name: "In", Type: inner.Type()}})).Elem()
			v.Field(0).Set(inner)
		}
	}
	return mustCatalog(t, catalog.Declared{Module: "shop", Declaration: catalog.Declare(v.Type(), "E")}).All()[0], v.Addr().Interface()
}

func TestAPayloadIsRefusedExactlyWhenAStoredFieldIsLostAndAnotherIsNew(t *testing.T) {
	type change struct {
		writer, reader [4]field
		containers     []string
	}
	fields := rapid.Make[[4]field]()
	containers := rapid.SliceOfN(rapid.SampledFrom([]string{"slice", "map", "pointer", "struct"}), 0, 4)
	forSeeds(rapid.Custom(func(t *rapid.T) change {
		return change{fields.Draw(t, "writer"), fields.Draw(t, "reader"), containers.Draw(t, "containers")}
	}), func(c change) {
		var lost, added bool
		for i, w := range c.writer {
			lost = lost || w.Declared && (w.Set || !w.OmitEmpty) && !c.reader[i].Declared
			added = added || !w.Declared && c.reader[i].Declared
		}
		writer, value := build(t, c.writer, c.containers)
		reader, _ := build(t, c.reader, c.containers)

		err := reread(t, writer, reader, value)

		require.Equal(t, lost && added, err != nil, "%+v: %v", c, err)
	})
}
