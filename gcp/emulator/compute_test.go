package emulator_test

import (
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/api/compute/v1"

	"github.com/clusterkit/clusterkit/gcp/emulator"
)

// frozen leaves all work unfinished until Settle.
var frozen = emulator.Options{OperationTime: time.Hour}

func TestRefusalsChangeNothing(t *testing.T) {
	c := withCluster(t, emulator.Options{})
	c.seed("POST", "G/networks", `{"name":"custom","autoCreateSubnetworks":false}`)
	c.seed("POST", "R/subnetworks", `{"name":"sub","network":"global/networks/custom","ipCidrRange":"10.0.0.0/20"}`)
	c.seed("POST", "G/instanceTemplates", template("elsewhere", `,"networkInterfaces":[{"subnetwork":"regions/us-central1/subnetworks/sub"}]`))
	before := c.Inventory()
	rule := func(rest string) string {
		return `{"name":"x","network":"global/networks/demo-network","allowed":[{"IPProtocol":"tcp"}]` + rest + `}`
	}
	const inUse, inUseLate = "resourceInUseByAnotherResource", "RESOURCE_IN_USE_BY_ANOTHER_RESOURCE"
	const pool = `"target":"regions/us-central1/targetPools/demo-master-network-lb-pool"`
	for _, tc := range []struct{ reason, method, path, body string }{
		{"parseError", "POST", "G/firewalls", `{"name":`},
		{"required", "POST", "G/firewalls", `{}`},
		{"invalid", "POST", "G/firewalls", rule(`,"name":"Upper"`)},
		{"invalid", "POST", "G/firewalls", rule(`,"name":"` + strings.Repeat("a", 64) + `"`)},
		{"invalid", "POST", "G/firewalls", rule(`,"colour":"red"`)},
		{"invalid", "POST", "G/firewalls", rule(`,"Priority":1`)},
		{"invalid", "POST", "G/firewalls", rule(`,"priority":"high"`)},
		{"invalid", "POST", "G/firewalls", rule(`,"targetTags":"a"`)},
		{"invalid", "POST", "G/firewalls", rule(`,"direction":"ingress"`)},
		{"invalid", "POST", "G/firewalls", rule(`,"allowed":[null]`)},
		{"invalid", "POST", "G/firewalls", rule(`,"allowed":[{"IPProtocol":"tcp","ports":["9-1"]}]`)},
		{"invalid", "POST", "G/firewalls", rule(`,"allowed":[{"IPProtocol":"icmp","ports":["1"]}]`)},
		{"invalid", "POST", "G/firewalls", rule(`,"sourceRanges":["10.0.0.0/33"]`)},
		{"invalid", "POST", "G/firewalls?requestId=1", rule(``)},
		{"notFound", "POST", "G/firewalls", rule(`,"network":"global/networks/none"`)},
		{"alreadyExists", "POST", "G/firewalls", rule(`,"name":"demo-icmp"`)},
		{"invalid", "PATCH", "G/firewalls/demo-icmp", `{"network":"global/networks/custom"}`},
		{"invalid", "POST", "G/networks", `{"name":"legacy"}`},
		{"invalid", "POST", "R/subnetworks", `{"name":"x","network":"global/networks/custom","ipCidrRange":"10.0.8.0/24"}`},
		{"invalid", "POST", "R/routers", `{"name":"x","network":"global/networks/custom","nats":[{"name":"n",
			"natIpAllocateOption":"AUTO_ONLY","sourceSubnetworkIpRangesToNat":"LIST_OF_SUBNETWORKS"}]}`},
		{"invalid", "POST", "G/instanceTemplates", template("x", `,"machineType":"n1-standard-3"`)},
		{"invalid", "POST", "G/instanceTemplates", template("x", `,"networkInterfaces":[{"network":"global/networks/custom"}]`)},
		{"invalid", "POST", "G/instanceTemplates", template("x", `,"scheduling":{"provisioningModel":"SPOT","automaticRestart":true}`)},
		{"invalid", "POST", "G/instanceTemplates", template("x", `,"labels":{"Team":"a"}`)},
		{"invalid", "POST", "G/instanceTemplates", template("x", `,"metadata":{"items":[{"key":"a"},{"key":"a"}]}`)},
		{"invalid", "POST", "G/instanceTemplates", template("x",
			`,"serviceAccounts":[{"email":"default","scopes":["https://www.googleapis.com/auth/cloud.useraccounts.readonly"]}]`)},
		{"notFound", "POST", "G/instanceTemplates", template("x", `,"disks":[{"boot":true,"initializeParams":{"sourceImage":"global/images/rhel-7"}}]`)},
		{"notEmulated", "PATCH", "G/instanceTemplates/elsewhere", `{}`},
		{"required", "POST", "Z/instanceGroupManagers", `{"name":"x","instanceTemplate":"global/instanceTemplates/elsewhere"}`},
		{"invalid", "PATCH", "Z/instanceGroupManagers/demo-ig-n", `{"baseInstanceName":"other"}`},
		{"invalid", "PATCH", "Z/instanceGroupManagers/demo-ig-n", `{"instanceTemplate":"global/instanceTemplates/elsewhere"}`},
		{"conditionNotMet", "PATCH", "Z/instanceGroupManagers/demo-ig-n", `{"fingerprint":"AAAA"}`},
		{"conditionNotMet", "POST", "Z/instanceGroups/demo-ig-n/setNamedPorts", `{"fingerprint":"AAAA"}`},
		{"conditionNotMet", "PATCH", "G/backendServices/demo-master-ssl-lb-backend", `{"timeoutSec":1}`},
		{"conditionNotMet", "POST", "G/addresses/demo-master-ssl-lb-ip/setLabels", `{"labels":{"a":"b"}}`},
		{"invalid", "POST", "G/healthChecks", `{"name":"x","type":"HTTP","httpsHealthCheck":{}}`},
		{"invalid", "POST", "R/targetPools", `{"name":"x","healthChecks":["global/healthChecks/demo-master-ssl-lb-health-check"]}`},
		{"invalid", "POST", "R/targetPools/demo-master-network-lb-pool/addHealthCheck",
			`{"healthChecks":[{"healthCheck":"global/httpHealthChecks/demo-router-network-lb-health-check"}]}`},
		{"invalid", "POST", "R/forwardingRules", `{"name":"x","IPAddress":"192.0.2.1",` + pool + `}`},
		{"invalid", "POST", "R/forwardingRules", `{"name":"x","IPAddress":"203.0.113.11","portRange":"80",` + pool + `}`},
		{"invalid", "POST", "G/forwardingRules", `{"name":"x","portRange":"80-81","target":"global/targetTcpProxies/demo-master-ssl-lb-target"}`},
		{"invalid", "PATCH", "G/forwardingRules/demo-master-ssl-lb-rule", `{"portRange":"80"}`},
		{"invalid", "GET", "/compute/v1/projects/demo-project/zones/us-central1-z/instances", ``},
		{"invalid", "POST", "R/subnetworks/sub/expandIpCidrRange", `{"ipCidrRange":"10.0.0.0/20"}`},
		{"invalid", "POST", "R/subnetworks/sub/expandIpCidrRange", `{"ipCidrRange":"10.1.0.0/16"}`},
		{"invalid", "POST", "R/subnetworks/sub/expandIpCidrRange", `{"ipCidrRange":"10.0.0.1/16"}`},
		{"notFound", "GET", "Z/machineTypes/n9-standard-2", ``},
		{inUseLate, "DELETE", "G/networks/demo-network", ``},
		{inUseLate, "DELETE", "G/networks/custom", ``},
		{inUse, "DELETE", "G/addresses/demo-master-ssl-lb-ip", ``},
		{inUse, "DELETE", "G/instanceTemplates/demo-instance-template-node", ``},
		{inUse, "DELETE", "Z/instanceGroupManagers/demo-ig-m", ``},
		{inUse, "DELETE", "G/healthChecks/demo-master-ssl-lb-health-check", ``},
		{inUse, "DELETE", "G/httpHealthChecks/demo-master-network-lb-health-check", ``},
		{inUse, "DELETE", "G/backendServices/demo-master-ssl-lb-backend", ``},
		{inUse, "DELETE", "G/targetTcpProxies/demo-master-ssl-lb-target", ``},
		{inUse, "DELETE", "R/targetPools/demo-router-network-lb-pool", ``},
	} {
		c.expect(tc.reason, tc.method, tc.path, tc.body)
	}
	if diff := cmp.Diff(before, c.Inventory()); diff != "" {
		t.Error(diff)
	}
}

