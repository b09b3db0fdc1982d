package emulator_test

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"google.golang.org/api/compute/v1"

	"github.com/clusterkit/clusterkit/gcp/emulator"
)

// Paths in tests start with G, R or Z for the demo project's three scopes, and
// with DNS for its zone.
var shorthand = strings.NewReplacer(
	"G/", "/compute/v1/projects/demo-project/global/",
	"R/", "/compute/v1/projects/demo-project/regions/us-central1/",
	"Z/", "/compute/v1/projects/demo-project/zones/us-central1-a/",
	"DNS/", "/dns/v1/projects/demo-project/managedZones/demo-managed-zone/",
)

const project = "demo-project"

type cloud struct {
	*emulator.Server
	t   *testing.T
	url string
}

func newCloud(t *testing.T, options emulator.Options) *cloud {
	s := emulator.New(options)
	s.AddImage(project, "rhel-7-v1", "rhel-7")
	s.AddZone(emulator.Zone{Project: project, Name: "demo-managed-zone", Domain: "example.com"})
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	return &cloud{s, t, server.URL}
}

// send makes a request over HTTP. The status is 0 if no reply came.
func (c *cloud) send(method, path, body string) (int, []byte) {
	request, err := http.NewRequestWithContext(c.t.Context(), method, c.url+shorthand.Replace(path), strings.NewReader(body))
	if err != nil {
		c.t.Error(err)
		return 0, nil
	}
	request.Header.Set("Authorization", "Bearer test")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, nil
	}
	defer response.Body.Close()
	reply, _ := io.ReadAll(response.Body)
	return response.StatusCode, reply
}

// try makes a request, waits for its operation if it has one, and returns the
// reason for its failure, or "".
func (c *cloud) try(method, path, body string) string {
	c.t.Helper()
	status, reply := c.send(method, path, body)
	if status == http.StatusNoContent {
		return ""
	}
	outcome := parse[struct {
		Kind, SelfLink string
		Error          struct {
			Errors []struct{ Reason string }
		}
	}](c.t, reply)
	if status != http.StatusOK {
		return outcome.Error.Errors[0].Reason
	}
	if outcome.Kind == "compute#operation" {
		if op := call[compute.Operation](c, "POST", pathOf(outcome.SelfLink)+"/wait", ""); op.Error != nil {
			return op.Error.Errors[0].Code
		}
	}
	return ""
}

func (c *cloud) expect(reason, method, path, body string) {
	c.t.Helper()
	if got := c.try(method, path, body); got != reason {
		c.t.Errorf("%s %s %s: reason %q, want %q", method, path, body, got, reason)
	}
}

// seed makes a request behind the scenes, which must succeed.
func (c *cloud) seed(method, path, body string) []byte {
	c.t.Helper()
	reply, err := c.Do(method, shorthand.Replace(path), body)
	if err != nil {
		c.t.Fatalf("%s %s: %v", method, path, err)
	}
	return reply
}

func call[T any](c *cloud, method, path, body string) T {
	c.t.Helper()
	status, reply := c.send(method, path, body)
	if status != http.StatusOK {
		c.t.Fatalf("%s %s: %d %s", method, path, status, reply)
	}
	return parse[T](c.t, reply)
}

func get[T any](c *cloud, path string) T {
	c.t.Helper()
	return call[T](c, "GET", path, "")
}

func parse[T any](t *testing.T, data []byte) T {
	t.Helper()
	var value T
	if err := json.Unmarshal(data, &value); err != nil {
		t.Fatalf("%v in %q", err, data)
	}
	return value
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

func pathOf(link string) string { return strings.TrimPrefix(link, "https://www.googleapis.com") }

// withCluster returns a cloud that holds what gcloud's recorded requests make.
func withCluster(t *testing.T, options emulator.Options) *cloud {
	c := newCloud(t, options)
	data, err := os.ReadFile("../../testdata/gcp/gcloud-requests.json")
	if err != nil {
		t.Fatal(err)
	}
	requests := parse[[]struct {
		Method, Path string
		Body         json.RawMessage
	}](t, data)
	for _, step := range strings.Fields(`/networks /firewalls /addresses /instanceTemplates /instanceGroupManagers /healthChecks
		/httpHealthChecks /backendServices -backend /targetTcpProxies /targetPools /forwardingRules ig-i ig-m`) {
		for _, r := range requests {
			if !strings.HasSuffix(r.Path, step) {
				continue
			}
			body := string(r.Body)
			if r.Method == http.MethodPut {
				body = strings.Replace(body, "AAAA", parse[compute.BackendService](t, c.seed("GET", r.Path, "")).Fingerprint, 1)
			}
			c.seed(r.Method, r.Path, body)
		}
	}
	return c
}

func template(name, properties string) string {
	return `{"name":"` + name + `","properties":{"machineType":"e2-small",
		"disks":[{"boot":true,"initializeParams":{"sourceImage":"global/images/family/rhel-7"}}],
		"networkInterfaces":[{"network":"global/networks/demo-network"}]` + properties + `}}`
}
