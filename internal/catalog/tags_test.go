package catalog

import (
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTagsAreReadAsPeopleTypeThem(t *testing.T) {
	for text, want := range map[string]fieldTag{
		``:                              {},
		`json:"key" env:"key" db:"key"`: {},
		`json:"id" event:"key"`:         {key: true},
		`  Event:" KEY "  `:             {key: true},
		`json:"id"event:"key"`:          {key: true},
		`Externalize:" Orders.v1 "`:     {topic: "Orders.v1"},
	} {
		got, err := parseTag(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
}

func TestMalformedAndMisspeltTagsAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		`event: "key"`:                    "malformed",
		`event:key`:                       "malformed",
		`json:"id",event:"key"`:           "malformed",
		`event:"\q"`:                      "malformed",
		`event:"id"`:                      `write event:"key"`,
		`evnet:"key"`:                     `write event:"key"`,
		`externalise:"orders"`:            `write externalize:"orders"`,
		`externalized:"orders"`:           `write externalize:"orders"`,
		`externalize:""`:                  "bad topic",
		`externalize:".."`:                "bad topic",
		`externalize:"my orders"`:         "bad topic",
		`externalize:"orders::#{id}"`:     "give the topic alone",
		`externalize:"a" externalize:"b"`: "two externalize tags",

		`externalize:"` + strings.Repeat("a", 250) + `"`: "bad topic",
	} {
		_, err := parseTag(text)
		assert.ErrorContains(t, err, want, text)
	}
}

// FuzzParseTag holds the parser against reflect: a tag that it accepts is never missed.
func FuzzParseTag(f *testing.F) {
	for _, seed := range []string{`json:"id,omitempty" event:"key"`, `externalize:"a.b"`, `a:"\"" event:" Key"`, `event: "key`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		tag, err := parseTag(text)
		if err != nil {
			return
		}
		if _, ok := reflect.StructTag(text).Lookup("event"); ok {
			assert.True(t, tag.key)
		}
		if topic, ok := reflect.StructTag(text).Lookup("externalize"); ok {
			assert.Equal(t, strings.TrimSpace(topic), tag.topic)
			assert.NoError(t, CheckTopic(tag.topic))
		}
	})
}
