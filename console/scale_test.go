package console_test

import (
	"testing"

	"github.com/modulith/modulith/internal/search/tables"
	"github.com/modulith/modulith/internal/servers/postgres"
	"github.com/modulith/modulith/internal/store"
)

// BenchmarkPages times each page on 5 million archived and 1 million incomplete
// rows. A filter that matches nothing is a list's worst case.
//
//	go test ./console -run '^$' -bench Pages -benchtime 3x
func BenchmarkPages(b *testing.B) {
	s := tables.New(b, postgres.Pgx)
	s.Fill()
	s.Listener(store.Subscription{Name: "reports.idle", Events: []string{tables.Issued}})
	for _, page := range [][2]string{
		{"overview", "?span=24h"},
		{"blocked", "?view=blocked"},
		{"blocked/key", "?view=blocked&key=customer-7"},
		{"publications", "?view=publications"},
		{"publications/key", "?view=publications&key=customer-7"},
		{"publications/no_match", "?view=publications&state=failed"},
		{"archive", "?view=archive"},
		{"archive/key", "?view=archive&key=customer-7"},
		{"archive/age", "?view=archive&older_than=20d"},
		{"archive/no_match", "?view=archive&listener=reports.idle"},
		{"archive/misspelt", "?view=archive&event=billing.InvoiceIsued"},
		{"event/archived", "?view=event&id=2500000"},
		{"event/incomplete", "?view=event&id=5000001"},
		{"confirm/resubmit", "?view=confirm&action=resubmit&state=dead"},
		{"confirm/discard", "?view=confirm&action=discard&listener=mail.send"},
		{"modules", "?view=modules"},
	} {
		b.Run(page[0], func(b *testing.B) {
			r := rigOn(b, s)
			for b.Loop() {
				r.get(ok, page[1])
			}
		})
	}
}
