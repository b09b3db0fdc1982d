//go:build krew

// Package release_test uses the programs as their users get them: from
// archives, krew, a clone, go install and pipelines. Run it with `make test-krew`.
package release_test

import (
	"bufio"
	"bytes"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

const (
	modulePath = "github.com/clusterkit/clusterkit"
	checkout   = "../.."
	version    = "v1.2.3"
	platform   = runtime.GOOS + "/" + runtime.GOARCH

	// The server lays out the release as GitHub does.
	repository   = "acme/clusterkit"
	releasePath  = "/" + repository + "/releases/download/" + version
	snapshotPath = "/snapshot"
)

var programs = []string{"gcp-provision", "kubectl-broker", "kubectl-mesh"}

// published is a git repository of the checkout's files, and a server with two builds of it.
type published struct {
	// origin has two commits: the snapshot's, and then the release's, which is tagged.
	origin                        string
	snapshotCommit, releaseCommit string
	// url serves the folder www.
	url, www string
}

func TestRelease(t *testing.T) {
	// What the caller gave to make, or has set up for git, must not reach the builds.
	for _, name := range []string{"MAKEFLAGS", "RELEASE_URL", "PLATFORMS"} {
		t.Setenv(name, "")
	}
	t.Setenv("GIT_CONFIG_GLOBAL", write(t, filepath.Join(t.TempDir(), "gitconfig"), "[user]\nname = test\nemail = test@example.com\n"))

	p := publish(t)
	t.Run("archives", p.testArchives)
	t.Run("reproducible", p.testReproducible)
	t.Run("refusals", p.testRefusals)
	t.Run("krew", p.testKrew)
	t.Run("clone", p.testClone)
	t.Run("go install", p.testGoInstall)
	t.Run("action", p.testAction)
	t.Run("action download", p.testActionDownload)
	t.Run("github examples", p.testGitHubExamples)
	t.Run("gitlab example", p.testGitLabExample)
}

func publish(t *testing.T) *published {
	p := &published{origin: t.TempDir(), www: t.TempDir()}
	server := httptest.NewServer(http.FileServer(http.Dir(p.www)))
	t.Cleanup(server.Close)
	p.url = server.URL

	// The files as they are now, committed or not.
	shell(t, checkout, `git ls-files -z --cached --others --exclude-standard |
		while read -rd '' file; do [[ ! -e $file ]] || printf '%s\0' "$file"; done | tar -c --null -T - | tar -x -C "$1"`, p.origin)
	p.snapshotCommit = shell(t, p.origin, `git init -q && git add . && git commit -qm Start && git rev-parse HEAD`)
	p.dist(t, snapshotPath)
	p.releaseCommit = shell(t, p.origin, `git commit -q --allow-empty -m Release && git tag "$1-rc.1" && git tag "$1" && git rev-parse HEAD`, version)
	p.dist(t, releasePath)
	return p
}

// dist builds the newest commit, and serves the result at path.
func (p *published) dist(t *testing.T, path string) {
	shell(t, p.clone(t), `make dist PLATFORMS="$1" RELEASE_URL="$2" && mkdir -p "$3" && mv dist/* "$3"`, platform, p.url+path, p.www+path)
}

func (p *published) clone(t *testing.T) string {
	dir := t.TempDir()
	shell(t, dir, `git clone -q "file://$1" .`, p.origin)
	return dir
}

func archiveName(program, version string) string {
	return strings.Join([]string{program, strings.TrimPrefix(version, "v"), runtime.GOOS, runtime.GOARCH}, "_") + ".tar.gz"
}

// unpack returns a folder with the contents of the release's archives.
func (p *published) unpack(t *testing.T, programs ...string) string {
	dir := t.TempDir()
	for _, program := range programs {
		shell(t, dir, `tar -xzf "$1"`, filepath.Join(p.www, releasePath, archiveName(program, version)))
	}
	return dir
}

// emulate starts the emulator of the gcp-provision in bin, and returns the variables that lead to it.
func emulate(t *testing.T, bin, configFile string) []string {
	cmd := exec.CommandContext(t.Context(), filepath.Join(bin, "gcp-provision"), "emulator", "-f", configFile)
	cmd.Stderr = t.Output()
	stdout, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // the test's end kills it
	var env []string
	// It prints them all in one write.
	for exports := bufio.NewReader(stdout); env == nil || exports.Buffered() > 0; {
		line, err := exports.ReadString('\n')
		check(t, err)
		env = append(env, strings.TrimSpace(strings.TrimPrefix(line, "export ")))
	}
	return env
}

// shell runs a script that must succeed, and returns what it printed.
func shell(t *testing.T, dir, script string, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := bash(t, dir, script, args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", script, err, out, &stderr)
	}
	return strings.TrimSpace(string(out))
}

func bash(t *testing.T, dir, script string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), "bash", append([]string{"-eo", "pipefail", "-c", script, "bash"}, args...)...)
	cmd.Dir = dir
	return cmd
}

func inCheckout(t *testing.T, path string) string {
	path, err := filepath.Abs(filepath.Join(checkout, path))
	check(t, err)
	return path
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	check(t, err)
	return string(data)
}

func write(t *testing.T, path, text string) string {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

func contains(t *testing.T, text, want string) {
	t.Helper()
	if !strings.Contains(text, want) {
		t.Errorf("no %q in:\n%s", want, text)
	}
}
