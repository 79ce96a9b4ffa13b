// Package events is what the orders module tells the others.
package events

// OrderEvent is any event of this package. A listener of this type gets each
// order's events in the order in which they happened.
type OrderEvent interface{ About() Order }

// Order is the part that these events share.
type Order struct {
	OrderID  int64  `json:"orderId" event:"key"`
	Email    string `json:"email"`
	SKU      string `json:"sku"`
	Quantity int    `json:"quantity"`
}

// About implements OrderEvent.
func (o Order) About() Order { return o }

// OrderPlaced starts the saga.
type OrderPlaced struct{ Order }

// OrderPaid means that the order can be shipped.
type OrderPaid struct{ Order }

// OrderShipped ends the saga well.
type OrderShipped struct {
	Order
	Tracking string `json:"tracking"`
}

// OrderCancelled ends the saga, and asks each module to undo its part.
type OrderCancelled struct {
	Order
	Reason string `json:"reason"`
}
