package catalog

import (
	"bytes"
	"encoding"
	"encoding/json"
	"flag"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/brine/brine/batch/workflow"
)

var update = flag.Bool("update", false, "rewrite the JSON Schemas from the types")

type schema struct {
	Schema     string             `json:"$schema,omitempty"`
	Ref        string             `json:"$ref,omitempty"`
	Type       []string           `json:"type,omitempty"`
	AnyOf      []*schema          `json:"anyOf,omitempty"`
	Const      string             `json:"const,omitempty"`
	Items      *schema            `json:"items,omitempty"`
	Properties map[string]*schema `json:"properties,omitempty"`
	Required   []string           `json:"required,omitempty"`
	// Additional is false or a schema.
	Additional json.RawMessage    `json:"additionalProperties,omitempty"`
	Defs       map[string]*schema `json:"$defs,omitempty"`
}

// schemaOf describes what package document reads into a type.
func schemaOf(t *testing.T, typ reflect.Type, defs map[string]*schema) *schema {
	if reflect.PointerTo(typ).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()) {
		return &schema{Type: []string{"string", "number"}}
	}
	switch typ.Kind() {
	case reflect.Interface:
		return &schema{}
	case reflect.Pointer:
		return schemaOf(t, typ.Elem(), defs)
	case reflect.Bool:
		return &schema{Type: []string{"boolean"}}
	case reflect.Int:
		return &schema{Type: []string{"integer"}}
	case reflect.String:
		return &schema{Type: []string{"string", "number", "boolean"}}
	case reflect.Slice: // A single value stands for a list of one.
		item := schemaOf(t, typ.Elem(), defs)
		return &schema{AnyOf: []*schema{{Type: []string{"array"}, Items: item}, item}}
	case reflect.Map:
		values, _ := json.Marshal(schemaOf(t, typ.Elem(), defs))
		return &schema{Type: []string{"object"}, Additional: values}
	case reflect.Struct:
		if defs[typ.Name()] == nil {
			object := &schema{Type: []string{"object"}, Properties: map[string]*schema{}, Additional: []byte("false")}
			defs[typ.Name()] = object
			for _, field := range reflect.VisibleFields(typ) {
				if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
					object.Properties[name] = schemaOf(t, field.Type, defs)
				}
			}
		}
		return &schema{Ref: "#/$defs/" + typ.Name()}
	default:
		t.Fatalf("no schema is known for %s", typ)
		return nil
	}
}

func TestSchemaOfWorkflowsIsThatOfTheTypes(t *testing.T) {
	defs := map[string]*schema{}
	root := schemaOf(t, reflect.TypeFor[workflow.Workflow](), defs)
	defs["Workflow"].Required = []string{"steps"}
	checkSchema(t, "workflow", root, defs)
}

func TestSchemaOfDocumentsIsThatOfTheTypes(t *testing.T) {
	defs := map[string]*schema{}
	root := new(schema)
	for _, name := range slices.Sorted(maps.Keys(kinds)) {
		typ := reflect.TypeOf(kinds[name].newBody()).Elem()
		root.AnyOf = append(root.AnyOf, schemaOf(t, typ, defs))
		defs[typ.Name()].Properties["kind"] = &schema{Const: name}
		defs[typ.Name()].Required = []string{"kind", "name"}
	}
	checkSchema(t, "catalog", root, defs)
}

func checkSchema(t *testing.T, name string, root *schema, defs map[string]*schema) {
	path := "../../../../docs/" + name + ".schema.json"
	root.Schema = "https://json-schema.org/draft/2020-12/schema"
	root.Defs = defs
	want, err := json.MarshalIndent(root, "", " ")
	want = append(want, '\n')
	if err == nil && *update {
		err = os.WriteFile(path, want, 0o600)
	}
	if got, _ := os.ReadFile(path); err != nil || !bytes.Equal(got, want) {
		t.Errorf("%s is out of date (%v); run `go test ./orchestrator/internal/core/catalog -update`", path, err)
	}
}
