package reference

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var checkID = regexp.MustCompile(`\bID: +"([a-z-]+)",\s+Severity:|Check += "([a-z-]+)"`)

// CheckIDs fails unless listed are exactly the ids of the checks that the files
// matching globs define, and the docs explain each. Globs start at the module's root.
func CheckIDs(t *testing.T, listed []string, globs ...string) {
	t.Helper()
	var defined []string
	for _, match := range checkID.FindAllStringSubmatch(readAll(t, globs...), -1) {
		defined = append(defined, match[1]+match[2])
	}
	slices.Sort(defined)
	if defined = slices.Compact(defined); !slices.Equal(defined, listed) {
		t.Errorf("--skip-check takes\n%q, but the checks are\n%q", listed, defined)
	}
	docs := readAll(t, "docs/*.md")
	for _, id := range listed {
		if !strings.Contains(docs, "`"+id+"`") {
			t.Errorf("the docs do not explain the check %s", id)
		}
	}
}

func readAll(t *testing.T, globs ...string) string {
	t.Helper()
	root := os.DirFS(moduleRoot(t))
	var all strings.Builder
	for _, glob := range globs {
		paths, err := fs.Glob(root, glob)
		if err != nil || len(paths) == 0 {
			t.Fatalf("nothing matches %s: %v", glob, err)
		}
		for _, path := range slices.DeleteFunc(paths, func(path string) bool { return strings.HasSuffix(path, "_test.go") }) {
			text, err := fs.ReadFile(root, path)
			if err != nil {
				t.Fatal(err)
			}
			all.Write(text)
		}
	}
	return all.String()
}

func moduleRoot(t *testing.T) string {
	t.Helper()
	for dir := ".."; strings.Count(dir, "..") < 10; dir = filepath.Join(dir, "..") {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
	}
	t.Fatal("there is no go.mod above this folder")
	return ""
}
