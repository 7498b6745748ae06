package compat

import (
	"cmp"
	"encoding/json"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/plimsoll-io/plimsoll/agent/api"
	"github.com/plimsoll-io/plimsoll/eviction"
)

// The values of enumerations, such as causes and decisions, are held by TestEnumeratedValues.
func TestJSONFields(t *testing.T) {
	var today []string
	for _, root := range []reflect.Type{
		reflect.TypeFor[api.Report](), reflect.TypeFor[api.Cluster](), reflect.TypeFor[api.Comparison](),
		reflect.TypeFor[api.Contents](), reflect.TypeFor[api.History](),
		reflect.TypeFor[eviction.Facts](), reflect.TypeFor[eviction.Plan](),
	} {
		today = append(today, describeJSON(root.Name(), root, nil)...)
	}
	keepPromises(t, "json.txt", today)
}

// describeJSON returns what encoding/json writes for a type, by paths such as "Report.pods[].name".
// It stops at a type that is among its own parents.
func describeJSON(path string, of reflect.Type, parents []reflect.Type) []string {
	if slices.Contains(parents, of) {
		return []string{path + ": object"}
	}
	switch zero := reflect.Zero(of); {
	case of.Kind() == reflect.Pointer:
		return describeJSON(path, of.Elem(), parents)
	case of == reflect.TypeFor[time.Time]():
		return []string{path + ": time"}
	case reflect.PointerTo(of).Implements(reflect.TypeFor[json.Marshaler]()):
		return []string{path + ": an encoding of its own"}
	case of.Kind() == reflect.Struct:
		return append(describeFields(path, of, append(parents, of)), path+": object")
	case of.Kind() == reflect.Slice:
		return append(describeJSON(path+"[]", of.Elem(), parents), path+": list")
	case of.Kind() == reflect.Map:
		return append(describeJSON(path+".*", of.Elem(), parents), path+": object")
	case zero.CanInt(), zero.CanUint():
		return []string{path + ": integer"}
	case zero.CanFloat():
		return []string{path + ": number"}
	}
	return []string{path + ": " + of.Kind().String()}
}

func describeFields(path string, of reflect.Type, parents []reflect.Type) (lines []string) {
	for field := range of.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		subject := path + "." + cmp.Or(name, field.Name)
		switch {
		case field.Anonymous && name == "":
			lines = append(lines, describeJSON(path, field.Type, parents)...)
			continue
		case name == "-" || !field.IsExported():
			continue
		case strings.Contains(options, "string"):
			lines = append(lines, subject+": string")
		default:
			lines = append(lines, describeJSON(subject, field.Type, parents)...)
		}
		if !strings.Contains(options, "omit") {
			lines = append(lines, subject+": always present")
		}
	}
	return lines
}

// leaves returns each plain value and each empty object or list in a document, by a path such as
// ".pods.0.name".
func leaves(t *testing.T, document json.RawMessage) map[string]string {
	t.Helper()
	var children map[string]json.RawMessage
	var list []json.RawMessage
	if json.Unmarshal(document, &children) != nil && json.Unmarshal(document, &list) == nil {
		children = map[string]json.RawMessage{}
		for i, item := range list {
			children[strconv.Itoa(i)] = item
		}
	}
	if len(children) == 0 {
		must(t, json.Unmarshal(document, new(json.RawMessage)))
		return map[string]string{"": string(document)}
	}
	found := map[string]string{}
	for key, child := range children {
		for path, value := range leaves(t, child) {
			found["."+key+path] = value
		}
	}
	return found
}

func decode[T any](t *testing.T, document string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(document), &value); err != nil {
		t.Fatalf("%v in %.300s", err, document)
	}
	return value
}

func encode[T any](t *testing.T, value T) json.RawMessage {
	t.Helper()
	document, err := json.Marshal(value)
	must(t, err)
	return document
}
