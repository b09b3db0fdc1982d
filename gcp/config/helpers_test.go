package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const (
	roleVars = "../../testdata/gcp/vars.yaml"

	// smallest is the least that a config file can say.
	smallest = `apiVersion: gcp-provision/v1
project: demo-project
prefix: demo-
zones: [us-central1-a]
defaults: {image: rhel-7}
groups:
  - {name: master, size: 1, controlPlane: true}
  - {name: node, size: 2}
`
	testKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"
)

func readFile(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func writeFile(t *testing.T, path, text string) string {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func tempFile(t *testing.T, text string) string {
	t.Helper()
	return writeFile(t, filepath.Join(t.TempDir(), "in.yaml"), text)
}

func mustLoad(t *testing.T, file string, overrides ...string) *Cluster {
	t.Helper()
	c, warnings, err := Load([]string{file}, overrides)
	if err != nil || warnings != nil {
		t.Fatalf("error: %v\nwarnings: %q", err, warnings)
	}
	return c
}

// findings returns the problems and warnings of a file that they call in.yaml.
func findings(t *testing.T, text string, overrides ...string) (problems, warnings []string) {
	t.Helper()
	file := tempFile(t, text)
	_, warnings, err := Load([]string{file}, overrides)
	if err != nil {
		problems = strings.Split(err.Error(), "\n")
	}
	for _, lines := range [][]string{problems, warnings} {
		for i := range lines {
			lines[i] = strings.ReplaceAll(lines[i], filepath.Dir(file)+string(filepath.Separator), "")
		}
	}
	return problems, warnings
}

// wantOne fails unless there is just one line, and it holds want.
func wantOne(t *testing.T, lines []string, want string) {
	t.Helper()
	if len(lines) != 1 || !strings.Contains(lines[0], want) {
		t.Errorf("want one line with %q, got:\n%s", want, strings.Join(lines, "\n"))
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
