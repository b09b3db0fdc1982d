package term

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestErrorsBecomeExitCodes(t *testing.T) {
	for _, c := range []struct {
		err    error
		code   int
		stderr string
	}{
		{nil, 0, ""},
		{errors.New("it \x1b[2Jbroke"), 1, "error: it �[2Jbroke\n"},
		{&ExitError{Code: 2}, 2, ""},
		{fmt.Errorf("wrapped: %w", &ExitError{Code: 3, Err: errors.New("cause")}), 3, "error: wrapped: cause\n"},
	} {
		var stderr strings.Builder
		root := &cobra.Command{RunE: func(*cobra.Command, []string) error { return c.err }}
		root.SetArgs([]string{})
		if code := (Streams{Err: &stderr}).Run(root); code != c.code || stderr.String() != c.stderr {
			t.Errorf("%v: got %d, %q", c.err, code, &stderr)
		}
	}
}

func TestOnlyYesIsConsent(t *testing.T) {
	for answer, want := range map[string]bool{"y\n": true, " YES\r\n": true, "\n": false, "": false, "yep\n": false} {
		s := Streams{In: strings.NewReader(answer), Err: io.Discard, Interactive: true}
		if err := s.Confirm(t.Context(), false, "Go?"); (err == nil) != want {
			t.Errorf("%q: %v", answer, err)
		}
	}
	if err := (Streams{In: strings.NewReader("y\n")}).Confirm(t.Context(), false, "Go?"); err == nil || !strings.Contains(err.Error(), "--yes") {
		t.Errorf("with no terminal: %v", err)
	}
}

func TestPlainProgressIsOneLineForEachEvent(t *testing.T) {
	var stderr strings.Builder
	progress := Streams{Err: &stderr}.Progress()
	progress.Update("a", "waiting")
	progress.Update("a", "waiting")
	progress.Update("a", "stuck\non two lines")
	progress.Done("a", "done")
	progress.Close()
	if !regexp.MustCompile(`^a: waiting\na: stuck on two lines\na: done \([\d.]+s\)\n$`).MatchString(stderr.String()) {
		t.Errorf("got %q", &stderr)
	}
}

func TestTheCommitIsKnownAfterGoInstall(t *testing.T) {
	got := describeBuild(&debug.BuildInfo{Main: debug.Module{Version: "v0.0.0-20260102030405-0123456789ab"}})
	if got.Commit != "0123456789ab" {
		t.Errorf("got %+v", got)
	}
}

func TestALostResultFailsTheCommand(t *testing.T) {
	reader, writer := io.Pipe()
	_ = reader.CloseWithError(errors.New("disk full"))
	var stderr strings.Builder
	s := Streams{Out: &resultWriter{to: writer}, Err: &stderr}
	root := &cobra.Command{Run: func(*cobra.Command, []string) { s.Printf("result") }}
	root.SetArgs([]string{})
	if code := s.Run(root); code != 1 || !strings.Contains(stderr.String(), "disk full") {
		t.Errorf("got %d, %q", code, &stderr)
	}
}
