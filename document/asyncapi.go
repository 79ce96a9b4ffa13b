package document

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"

	"github.com/invopop/jsonschema"

	"github.com/modulith/modulith"
	"github.com/modulith/modulith/externalize"
	"github.com/modulith/modulith/internal/catalog"
)

// AsyncAPI returns an AsyncAPI 3.0 document, in JSON, with a channel for each
// topic and a message for each event that goes to it.
//
// A payload of the default codec gets a JSON Schema. Any other gets only its
// content type. The tags and methods of github.com/invopop/jsonschema refine a
// schema, such as `jsonschema_description:"In cents."`.
func AsyncAPI(bus *modulith.Bus, options ...Option) ([]byte, error) {
	m, err := read(bus, options)
	if err != nil {
		return nil, err
	}
	return m.asyncAPI()
}

// An object is a part of the document. JSON sorts its keys.
type object = map[string]any

func (m *model) asyncAPI() ([]byte, error) {
	schemas, channels, operations := newSchemas(), object{}, object{}
	for _, t := range m.topics {
		messages := object{}
		for _, event := range t.Events {
			message, err := m.message(t, event, schemas)
			if err != nil {
				return nil, fmt.Errorf("document: event %s on topic %q: %w", event.Name, t.Name, err)
			}
			messages[key(event.Name)] = message
		}
		channels[t.Name] = object{"address": t.Name, "messages": messages}
		operations["send."+t.Name] = object{"action": "send", "channel": object{"$ref": "#/channels/" + t.Name}}
	}
	text, err := json.MarshalIndent(struct {
		AsyncAPI   string `json:"asyncapi"`
		Generated  string `json:"x-generated"`
		Info       object `json:"info"`
		Channels   object `json:"channels"`
		Operations object `json:"operations"`
		Components object `json:"components"`
	}{"3.0.0", generated, object{"title": m.title, "version": m.version}, channels, operations, object{"schemas": schemas.named}}, "", "  ")
	return append(text, '\n'), err
}

func (m *model) message(t topic, event *catalog.Event, schemas *schemas) (message object, err error) {
	defer func() {
		if v := recover(); v != nil {
			err = fmt.Errorf("describing it panicked: %v; if its route can't take a zero event, pass one to Samples", v)
		}
	}()
	route := t.Mapping(event)
	samples := where(m.samples, func(sample any) bool { e, _ := m.Catalog.Of(sample); return e == event })
	if len(samples) == 0 {
		samples = []any{reflect.New(event.Type).Interface()}
	}
	codec, types, own := event.Codec, []reflect.Type{event.Type}, map[string]string{}
	if route.Map != nil {
		codec, types = route.Codec, nil
	}
	for _, sample := range samples {
		if route.Headers != nil {
			maps.Copy(own, route.Headers(event.Pointer(sample)))
		}
		if route.Map != nil {
			mapped := reflect.TypeOf(route.Map(event.Pointer(sample)))
			if mapped == nil {
				return nil, fmt.Errorf("its route's Map returned nil; pass Samples a %s that it maps", event.Type)
			}
			types = append(types, mapped)
		}
	}
	message = object{"name": cmp.Or(own[externalize.HeaderEvent], event.Name), "headers": headers(event, own)}
	contentType := codec.ContentType()
	if types[0] == reflect.TypeFor[[]byte]() {
		contentType = "application/octet-stream"
	} else if reflect.TypeOf(codec) == reflect.TypeOf(catalog.JSON()) {
		message["payload"] = schemas.anyOf(types)
	}
	message["contentType"] = cmp.Or(own[externalize.HeaderContentType], contentType)
	message["summary"] = fmt.Sprintf("Sent for version %d of %s.", event.Version, event.Name)
	return message, nil
}

func headers(event *catalog.Event, own map[string]string) *jsonschema.Schema {
	s := &jsonschema.Schema{Type: "object", Properties: jsonschema.NewProperties()}
	standard := func(name string, header jsonschema.Schema) {
		header.Type = "string"
		s.Properties.Set(name, &header)
		s.Required = append(s.Required, name)
	}
	standard(externalize.HeaderID, jsonschema.Schema{Format: "uuid", Description: "The same on every attempt: use it to drop duplicates."})
	standard(externalize.HeaderEvent, jsonschema.Schema{Const: event.Name})
	standard(externalize.HeaderVersion, jsonschema.Schema{})
	standard(externalize.HeaderContentType, jsonschema.Schema{})
	for _, name := range slices.Sorted(maps.Keys(own)) { // their values may depend on the event
		s.Properties.Set(name, &jsonschema.Schema{Type: "string"})
	}
	return s
}

var notInKey = regexp.MustCompile(`[^\w.-]`)

// key spells a name in the characters that AsyncAPI allows in the keys of components.
func key(name string) string {
	return notInKey.ReplaceAllStringFunc(name, func(s string) string { return fmt.Sprintf("_%x", s) })
}
