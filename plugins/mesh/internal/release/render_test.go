package release

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
	"pgregory.net/rapid"
)

func TestManifestsAreSplitAsHelmSplitsThem(t *testing.T) {
	fragments := rapid.SliceOf(rapid.SampledFrom([]string{"---", "-", "\n", "\r\n", " ", "\t", "a: b", "# c"}))
	rapid.Check(t, func(t *rapid.T) {
		manifest := strings.Join(fragments.Draw(t, "fragments"), "")
		byKey := releaseutil.SplitManifests(manifest)
		var want []string
		for i := range len(byKey) {
			want = append(want, byKey["manifest-"+strconv.Itoa(i)])
		}
		if got := split(manifest); !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}