func TestServerFillsValuesIn(t *testing.T) {
	c := withCluster(t, emulator.Options{})
	firewall := get[compute.Firewall](c, "G/firewalls/demo-icmp")
	equal(t, "firewall", fmt.Sprint(firewall.Priority, firewall.SourceRanges), "1000 [0.0.0.0/0]")
	equal(t, "one port", get[compute.ForwardingRule](c, "G/forwardingRules/demo-master-ssl-lb-rule").PortRange, "443-443")
	equal(t, "no port", get[compute.ForwardingRule](c, "R/forwardingRules/demo-master-network-lb-rule").PortRange, "1-65535")
	equal(t, "address", get[compute.Address](c, "G/addresses/demo-master-ssl-lb-ip").Status, "IN_USE")
	equal(t, "backend", get[compute.BackendService](c, "G/backendServices/demo-master-ssl-lb-backend").Backends[0].CapacityScaler, 1)
	equal(t, "subnets", len(get[compute.Network](c, "G/networks/demo-network").Subnetworks), 42)

	byName := get[compute.InstanceTemplate](c, "G/instanceTemplates/demo-instance-template-node")
	p := get[compute.InstanceTemplate](c, fmt.Sprint("G/instanceTemplates/", byName.Id)).Properties
	equal(t, "template", p.Disks[0].DeviceName+" "+p.NetworkInterfaces[0].Name+" "+p.Scheduling.OnHostMaintenance, "persistent-disk-0 nic0 MIGRATE")

	c.expect("", "PATCH", "G/firewalls/demo-icmp", `{"priority":0}`)
	c.expect("", "PATCH", "G/firewalls/demo-icmp", `{"targetTags":["a"]}`)
	equal(t, "a zero that was sent", get[compute.Firewall](c, "G/firewalls/demo-icmp").Priority, 0)
	c.expect("", "PUT", "G/firewalls/demo-icmp", `{"network":"global/networks/demo-network","allowed":[{"IPProtocol":"icmp"}]}`)
	equal(t, "tags after PUT", len(get[compute.Firewall](c, "G/firewalls/demo-icmp").TargetTags), 0)
}

