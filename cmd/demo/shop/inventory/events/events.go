// Package events is what the inventory module tells the others.
package events

import "time"

// StockReserved means that an order's goods are set aside, at this price.
type StockReserved struct {
	OrderID     int64  `json:"orderId" event:"key"`
	SKU         string `json:"sku"`
	AmountCents int64  `json:"amountCents"`
}

// OutOfStock means that an order can't be filled.
type OutOfStock struct {
	OrderID int64 `json:"orderId" event:"key"`
}

// RestockDue is published every morning, once however many instances run.
type RestockDue struct {
	At time.Time `json:"at"`
}
