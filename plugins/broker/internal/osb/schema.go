package osb

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// Schema is a plan's JSON Schema for some parameters. It may be empty.
type Schema json.RawMessage

// Parameter describes one property of a Schema.
type Parameter struct {
	Name     string
	Types    []string
	Required bool
	// Default is JSON, or empty.
	Default     string
	Choices     []string
	Description string
}

// Value is a parameter as the user gave it.
type Value struct {
	// Text is a scalar as typed. The schema decides what type it has.
	Text string
	// JSON is the value's own reading, used where the schema does not want a
	// string. It is empty for a value from the command line.
	JSON json.RawMessage
}

func (s Schema) compile() (*jsonschema.Schema, error) {
	if len(s) == 0 || string(s) == "null" {
		s = Schema("{}")
	}
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(s))
	if err != nil {
		return nil, err
	}
	const address = "osb:///parameters"
	compiler := jsonschema.NewCompiler()
	compiler.DefaultDraft(jsonschema.Draft4)
	// With no loaders, a broker's $ref cannot make us read a file.
	compiler.UseLoader(jsonschema.SchemeURLLoader{})
	compiler.UseRegexpEngine(func(pattern string) (jsonschema.Regexp, error) {
		if compiled, err := regexp.Compile(pattern); err == nil {
			return compiled, nil
		}
		// Schemas may use look-ahead, which Go lacks. Such a pattern is left to the broker.
		return regexp.Compile("")
	})
	if err := compiler.AddResource(address, document); err != nil {
		return nil, err
	}
	return compiler.Compile(address)
}

// Parameters lists the schema's properties by name.
func (s Schema) Parameters() ([]Parameter, error) {
	compiled, err := s.compile()
	if err != nil {
		return nil, fmt.Errorf("the plan's schema is not valid: %w", err)
	}
	return describe(compiled), nil
}

func describe(schema *jsonschema.Schema) []Parameter {
	var parameters []Parameter
	for _, name := range slices.Sorted(maps.Keys(schema.Properties)) {
		property := schema.Properties[name]
		if property.Ref != nil {
			property = property.Ref
		}
		p := Parameter{Name: name, Required: slices.Contains(schema.Required, name), Description: property.Description}
		if p.Description == "" {
			p.Description = property.Title
		}
		if property.Types != nil {
			p.Types = property.Types.ToStrings()
		}
		if property.Default != nil {
			// It was decoded from JSON, so it encodes.
			encoded, _ := json.Marshal(*property.Default)
			p.Default = string(encoded)
		}
		if property.Enum != nil {
			for _, choice := range property.Enum.Values {
				p.Choices = append(p.Choices, fmt.Sprint(choice))
			}
		}
		parameters = append(parameters, p)
	}
	return parameters
}

// Encode gives each value the type that the schema asks for, adds the defaults
// of required parameters, and checks the result. It reports every problem, and
// never repeats a value, which may be a password.
func (s Schema) Encode(values map[string]Value) (json.RawMessage, error) {
	compiled, err := s.compile()
	if err != nil {
		return nil, fmt.Errorf("the plan's schema is not valid: %w", err)
	}
	typed := map[string]json.RawMessage{}
	types := map[string][]string{}
	for _, p := range describe(compiled) {
		types[p.Name] = p.Types
		if p.Required && p.Default != "" {
			typed[p.Name] = json.RawMessage(p.Default)
		}
	}
	for name, value := range values {
		typed[name] = value.as(types[name])
	}
	encoded, err := json.Marshal(typed)
	if err != nil {
		return nil, err
	}
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(encoded))
	if err != nil {
		return nil, err
	}
	err = compiled.Validate(document)
	if invalid, ok := errors.AsType[*jsonschema.ValidationError](err); ok {
		problems := explain(invalid)
		slices.Sort(problems)
		return nil, fmt.Errorf("the parameters do not fit the plan:\n  %s", strings.Join(problems, "\n  "))
	}
	return encoded, err
}

// booleans are the spellings that Ansible knows.
var booleans = map[string]string{"true": "true", "yes": "true", "on": "true", "false": "false", "no": "false", "off": "false"}

func (v Value) as(types []string) json.RawMessage {
	text, _ := json.Marshal(v.Text) // A string always encodes.
	switch boolean := booleans[strings.ToLower(v.Text)]; {
	case slices.Contains(types, "string") && (v.Text != "" || v.JSON == nil):
		return text
	case slices.Contains(types, "boolean") && boolean != "":
		return json.RawMessage(boolean)
	case len(types) > 0 && json.Valid([]byte(v.Text)):
		return json.RawMessage(v.Text)
	case v.JSON != nil:
		return v.JSON
	default:
		return text
	}
}

func explain(invalid *jsonschema.ValidationError) []string {
	var problems []string
	for _, cause := range invalid.Causes {
		problems = append(problems, explain(cause)...)
	}
	if len(problems) > 0 {
		return problems
	}
	var problem string
	switch broken := invalid.ErrorKind.(type) {
	case *kind.Pattern:
		problem = "does not match " + broken.Want
	case *kind.Format:
		problem = "is not a valid " + broken.Want
	default:
		problem = broken.LocalizedString(message.NewPrinter(language.English))
	}
	if len(invalid.InstanceLocation) > 0 {
		problem = strings.Join(invalid.InstanceLocation, ".") + ": " + problem
	}
	return []string{problem}
}
