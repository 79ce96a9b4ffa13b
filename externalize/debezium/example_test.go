package debezium_test

import (
	"fmt"
	"log"

	"github.com/uptrace/bun"

	"github.com/modulith/modulith"
	"github.com/modulith/modulith/externalize/debezium"
)

func ExampleOutbox() {
	var db *bun.DB // the application's

	bus := modulith.New(db, modulith.Config{Externalize: debezium.Outbox(debezium.Config{})})

	fmt.Println(bus.Module("billing").Name()) // modules declare and publish as ever
	// Output: billing
}

func ExampleConnector() {
	settings, err := debezium.Connector("shop", debezium.Config{})
	if err != nil {
		log.Fatal(err)
	}
	settings["database.hostname"] = "db.internal" // and port, dbname, user and password

	fmt.Printf("PUT /connectors/%s/config\n", settings["name"])
	// Output: PUT /connectors/shop_outbox/config
}
