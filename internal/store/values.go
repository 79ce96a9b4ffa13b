package store

import (
	"database/sql"
	"encoding/hex"
	"hash/fnv"
	"net/url"
	"strconv"
	"strings"

	"github.com/google/uuid"
)

// Shards is a set of the 64 shards that a listener's keys are spread over.
type Shards uint64

// AllShards holds every shard.
const AllShards = ^Shards(0)

// Has reports whether the set holds a shard.
func (s Shards) Has(shard int) bool { return s&(1<<shard) != 0 }

// Shard returns the shard of a key. Events without one are spread by their id.
// It is part of the stored format.
func Shard(key string, eventID uuid.UUID) int {
	if key == "" {
		return int(eventID[15] & 63)
	}
	h := fnv.New64a()
	_, _ = h.Write([]byte(key))
	return int(h.Sum64() * 0x9e3779b97f4a7c15 >> 58)
}

// Key returns a key as a statement's argument: NULL if there is none.
func Key(key string) []byte {
	if key == "" {
		return nil
	}
	return []byte(key)
}

// OptionalFields names the metadata entry that lists the fields which the
// payload's writer may have omitted. It is not shown to handlers.
const OptionalFields = "modulith-optional"

// Origin names the last metadata entry of a replayed row: the id of the row that first gave
// its event a place in the order. It is not shown to handlers either.
const Origin = "modulith-origin"

// EncodeMetadata returns metadata as it is stored. Any bytes survive it.
func EncodeMetadata(metadata map[string]string) string {
	if len(metadata) == 0 {
		return ""
	}
	values := make(url.Values, len(metadata))
	for name, value := range metadata {
		values.Set(name, value)
	}
	return values.Encode()
}

// WithOptionalFields adds the OptionalFields entry, if there is one, to stored metadata.
func WithOptionalFields(stored, optional string) string {
	if optional == "" {
		return stored
	}
	return strings.TrimPrefix(stored+"&"+OptionalFields+"="+url.QueryEscape(optional), "&")
}

// DecodeMetadata returns stored metadata, and apart from it the OptionalFields entry.
func DecodeMetadata(stored string) (metadata map[string]string, optional string) {
	if stored == "" {
		return nil, ""
	}
	values, _ := url.ParseQuery(stored) // of text that was edited by hand, keep what parses
	metadata = make(map[string]string, len(values))
	for name := range values {
		metadata[name] = values.Get(name)
	}
	delete(metadata, OptionalFields)
	delete(metadata, Origin)
	return metadata, values.Get(OptionalFields)
}

const maxText = 8 << 10

// CleanText makes an error's text storable: valid UTF-8, without NUL, and at most 8 KiB.
func CleanText(text string) string {
	if len(text) > maxText {
		text = text[:maxText] + "…"
	}
	return strings.ReplaceAll(strings.ToValidUTF8(text, "\uFFFD"), "\x00", "\uFFFD")
}

// array returns an array literal of items.
func array[T any](items []T, appendItem func([]byte, T) []byte) string {
	b := append(make([]byte, 0, 2+8*len(items)), '{')
	for i, item := range items {
		if i > 0 {
			b = append(b, ',')
		}
		b = appendItem(b, item)
	}
	return string(append(b, '}'))
}

// Ints returns an array literal of integers.
func Ints[T ~int | ~int64 | ~uint64](items []T) string { return array(items, appendInt) }

func appendInt[T ~int | ~int64 | ~uint64](b []byte, n T) []byte {
	return strconv.AppendInt(b, int64(n), 10)
}

func appendKey(b []byte, key string) []byte {
	if key == "" {
		return append(b, "NULL"...)
	}
	return append(hex.AppendEncode(append(b, `"\\x`...), []byte(key)), '"')
}

func appendText(b []byte, text string) []byte {
	b = append(b, '"')
	for i := range len(text) {
		if text[i] == '"' || text[i] == '\\' {
			b = append(b, '\\')
		}
		b = append(b, text[i])
	}
	return append(b, '"')
}

// Scan reads a bitmap that PostgreSQL keeps as a signed number.
func (s *Shards) Scan(value any) error {
	var n sql.NullInt64
	err := n.Scan(value)
	*s = Shards(n.Int64)
	return err
}

func (s Shards) argument() int64 { return int64(s) }
