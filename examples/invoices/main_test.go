package main

import (
	"context"
	"log"
	"os"

	"github.com/modulith/modulith/internal/servers/postgres"
)

func Example() {
	server, err := postgres.Start(context.Background(), postgres.Options{Private: true})
	if err == nil {
		err = os.Setenv("DATABASE_URL", server.URL)
	}
	if err != nil {
		log.Fatal(err)
	}
	main()
	if err := server.Stop(); err != nil {
		log.Fatal(err)
	}
	// Output: mailed invoice 1
}
