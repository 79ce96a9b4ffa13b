package catalog_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
)

// purchase is about 250 bytes of JSON.
type purchase[Amount any] struct {
	ID          int64  `json:"id"`
	Customer    string `json:"customer" event:"key"`
	SKU         string `json:"sku"`
	Quantity    int    `json:"quantity"`
	AmountCents Amount `json:"amountCents"`
	Currency    string `json:"currency"`
	PlacedAt    int64  `json:"placedAt"`
	Address     string `json:"address"`
}

const purchaseFields = `"id":123456,"customer":"customer-456","sku":"SKU-3456","quantity":4,"amountCents":33556,"currency":"EUR",` +
	`"placedAt":1798895781000000,"address":"156 Harbour Road, Building C, third floor, goods entrance at the back of the yard, 20457 Hamburg, Germany"`

func BenchmarkEncode(b *testing.B) {
	event, value := eventOf[purchase[int64]](b), &purchase[int64]{}
	require.NoError(b, json.Unmarshal([]byte("{"+purchaseFields+"}"), value))
	b.ReportAllocs()
	for b.Loop() {
		if _, _, err := event.Encode(value); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkDecode(b *testing.B) {
	b.Run("exact", benchmarkDecode[purchase[int64]]("{"+purchaseFields+"}"))
	b.Run("json.Number", benchmarkDecode[purchase[json.Number]]("{"+purchaseFields+"}"))
	b.Run("unknown field", benchmarkDecode[purchase[int64]]("{"+purchaseFields+`,"note":""}`))
}

func benchmarkDecode[T any](text string) func(*testing.B) {
	return func(b *testing.B) {
		event, payload := eventOf[T](b), []byte(text)
		b.ReportAllocs()
		for b.Loop() {
			if _, err := event.Decode(payload, 1, ""); err != nil {
				b.Fatal(err)
			}
		}
	}
}
