package inbox

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/modulith/modulith/externalize"
	"github.com/modulith/modulith/externalize/debezium"
	"github.com/modulith/modulith/internal/store"
)

// headers is what a record says about itself.
type headers struct {
	id      uuid.UUID // Nil if it has none
	event   string    // empty if it has none
	version int
}

// parseHeaders returns the id even with an error, so that a rejected record keeps it.
func parseHeaders(consumer string, all map[string]string, messageUUID string) (headers, error) {
	h := headers{id: parseID(consumer, header(all, externalize.HeaderID)), event: header(all, externalize.HeaderEvent), version: 1}
	if h.id == uuid.Nil {
		h.id = parseID(consumer, messageUUID)
	}
	if text := header(all, externalize.HeaderVersion); text != "" {
		version, err := strconv.ParseInt(text, 10, 32)
		if err != nil || version < 1 {
			return h, fmt.Errorf("its %s header is %.20q; the producer must send a whole number from 1", externalize.HeaderVersion, text)
		}
		h.version = int(version)
	}
	return h, nil
}

// header returns a header's text, as any of Kafka Connect's header converters
// writes it: bare, as a JSON value, or as the payload beside a schema.
func header(all map[string]string, name string) string {
	text := strings.TrimSpace(all[name])
	var envelope struct{ Payload json.RawMessage }
	if strings.HasPrefix(text, "{") && json.Unmarshal([]byte(text), &envelope) == nil {
		text = cmp.Or(string(envelope.Payload), text)
	}
	var unquoted string
	if (text == "null" || strings.HasPrefix(text, `"`)) && json.Unmarshal([]byte(text), &unquoted) == nil {
		return strings.TrimSpace(unquoted)
	}
	return text
}

// unfold returns a record's headers with those that came folded into one through Debezium's outbox.
func unfold(all map[string]string) map[string]string {
	more, _ := store.DecodeMetadata(all[debezium.HeaderMore])
	if more == nil {
		return all
	}
	for name, value := range all {
		more[name] = cmp.Or(more[name], value) // the router sends an empty header for each empty column
	}
	return more
}

// parseID returns Nil for a blank id. One that is no UUID, such as "42", is
// unique only within its source, so the consumer's name goes into its hash.
func parseID(consumer, text string) uuid.UUID {
	if text = strings.TrimSpace(text); text == "" {
		return uuid.Nil
	}
	// Parse ignores the first and last byte of any text of the length of "{uuid}".
	if id, err := uuid.Parse(text); err == nil && (len(text) != 38 || text[0] == '{' && text[37] == '}') {
		return id
	}
	return uuid.NewSHA1(uuid.NameSpaceURL, []byte("inbox:"+consumer+":"+text))
}
