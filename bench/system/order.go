package system

import (
	"strconv"
	"time"
)

// Order is the event: about 250 bytes of JSON, keyed by customer.
type Order struct {
	ID          int64  `json:"id"`
	Customer    string `event:"key"        json:"customer"`
	SKU         string `json:"sku"`
	Quantity    int    `json:"quantity"`
	AmountCents int64  `json:"amountCents"`
	Currency    string `json:"currency"`
	PlacedAt    int64  `json:"placedAt"` // in microseconds since 1970
	Address     string `json:"address"`
}

func newOrder(id int64, keys int) Order {
	key := id
	if keys > 0 {
		key %= int64(keys)
	}
	return Order{
		ID:          id,
		Customer:    "customer-" + strconv.FormatInt(key, 10),
		SKU:         "SKU-" + strconv.FormatInt(id%5000, 10),
		Quantity:    int(id%9) + 1,
		AmountCents: 100 + id%90000,
		Currency:    "EUR",
		PlacedAt:    time.Now().UnixMicro(),
		Address: strconv.FormatInt(id%900, 10) +
			" Harbour Road, Building C, third floor, goods entrance at the back of the yard, 20457 Hamburg, Germany",
	}
}

// orders returns the backlog's events from position first, at most n of them.
func (b Backlog) orders(first, n int) []Order {
	n = min(n, b.Stuck+b.Events-first)
	orders := make([]Order, n)
	for i := range orders {
		orders[i] = newOrder(int64(first+i), b.Keys)
		if first+i < b.Stuck {
			orders[i].Customer = StuckKey
		}
	}
	return orders
}

// entries returns the arguments of insertEntries.
func entries(orders []Order) (ids, amounts []int64) {
	ids, amounts = make([]int64, len(orders)), make([]int64, len(orders))
	for i, order := range orders {
		ids[i], amounts[i] = order.ID, order.AmountCents
	}
	return ids, amounts
}
