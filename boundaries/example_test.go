package boundaries_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/modulith/modulith/boundaries"
)

func TestModulesKeepToTheirBoundaries(t *testing.T) {
	boundaries.Verify(t, "./testdata/app")
}

func ExampleCheck() {
	report, err := boundaries.Check(context.Background(), "./testdata/shop")
	if err != nil {
		fmt.Println(err)
		return
	}
	for _, violation := range report.Violations {
		fmt.Println(violation)
	}
	// Output:
	// testdata/shop/orders/orders.go:4: module "orders" imports "billing/ledger", which is private to "billing"; use that module's root or events package, or mark this one //modulith:public
}
