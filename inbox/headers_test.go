package inbox

import (
	"encoding/json"
	"net/url"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const someID = "0198c0de-7c3e-7a11-8f00-5b1e2a9d4c77"

func TestEverySpellingOfAnIDIsTheSameID(t *testing.T) {
	for _, text := range []string{
		someID, " " + strings.ToUpper(someID), "{" + someID + "}", "urn:uuid:" + someID, `"` + someID + `"`,
		`{"schema":{"type":"string"},"payload":"` + someID + `"}`,
	} {
		h, err := parseHeaders("c", map[string]string{"id": text}, "other")
		require.NoError(t, err)
		assert.Equal(t, someID, h.id.String(), text)
	}
}

func TestIDsThatOnlyContainAUUIDStayApart(t *testing.T) {
	assert.NotEqual(t, parseID("c", "a"+someID+"1"), parseID("c", "a"+someID+"2"))
}

func TestAnEmptyIDGivesWayToTheMessagesUUID(t *testing.T) {
	for _, text := range []string{"", " ", "null", `""`, uuid.Nil.String(), `{"payload":null}`} {
		h, err := parseHeaders("c", map[string]string{"id": text}, someID)
		require.NoError(t, err)
		assert.Equal(t, someID, h.id.String(), text)
	}
}

func FuzzHeaders(f *testing.F) {
	f.Add(someID, "billing.InvoiceIssued", "1")
	f.Add(`"42"`, `{"payload":"a.B"}`, `{"payload":2}`)
	f.Add("\xff\x00", `"\ud800"`, "-1")
	f.Add("{", "null", "99999999999999999999")
	f.Fuzz(func(t *testing.T, id, name, version string) {
		h, err := parseHeaders("c", map[string]string{"id": id, "event-name": name, "event-version": version}, "fallback")
		require.NotEqual(t, uuid.Nil, h.id)
		require.Positive(t, h.version)
		if err != nil {
			require.Less(t, len(err.Error()), 400)
			require.True(t, utf8.ValidString(err.Error()))
		}
		require.Equal(t, id, unfold(map[string]string{"x": id, "more-headers": "x=&y=" + url.QueryEscape(name)})["x"])
		unfold(map[string]string{"more-headers": version})

		padded, _ := parseHeaders("c", map[string]string{"id": " " + id + "\n", "event-name": "\t" + name, "event-version": version + " "}, "fallback")
		require.Equal(t, h, padded)

		if bare := strings.TrimSpace(id); utf8.ValidString(id) && bare != "null" && !strings.ContainsAny(bare, `"{`) {
			quoted, err := json.Marshal(id)
			require.NoError(t, err)
			converted, _ := parseHeaders("c", map[string]string{"id": string(quoted)}, "fallback")
			require.Equal(t, h.id, converted.id)
		}
	})
}
