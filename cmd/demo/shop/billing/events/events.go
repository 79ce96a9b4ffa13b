// Package events is what the billing module tells the others.
package events

// InvoiceIssued also goes to the Kafka topic "invoices", keyed by its number.
type InvoiceIssued struct {
	_           struct{} `externalize:"invoices"`
	InvoiceID   int64    `json:"invoiceId" event:"key"`
	SKU         string   `json:"sku"`
	AmountCents int64    `json:"amountCents"`
}

// PaymentReceived means that an order was paid in time.
type PaymentReceived struct {
	OrderID int64 `json:"orderId" event:"key"`
}

// PaymentOverdue means that it wasn't. An order never gets both.
type PaymentOverdue struct {
	OrderID int64 `json:"orderId" event:"key"`
}