func TestWorkInFlight(t *testing.T) {
	c := newCloud(t, frozen)
	const insert = "G/networks?requestId=6f1c1d0e-8c1b-4c3e-9a57-0d6f3f2b7a11"
	const network, rule = `{"name":"n","autoCreateSubnetworks":true}`, `{"name":"f","network":"global/networks/n","allowed":[{"IPProtocol":"tcp"}]}`
	op := call[compute.Operation](c, "POST", insert, network)
	equal(t, "repeated request", call[compute.Operation](c, "POST", insert, network).Name, op.Name)
	equal(t, "status", get[compute.Operation](c, pathOf(op.SelfLink)).Status, "RUNNING")
	c.expect("alreadyExists", "POST", "G/networks", network)
	c.expect("resourceNotReady", "POST", "G/firewalls", rule)
	c.expect("resourceNotReady", "DELETE", "G/networks/n", "")

	c.Settle()
	equal(t, "status", get[compute.Operation](c, pathOf(op.SelfLink)).Status, "DONE")
	c.seed("POST", "G/firewalls", rule)
	call[compute.Operation](c, "DELETE", "G/firewalls/f", "")
	if _, err := c.Do("DELETE", shorthand.Replace("G/networks/n"), ""); err == nil || !strings.Contains(err.Error(), "firewalls/f") {
		t.Errorf("a rule that is being deleted must still hold its network: %v", err)
	}
	c.Settle()
	c.seed("DELETE", "G/networks/n", "")
	equal(t, "routes left", len(get[compute.RouteList](c, "G/routes").Items), 0)
	equal(t, "resources left", len(c.Inventory()), 0)
}

