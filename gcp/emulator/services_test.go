package emulator_test

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/api/dns/v1"
	"google.golang.org/api/storage/v1"

	"github.com/clusterkit/clusterkit/gcp/emulator"
)

func TestDNSChangesAreExactAndAtomic(t *testing.T) {
	c := newCloud(t, frozen)
	record := func(name, recordType string, ttl int, data string) string {
		return fmt.Sprintf(`{"name":%q,"type":%q,"ttl":%d,"rrdatas":[%q]}`, name, recordType, ttl, data)
	}
	a, b := record("a.example.com.", "A", 60, "192.0.2.1"), record("b.example.com.", "A", 60, "192.0.2.2")
	change := call[dns.Change](c, "POST", "DNS/changes", `{"additions":[`+a+`]}`)
	equal(t, "status", get[dns.Change](c, "DNS/changes/"+change.Id).Status, "pending")
	c.Settle()
	equal(t, "status", get[dns.Change](c, "DNS/changes/"+change.Id).Status, "done")

	for _, tc := range []struct{ reason, additions, deletions string }{
		{"alreadyExists", b + "," + a, ""},
		{"conditionNotMet", b, record("a.example.com.", "A", 61, "192.0.2.1")},
		{"conditionNotMet", b, record("a.example.com.", "A", 60, "192.0.2.9")},
		{"notFound", "", b},
		{"cnameResourceRecordSetConflict", record("a.example.com.", "CNAME", 60, "b.example.com."), ""},
		{"invalid", record("b.example.com", "A", 60, "192.0.2.1"), ""},
		{"invalid", record("notexample.com.", "A", 60, "192.0.2.1"), ""},
		{"invalid", record("b.example.com.", "A", 60, "b"), ""},
		{"required", "", ""},
	} {
		c.expect(tc.reason, "POST", "DNS/changes", `{"additions":[`+tc.additions+`],"deletions":[`+tc.deletions+`]}`)
	}
	count := func(query string) int {
		return len(get[dns.ResourceRecordSetsListResponse](c, "DNS/rrsets?"+query).Rrsets)
	}
	equal(t, "records", count(""), 3)
	c.expect("required", "GET", "DNS/rrsets?type=A", "")
	c.expect("", "POST", "DNS/changes", `{"deletions":[`+a+`],"additions":[`+record("a.example.com.", "CNAME", 60, "b.example.com.")+`]}`)
	equal(t, "A records", count("name=a.example.com.&type=A"), 0)
	equal(t, "records of the name", count("name=A.example.com."), 1)
}

func TestBuckets(t *testing.T) {
	c := newCloud(t, emulator.Options{})
	const buckets, bucket = "/storage/v1/b?project=demo-project", "/storage/v1/b/registry"
	c.expect("invalid", "POST", buckets, `{"name":"goog-x"}`)
	c.expect("invalid", "POST", buckets, `{"name":"registry","location":"moon"}`)
	c.expect("", "POST", buckets, `{"name":"registry","location":"us-central1","labels":{"a":"1","b":"2"},"versioning":{"enabled":true}}`)
	c.expect("conflict", "POST", buckets, `{"name":"registry"}`)
	c.expect("conditionNotMet", "PATCH", bucket+"?ifMetagenerationMatch=2", `{}`)
	c.expect("invalid", "PATCH", bucket, `{"location":"EU"}`)
	got := call[storage.Bucket](c, "PATCH", bucket+"?ifMetagenerationMatch=1", `{"labels":{"a":null,"c":"3"}}`)
	equal(t, "bucket", fmt.Sprint(got.Location, got.Labels, got.Metageneration, got.ProjectNumber), "US-CENTRAL1map[b:2 c:3] 2 100000000001")

	c.seed("POST", "/upload"+bucket+"/o?uploadType=media&name=a/b", "data")
	c.expect("", "DELETE", bucket+"/o/a%2Fb", "")
	equal(t, "live objects", len(get[storage.Objects](c, bucket+"/o").Items), 0)
	c.expect("conflict", "DELETE", bucket, "")
	old := get[storage.Objects](c, bucket+"/o?versions=true").Items[0]
	c.expect("", "DELETE", fmt.Sprint(bucket, "/o/a%2Fb?generation=", old.Generation), "")
	c.expect("", "DELETE", bucket, "")
	c.expect("notFound", "GET", bucket, "")

	c.Deny("stranger", "storage.buckets.get")
	c.seed("POST", "/storage/v1/b?project=stranger", `{"name":"registry"}`)
	c.expect("forbidden", "GET", bucket, "")
	c.expect("conflict", "POST", buckets, `{"name":"registry"}`)
	equal(t, "our buckets", len(get[storage.Buckets](c, buckets).Items), 0)
}

func TestDisabledAPIsAndDenials(t *testing.T) {
	c := newCloud(t, emulator.Options{})
	c.DisableAPI(project, "dns.googleapis.com")
	c.Deny(project, "compute.globalAddresses.create")
	c.expect("accessNotConfigured", "GET", "DNS/rrsets", "")
	c.expect("forbidden", "POST", "G/addresses", `{"name":"a"}`)
	c.expect("", "POST", "R/addresses", `{"name":"a"}`)

	granted := call[struct{ Permissions []string }](c, "POST", "/v1/projects/demo-project:testIamPermissions",
		`{"permissions":["compute.globalAddresses.create","compute.addresses.create"]}`)
	equal(t, "granted", strings.Join(granted.Permissions, " "), "compute.addresses.create")

	number := get[struct{ ProjectNumber string }](c, "/v1/projects/demo-project").ProjectNumber
	services := "projects/" + number + "/services"
	states := get[struct{ Services []struct{ State string } }](c,
		"/v1/"+services+":batchGet?names="+services+"/dns.googleapis.com&names="+services+"/compute.googleapis.com")
	equal(t, "states", fmt.Sprint(states.Services), "[{DISABLED} {ENABLED}]")
	c.expect("forbidden", "GET", "/v1/projects/unknown", "")
}
