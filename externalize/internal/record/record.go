// Package record turns events into outgoing records. It knows nothing of how
// they travel, so that a consumer sees the same record from every externalizer.
package record

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"strconv"

	"github.com/modulith/modulith/internal/catalog"
	"github.com/modulith/modulith/internal/wiring"
	"github.com/modulith/modulith/listener"
)

// The names that package externalize explains.
const (
	HeaderID          = "id"
	HeaderEvent       = "event-name"
	HeaderVersion     = "event-version"
	HeaderContentType = "content-type"
	MetadataKey       = "partition_key"
)

// HeaderMore holds, URL-encoded, the headers for which Debezium's table has no column.
const HeaderMore = "more-headers"

// Record is an event as the outside sees it.
type Record struct {
	Topic   string
	Key     string // empty for none
	Value   []byte
	Headers map[string]string // the record's own, to keep or change

	From *wiring.Delivery
}

// Rule is an externalize.Route without its type parameter. Each function is
// optional, and takes a pointer to the event.
type Rule struct {
	Type    reflect.Type
	Topic   string
	When    func(pointer any) bool
	Map     func(pointer any) any
	Codec   catalog.Codec
	Key     func(pointer any) string
	Headers func(pointer any) map[string]string
}

// build returns nil for an event that the rule does not select.
func (r *Rule) build(d *wiring.Delivery) (*Record, error) {
	if r.When != nil || r.Map != nil || r.Key != nil || r.Headers != nil {
		if err := d.Decode(); err != nil {
			return nil, err
		}
	}
	if r.When != nil && !r.When(d.Value) {
		return nil, nil
	}
	record := &Record{Topic: r.Topic, Key: d.Key, Value: d.Payload, Headers: headers(d), From: d}
	if r.Key != nil {
		record.Key = r.Key(d.Value)
	}
	var err error
	if r.Map != nil {
		record.Headers[HeaderVersion] = strconv.Itoa(d.Type.Version) // Map saw the event after its upcasts
		record.Value, record.Headers[HeaderContentType], err = r.encode(r.Map(d.Value))
	}
	if r.Headers != nil {
		err = errors.Join(err, record.add(r.Headers(d.Value)))
	}
	if err != nil {
		return nil, listener.Permanent(fmt.Errorf("the route of %s to topic %q: %w", d.Event, r.Topic, err))
	}
	return record, nil
}

// headers lets no metadata pass for the event's id, name or key.
func headers(d *wiring.Delivery) map[string]string {
	h := make(map[string]string, len(d.Metadata)+5)
	maps.Copy(h, d.Metadata)
	delete(h, MetadataKey)
	delete(h, HeaderMore)
	h[HeaderID] = d.EventID.String()
	h[HeaderEvent] = d.Event
	h[HeaderVersion] = strconv.Itoa(d.Version)
	h[HeaderContentType] = d.Type.Codec.ContentType()
	return h
}

func (r *Record) add(headers map[string]string) error {
	for name, value := range headers {
		if name == HeaderID || name == MetadataKey || name == HeaderMore {
			return fmt.Errorf("its Headers sets %q, which is reserved; choose another name", name)
		}
		r.Headers[name] = value
	}
	return nil
}

func (r *Rule) encode(mapped any) (value []byte, contentType string, err error) {
	if bytes, ok := mapped.([]byte); ok {
		return bytes, "application/octet-stream", nil
	}
	v := reflect.ValueOf(mapped)
	switch {
	case mapped == nil || v.Kind() == reflect.Pointer && v.IsNil():
		return nil, "", errors.New("its Map returned nil; leave events out with When")
	case v.Kind() != reflect.Pointer: // a codec takes a pointer
		pointer := reflect.New(v.Type())
		pointer.Elem().Set(v)
		v = pointer
	}
	if value, err = r.Codec.Marshal(v.Interface()); err != nil {
		return nil, "", fmt.Errorf("its codec can't encode the %T from Map, and returned a %T, whose text is withheld because it may quote the payload", mapped, err)
	}
	return value, r.Codec.ContentType(), nil
}
