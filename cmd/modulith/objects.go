package main

import (
	"encoding/json"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/modulith/modulith/registry"
)

// content is a key and a payload in JSON. What JSON can't hold exactly comes in base64.
type content struct {
	Key           string          `json:"key,omitempty"`
	KeyBase64     []byte          `json:"keyBase64,omitempty"`
	Payload       json.RawMessage `json:"payload,omitempty"`
	PayloadBase64 []byte          `json:"payloadBase64,omitempty"`
}

func contentOf(key string, payload []byte) (c content) {
	if utf8.ValidString(key) {
		c.Key = key
	} else {
		c.KeyBase64 = []byte(key)
	}
	if isJSON(payload) {
		c.Payload = payload
	} else {
		c.PayloadBase64 = payload
	}
	return c
}

func isJSON(payload []byte) bool { return json.Valid(payload) && utf8.Valid(payload) }

// publication is a registry.Publication in JSON.
type publication struct {
	ID       int64          `json:"id"`
	State    registry.State `json:"state"`
	Listener string         `json:"listener"`
	EventID  uuid.UUID      `json:"eventId"`
	Event    string         `json:"event"`
	Version  int            `json:"version"`
	content
	Size          int               `json:"size"`
	Metadata      map[string]string `json:"metadata,omitempty"`
	PublishedAt   time.Time         `json:"publishedAt"`
	Attempts      int               `json:"attempts"`
	Hold          string            `json:"hold,omitempty"`
	DueAt         time.Time         `json:"dueAt,omitzero"`
	FirstFailedAt time.Time         `json:"firstFailedAt,omitzero"`
	LastFailedAt  time.Time         `json:"lastFailedAt,omitzero"`
	LastError     string            `json:"lastError,omitempty"`
	CompletedAt   time.Time         `json:"completedAt,omitzero"`
	DiscardedAt   time.Time         `json:"discardedAt,omitzero"`
	Reason        string            `json:"reason,omitempty"`
	DiscardedBy   string            `json:"discardedBy,omitempty"`
}

func publicationOf(p registry.Publication) publication {
	return publication{
		ID: p.ID, State: p.State, Listener: p.Listener, EventID: p.EventID, Event: p.Event, Version: p.Version,
		content: contentOf(p.Key, p.Payload), Size: p.Size, Metadata: p.Metadata, PublishedAt: p.PublishedAt, Attempts: p.Attempts,
		Hold: p.Hold, DueAt: p.DueAt, FirstFailedAt: p.FirstFailedAt, LastFailedAt: p.LastFailedAt, LastError: p.LastError,
		CompletedAt: p.CompletedAt, DiscardedAt: p.DiscardedAt, Reason: p.Reason, DiscardedBy: p.DiscardedBy,
	}
}

func publicationObject(p registry.Publication) any { return publicationOf(p) }
