// Package events is what the shipping module tells the others.
package events

// ParcelSent means that the carrier has taken an order's parcel.
type ParcelSent struct {
	OrderID  int64  `json:"orderId" event:"key"`
	Tracking string `json:"tracking"`
}
