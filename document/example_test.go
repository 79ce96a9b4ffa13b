package document_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/modulith/modulith"
	"github.com/modulith/modulith/document"
	"github.com/modulith/modulith/listener"
	"github.com/modulith/modulith/modules"
)

func TestTheDocumentsAreCurrent(t *testing.T) {
	bus := wire(nil) // the application's own wiring, with no database
	document.Check(t, "testdata/shop", bus, document.API("Shop", "2.1.0"))
}

func ExampleDiagram() {
	bus := modulith.New(nil, modulith.Config{})
	bus.Module("orders").Declare(modules.Event[OrderPlaced]("OrderPlaced"))
	bus.Module("mail").Listen(listener.On("confirm", func(context.Context, OrderPlaced) error { return nil }))

	fmt.Println(document.Diagram(bus))
	// Output:
	// flowchart TB
	//   m_orders["orders"]:::module
	//   e_orders__OrderPlaced(["OrderPlaced"])
	//   m_orders --- e_orders__OrderPlaced
	//   m_mail["mail"]:::module
	//   e_orders__OrderPlaced -->|"confirm"| m_mail
	//   classDef module stroke-width:3px,font-weight:bold
	//  <nil>
}
