package console_test

import (
	"fmt"
	"net/http"
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/modulith/modulith/console"
)

func TestResubmitMakesOneDeadPublicationDue(t *testing.T) {
	r := newRig(t)
	id := r.One("a", dead)
	r.One("b", dead)

	response := r.post(r.find(r.get(ok, "?view=blocked"), `method="post" action="([^"]*)"`), nil)
	require.Equal(t, http.StatusSeeOther, response.Code)
	assert.Regexp(t, `Blocked keys .* Resubmitted 1 publication\.`, text(r.get(ok, response.Header().Get("Location"))))
	assert.Equal(t, []int64{id}, r.Ints(`SELECT id FROM {schema}.publication WHERE state = 'pending' AND due_at IS NOT NULL`))
}

func TestABulkResubmissionShowsItsCountFirst(t *testing.T) {
	r := newRig(t)
	r.One("a", failed)
	r.One("b", failed)
	r.One("c", dead)
	const due = `SELECT id FROM {schema}.publication WHERE due_at IS NOT NULL`

	confirmation := r.follow(r.get(ok, "?view=publications&listener=audit.record"), "Resubmit all")
	assert.Contains(t, confirmation, "Resubmit 2 publications?")
	assert.Contains(t, r.follow(confirmation, "Include the dead"), "Resubmit 3 publications?")
	assert.Empty(t, r.Ints(due))
	assert.Contains(t, r.submit(confirmation, ""), "Resubmitted 2 publications.")
	assert.Len(t, r.Ints(due), 2)
}

func TestABulkDiscardSparesWhatCameAfterItsCount(t *testing.T) {
	r := newRig(t)
	r.One("a", dead)
	r.One("a", "")
	other := r.One("b", "")

	confirmation := r.follow(r.get(ok, "?view=publications&key=a"), "Discard all")
	assert.Contains(t, confirmation, "Discard 2 publications?")
	later := r.One("a", "")
	assert.Contains(t, r.submit(confirmation, "test orders"), "Discarded 2 publications.")
	assert.Equal(t, []int64{other, later}, r.Owed())
	assert.Len(t, r.Ints(`SELECT id FROM {schema}.discarded WHERE reason = 'test orders'`), 2)
}

func TestADiscardRecordsWhoTheApplicationSaysActed(t *testing.T) {
	r := newRig(t)
	r.send(discardRequest(r.One("a", dead)))
	assert.Len(t, r.Ints(`SELECT id FROM {schema}.discarded WHERE discarded_by = session_user`), 1)

	actor := func(*http.Request) string { return "o'neil?\x00" }
	r.handler = console.New(r.DB, console.Config{Schema: r.Schema, MayRead: anyone, MayAct: anyone, Actor: actor})
	r.send(discardRequest(r.One("b", dead)))
	assert.Contains(t, text(r.get(ok, "?view=discarded&key=b")), "o'neil?\uFFFD")
}

func TestABulkDiscardByAgeSparesWhatAgedAfterItsCount(t *testing.T) {
	r := newRig(t)
	r.One("a", `published_at = now() - interval '2 hours'`)
	young := r.One("b", `published_at = now() - interval '30 minutes'`)

	confirmation := r.get(ok, "?view=confirm&action=discard&older_than=1h")
	r.SetClock("45 minutes")
	r.submit(confirmation, "stale")
	assert.Equal(t, []int64{young}, r.Owed())
}

func TestACarelessActionChangesNothing(t *testing.T) {
	r := newRig(t)
	id := r.One("a", failed)
	sure := url.Values{"reason": {"because"}, "as_of": {time.Now().Add(time.Hour).Format(time.RFC3339)}}
	for _, c := range []struct {
		link   string
		form   url.Values
		status int
		says   string
	}{
		{"?action=discard", sure, http.StatusBadRequest, "empty filter"},
		{"?action=resubmit&listener=+&key=+&state=&older_than=0", sure, http.StatusBadRequest, "empty filter"},
		{"?action=discard&state=failed&key=%zz", sure, http.StatusBadRequest, "can't be read"},
		{"?action=discard&state=failed&key=b&key=a", sure, http.StatusBadRequest, "more than once"},
		{"?action=discard&state=failed&lisener=mail.send", sure, http.StatusBadRequest, `"lisener"`},
		{"?action=discard&listener=audit.recrod", sure, http.StatusBadRequest, "Did you mean"},
		{"?action=discard&state=failed", url.Values{"reason": {"because"}}, http.StatusConflict, "Discard 1 publication?"},
		{fmt.Sprint("?action=discard&id=", id), url.Values{"reason": {" "}}, http.StatusBadRequest, "reason; give one"},
		{"?action=purge&state=failed", sure, http.StatusNotFound, "no such page"},
	} {
		response := r.post(c.link, c.form)
		assert.Equal(t, c.status, response.Code, c.link)
		assert.Contains(t, text(response.Body.String()), c.says, c.link)
	}
	r.get(ok, fmt.Sprint("?view=confirm&action=resubmit&id=", id))
	assert.Equal(t, []int64{id}, r.Ints(`SELECT id FROM {schema}.publication WHERE state = 'failed'`))
}

func TestAnActionLeadsBackOnlyIntoTheConsole(t *testing.T) {
	r := newRig(t)
	response := r.post(fmt.Sprint("?action=resubmit&back=//elsewhere.example/&id=", r.One("a", dead)), nil)
	assert.Equal(t, "?count=1&done=resubmit", response.Header().Get("Location"))
}
