package osb

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const planSchema = `{
	"type": "object", "required": ["size"],
	"properties": {
		"size": {"type": "integer", "default": 1, "maximum": 9},
		"tag": {"type": "string"},
		"debug": {"type": "boolean", "default": false},
		"hosts": {"type": "array", "items": {"type": "string"}},
		"password": {"type": "string", "pattern": "^[a-z]+$"},
		"strong": {"type": "string", "pattern": "^(?=.*\\d)"}
	}
}`

func TestEncode(t *testing.T) {
	for _, c := range []struct {
		schema string
		values map[string]Value
		want   string
	}{
		{planSchema, nil, `{"size":1}`},
		{planSchema, map[string]Value{"size": {Text: "3"}, "tag": {Text: "3.10"}, "debug": {Text: "true"}}, `{"debug":true,"size":3,"tag":"3.10"}`},
		{planSchema, map[string]Value{"tag": {Text: "3.10", JSON: json.RawMessage("3.1")}}, `{"size":1,"tag":"3.10"}`},
		{planSchema, map[string]Value{"size": {Text: "3", JSON: json.RawMessage(`"3"`)}}, `{"size":3}`},
		{planSchema, map[string]Value{"debug": {Text: "yes", JSON: json.RawMessage(`"yes"`)}}, `{"debug":true,"size":1}`},
		{planSchema, map[string]Value{"debug": {Text: "False"}}, `{"debug":false,"size":1}`},
		{planSchema, map[string]Value{"hosts": {Text: `["a"]`}, "strong": {Text: "x"}}, `{"hosts":["a"],"size":1,"strong":"x"}`},
		{"", map[string]Value{"zip": {Text: "01234"}, "n": {Text: "5"}}, `{"n":"5","zip":"01234"}`},
	} {
		if got, err := Schema(c.schema).Encode(c.values); err != nil || string(got) != c.want {
			t.Errorf("%v: got %s, %v; want %s", c.values, got, err, c.want)
		}
	}
}

func TestEncodeNamesEveryProblemAndNoValue(t *testing.T) {
	_, err := Schema(planSchema).Encode(map[string]Value{"size": {Text: "10"}, "debug": {Text: "perhaps"}, "password": {Text: "Hunter2"}})
	if err == nil {
		t.Fatal("accepted")
	}
	for _, want := range []string{"size: maximum", "debug: got string, want boolean", "password: does not match"} {
		if !strings.Contains(err.Error(), want) {
			t.Errorf("no %q in %v", want, err)
		}
	}
	if strings.Contains(err.Error(), "Hunter2") {
		t.Errorf("the password is in %v", err)
	}
}

func TestSchemaLoadsNothing(t *testing.T) {
	path := filepath.Join(t.TempDir(), "schema.json")
	if err := os.WriteFile(path, []byte("{}"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := Schema(`{"$ref": "file://` + filepath.ToSlash(path) + `"}`).Encode(nil); err == nil {
		t.Error("a broker's schema made us read a file")
	}
}
