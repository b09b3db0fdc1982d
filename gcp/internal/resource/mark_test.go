package resource

import (
	"regexp"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

func TestAMarkSurvivesAnyOwner(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		owner := Owner{rapid.SampledFrom([]string{"demo", "example.com:demo"}).Draw(t, "project"), rapid.String().Draw(t, "prefix"), rapid.String().Draw(t, "id")}
		other := Owner{owner.Project, owner.Prefix, owner.Cluster + "x"}
		mark := NewMark(owner)
		mark.Lists = []ID{{owner.Project, "managedZones/z", "rrsets", "*.a.example.com./CNAME"}, {owner.Project, Global, "buckets", "a.b_c"}}
		description := "before " + mark.Description() + " after"
		if diff := gocmp.Diff(mark, ParseDescription(description)); diff != "" {
			t.Fatal(diff)
		}
		if labelled := ParseLabels(mark.Labels()); !labelled.Is(owner) || labelled.Is(other) || mark.Is(other) {
			t.Fatalf("%+v is not %+v alone", labelled, owner)
		}
		pattern := strings.TrimSuffix(strings.TrimPrefix(owner.Filter(), `description eq "`), `"`)
		if !regexp.MustCompile("^" + pattern + "$").MatchString(description) {
			t.Fatalf("%s does not find %s", pattern, description)
		}
	})
}

func TestLinksCompareFromTheProjectOn(t *testing.T) {
	want := ID{"p", "zones/z", "instanceGroups", "g"}
	for _, link := range []string{want.Link(), want.String(), "https://compute.googleapis.com/compute/beta/" + want.String()} {
		if got := ParseLink(link); got != want {
			t.Errorf("%s: got %v", link, got)
		}
	}
	for _, link := range []string{"", "192.0.2.1", "projects/p", "projects/p/zones/z"} {
		if got := ParseLink(link); !got.IsZero() {
			t.Errorf("%s: got %v", link, got)
		}
	}
}
