package listener_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/modulith/modulith/listener"
)

func ExampleDelivery() {
	// Outside a handler, there is no delivery.
	fmt.Println(listener.Delivery(context.Background()).Attempt)
	// Output: 0
}

func ExamplePermanent() {
	errNoAddress := errors.New("the customer has no address")
	err := listener.Permanent(errNoAddress)
	fmt.Println(err, errors.Is(err, errNoAddress))
	// Output: the customer has no address true
}