func TestListsFilterAndPage(t *testing.T) {
	c := withCluster(t, emulator.Options{PageSize: 3})
	c.seed("PATCH", "G/firewalls/demo-icmp", `{"description":"owner {\"v\":1} (a)","priority":7}`)
	names := func(filter string) string {
		var all []string
		for token := ""; ; {
			page := get[compute.FirewallList](c, "G/firewalls?pageToken="+token+"&filter="+url.QueryEscape(filter))
			if len(page.Items) > 3 {
				t.Errorf("a page of %d", len(page.Items))
			}
			for _, f := range page.Items {
				all = append(all, strings.TrimPrefix(f.Name, "demo-"))
			}
			if token = page.NextPageToken; token == "" {
				return strings.Join(all, " ")
			}
		}
	}
	for filter, want := range map[string]string{
		`name eq ".*-internal"`:                               "infra-node-internal master-internal node-internal ssh-internal",
		`name eq icmp`:                                        "",
		`name eq demo-(icmp|ssh-external)`:                    "icmp ssh-external",
		`name ne '.*nal'`:                                     "icmp",
		`description eq ".*\"v\":1\} \(a\)"`:                  "icmp",
		`(network eq .*/demo-network) (name eq ".*ssh.*")`:    "ssh-external ssh-internal",
		`priority = 7 OR name = "demo-ssh-external"`:          "icmp ssh-external",
		`(name = demo-ssh-*) AND (name != demo-ssh-external)`: "ssh-internal",
	} {
		equal(t, filter, names(filter), want)
	}
	for _, filter := range []string{`colour = red`, `name eq "("`, `name`, `(name = a`, `name = a)`, `(name eq a) OR (name eq b)`, `(name eq a) (name = b)`} {
		c.expect("invalid", "GET", "G/firewalls?filter="+url.QueryEscape(filter), "")
	}

	all := get[compute.AddressAggregatedList](c, "/compute/v1/projects/demo-project/aggregated/addresses")
	equal(t, "global", len(all.Items["global"].Addresses), 1)
	equal(t, "regional", len(all.Items["regions/us-central1"].Addresses), 2)
	equal(t, "empty scope", all.Items["regions/us-east1"].Warning.Code, "NO_RESULTS_ON_PAGE")
}

func TestLabelsNeedSetLabels(t *testing.T) {
	c := newCloud(t, emulator.Options{})
	c.expect("", "POST", "G/addresses", `{"name":"a","labels":{"early":"1"}}`)
	a := get[compute.Address](c, "G/addresses/a")
	equal(t, "labels from the insert", len(a.Labels), 0)
	set := `{"labels":{"late":"1"},"labelFingerprint":"` + a.LabelFingerprint + `"}`
	c.expect("", "POST", "G/addresses/a/setLabels", set)
	c.expect("conditionNotMet", "POST", "G/addresses/a/setLabels", set)
	after := get[compute.Address](c, "G/addresses/a")
	equal(t, "address", fmt.Sprint(after.Address, after.Labels), a.Address+"map[late:1]")
}

func TestARangeNeedsExpandIPCidrRange(t *testing.T) {
	c := newCloud(t, emulator.Options{})
	c.seed("POST", "G/networks", `{"name":"custom","autoCreateSubnetworks":false}`)
	c.seed("POST", "R/subnetworks", `{"name":"sub","network":"global/networks/custom","ipCidrRange":"10.0.0.0/20"}`)
	fingerprint := `"fingerprint":"` + get[compute.Subnetwork](c, "R/subnetworks/sub").Fingerprint + `"`
	c.expect("invalid", "PATCH", "R/subnetworks/sub", `{"ipCidrRange":"10.0.0.0/16",`+fingerprint+`}`)
	c.expect("", "PATCH", "R/subnetworks/sub", `{"ipCidrRange":"10.0.0.0/20",`+fingerprint+`}`)
	c.expect("", "POST", "R/subnetworks/sub/expandIpCidrRange", `{"ipCidrRange":"10.0.0.0/16"}`)
	equal(t, "range", get[compute.Subnetwork](c, "R/subnetworks/sub").IpCidrRange, "10.0.0.0/16")
}

func TestSharedVPC(t *testing.T) {
	c := newCloud(t, emulator.Options{})
	c.AddProject("host")
	c.seed("POST", "/compute/v1/projects/host/global/networks", `{"name":"shared","autoCreateSubnetworks":true}`)
	body := template("t", `,"networkInterfaces":[{"network":"projects/host/global/networks/shared"}]`)
	c.expect("invalid", "POST", "G/instanceTemplates", body)
	c.ShareVPC("host", project)
	c.expect("", "POST", "G/instanceTemplates", body)
	c.expect("invalid", "POST", "G/firewalls", `{"name":"f","network":"projects/host/global/networks/shared","allowed":[{"IPProtocol":"tcp"}]}`)
	c.expect("", "POST", "Z/instanceGroupManagers", `{"name":"g","targetSize":0,"instanceTemplate":"global/instanceTemplates/t"}`)
	c.expect("RESOURCE_IN_USE_BY_ANOTHER_RESOURCE", "DELETE", "/compute/v1/projects/host/global/networks/shared", "")
}

func TestFamilyGivesItsNewestImage(t *testing.T) {
	c := newCloud(t, emulator.Options{})
	c.AddImage(project, "rhel-7-a", "rhel-7")
	equal(t, "image", get[compute.Image](c, "G/images/family/rhel-7").Name, "rhel-7-a")
	c.expect("notFound", "GET", "G/images/rhel-7", "")
}
