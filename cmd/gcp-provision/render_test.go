package main

import (
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/clusterkit/clusterkit/cmd/internal/term"
	"github.com/clusterkit/clusterkit/gcp"
)

func TestMarkdownLeavesUsersTextAsText(t *testing.T) {
	got := escapeMarkdown("a|b <img src=x> [l](u) `c` *d* @team #1 &amp; \\ https://x.example\nnext")
	want := "a\\|b &lt;img src=x&gt; \\[l\\](u) \\`c\\` \\*d\\* @&#8203;team #&#8203;1 &amp;amp; \\\\ https:&#8203;//x.example next"
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestEnvIsSafeForAShell(t *testing.T) {
	const hostile = "a'b \"$(echo c)\" `echo d`\n;e"
	var out strings.Builder
	printEnv(term.Streams{Out: &out}, &gcp.Outputs{Cluster: gcp.Identity{ID: hostile}})
	got, err := exec.Command("sh", "-c", out.String()+`printf %s "$CLUSTER_ID"`).Output()
	if err != nil || string(got) != hostile {
		t.Errorf("got %q: %v", got, err)
	}
}

func TestTTLs(t *testing.T) {
	now := time.Unix(1e9, 0)
	for ttl, want := range map[string]time.Time{"4h": now.Add(4 * time.Hour), "2d": now.Add(48 * time.Hour), "none": {}} {
		if got, err := expiryAfter(ttl, now); err != nil || !got.Equal(want) {
			t.Errorf("%s: got %v, %v", ttl, got, err)
		}
	}
	for _, ttl := range []string{"", "4", "0", "0d", "-1h", "d", "999999d", "never"} {
		if got, err := expiryAfter(ttl, now); err == nil {
			t.Errorf("%q: got %v", ttl, got)
		}
	}
}
