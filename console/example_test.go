package console_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/uptrace/bun"

	"github.com/modulith/modulith/console"
)

func ExampleNew() {
	var db *bun.DB
	roleOf := func(*http.Request) string { return "" } // stands for the application's own login
	mux := http.NewServeMux()

	mux.Handle("/ops/events/", console.New(db, console.Config{
		Hosts:   []string{"shop.example.com"},
		MayRead: func(r *http.Request) bool { return roleOf(r) == "support" || roleOf(r) == "operator" },
		MayAct:  func(r *http.Request) bool { return roleOf(r) == "operator" },
	}))

	response := httptest.NewRecorder()
	mux.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "https://shop.example.com/ops/events/", nil))
	fmt.Print(response.Code, " ", response.Body)
	// Output: 403 You may not read the console.
}
