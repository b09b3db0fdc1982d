package services

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/clusterkit/clusterkit/plugins/broker/internal/osb"
)

func save(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestParameterFiles(t *testing.T) {
	const clean = "tag: 3.10\nday: 2024-01-02\nzip: 01234\nlimits: {cpu: 2}\n"
	const want = `{"day":"2024-01-02","limits":{"cpu":2},"tag":"3.10","url":"a=b","zip":"01234"}`
	for name, text := range map[string]string{
		"clean":           clean,
		"BOM and CRLF":    "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"empty documents": "---\n# nothing\n---\n" + clean + "---\n",
		"JSON":            "{\n\t\"tag\": \"3.10\", \"day\": \"2024-01-02\", \"zip\": \"01234\", \"limits\": {\"cpu\": 2}\n}",
	} {
		parameters, err := ReadParameters(save(t, text), []string{"url=a=b"})
		if err != nil {
			t.Errorf("%s: %v", name, err)
		}
		if got, err := osb.Schema(`{"properties": {"tag": {"type": "string"}}}`).Encode(parameters); err != nil || string(got) != want {
			t.Errorf("%s: got %s, %v", name, got, err)
		}
	}
	for _, text := range []string{"- a list", "a: 1\na: 2", "a: [", "a: .inf"} {
		if _, err := ReadParameters(save(t, text), nil); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestAddresses(t *testing.T) {
	token := save(t, "\ufeffsesame \r\n")
	b, err := New(Address{URL: "https://Broker.invalid/osb/v2/", TokenFile: token})
	if err != nil || b.remote.URL.String() != "https://broker.invalid/osb" || b.remote.Authorization != "Bearer sesame" {
		t.Fatalf("got %+v, %v", b, err)
	}
	for want, address := range map[string]Address{
		"unencrypted":       {URL: "http://broker.invalid", TokenFile: token},
		"must not hold a":   {URL: "https://ann:hunter2@broker.invalid"},
		"not both":          {URL: "https://broker.invalid", TokenFile: token, BasicAuthFile: token},
		"USER:PASSWORD":     {URL: "https://broker.invalid", BasicAuthFile: token},
		"no PEM":            {URL: "https://broker.invalid", CAFile: token},
		"exactly one line":  {URL: "https://broker.invalid", TokenFile: save(t, "")},
		"end with its path": {URL: "https://broker.invalid?a=b"},
	} {
		if _, err := New(address); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%+v: got %v, want %s", address, err, want)
		}
	}
}

func TestSecretDataLosesNothing(t *testing.T) {
	var credentials osb.Credentials
	if err := json.Unmarshal([]byte(`{"a b":"1","a_b":"2","id":12345678901234567890,"none":null,"tls":{"on":true}}`), &credentials); err != nil {
		t.Fatal(err)
	}
	var warnings []string
	got := secretData(credentials, func(warning string) { warnings = append(warnings, warning) })
	want := map[string][]byte{
		"a_b_": []byte("1"), "a_b": []byte("2"), "id": []byte("12345678901234567890"), "none": []byte("null"), "tls": []byte(`{"on":true}`),
	}
	if diff := cmp.Diff(want, got); diff != "" || len(warnings) != 1 {
		t.Error(diff, warnings)
	}
}
