package kinds

import (
	"cmp"
	"context"

	compute "cloud.google.com/go/compute/apiv1"
	pb "cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/proto"

	"github.com/clusterkit/clusterkit/gcp/internal/api"
	"github.com/clusterkit/clusterkit/gcp/internal/resource"
)

// Firewall is a firewall rule.
var Firewall = &resource.Kind[*pb.Firewall]{
	Traits: needing(traits("firewall rule", "firewalls", "firewalls", "FIREWALLS"), "compute.networks.updatePolicy"),
	Head:   head[*pb.Firewall],
	Uses:   func(f *pb.Firewall) []string { return []string{f.GetNetwork()} },
	Fields: []resource.Field[*pb.Firewall]{
		{Name: "network", Fixed: true, Value: func(f *pb.Firewall) string { return links(f.GetNetwork()) }},
		{Name: "direction", Fixed: true, Value: func(f *pb.Firewall) string { return cmp.Or(f.GetDirection(), "INGRESS") }},
		{Name: "allowed", Value: func(f *pb.Firewall) string { return traffic(f.GetAllowed()) }},
		{Name: "denied", Fixed: true, Value: func(f *pb.Firewall) string { return traffic(f.GetDenied()) }},
		{Name: "sourceRanges", Value: func(f *pb.Firewall) string { return set(sourceRanges(f)) }},
		{Name: "sourceTags", Value: func(f *pb.Firewall) string { return set(f.GetSourceTags()) }},
		{Name: "sourceServiceAccounts", Value: func(f *pb.Firewall) string { return set(f.GetSourceServiceAccounts()) }},
		{Name: "destinationRanges", Value: func(f *pb.Firewall) string { return set(f.GetDestinationRanges()) }},
		{Name: "targetTags", Value: func(f *pb.Firewall) string { return set(f.GetTargetTags()) }},
		{Name: "targetServiceAccounts", Value: func(f *pb.Firewall) string { return set(f.GetTargetServiceAccounts()) }},
		{Name: "priority", Value: func(f *pb.Firewall) string { return number(*cmp.Or(f.Priority, new(int32(1000)))) }},
		{Name: "disabled", Value: func(f *pb.Firewall) string { return flag(f.GetDisabled()) }},
	},
	Get: func(ctx context.Context, c *api.Client, id resource.ID) (*pb.Firewall, error) {
		return c.Firewalls.Get(ctx, &pb.GetFirewallRequest{Project: id.Project, Firewall: id.Name})
	},
	List: func(ctx context.Context, c *api.Client, project string, filter *string) ([]*pb.Firewall, error) {
		return api.All(c.Firewalls.List(ctx, &pb.ListFirewallsRequest{Project: project, Filter: filter}))
	},
	Insert: func(ctx context.Context, c *api.Client, id resource.ID, want, _ *pb.Firewall) error {
		return c.Write(ctx, id.Project, func(rid *string) (*compute.Operation, error) {
			return c.Firewalls.Insert(ctx, &pb.InsertFirewallRequest{Project: id.Project, FirewallResource: want, RequestId: rid})
		})
	},
	Delete: func(ctx context.Context, c *api.Client, id resource.ID, _, _ *pb.Firewall) error {
		return c.Write(ctx, id.Project, func(rid *string) (*compute.Operation, error) {
			return c.Firewalls.Delete(ctx, &pb.DeleteFirewallRequest{Project: id.Project, Firewall: id.Name, RequestId: rid})
		})
	},
	Patch: func(ctx context.Context, c *api.Client, id resource.ID, want, live *pb.Firewall) error {
		// A whole update, because a patch cannot empty a list.
		whole := proto.CloneOf(want)
		whole.Description, whole.LogConfig, whole.SourceRanges = live.Description, live.LogConfig, sourceRanges(want)
		return c.Write(ctx, id.Project, func(rid *string) (*compute.Operation, error) {
			return c.Firewalls.Update(ctx, &pb.UpdateFirewallRequest{Project: id.Project, Firewall: id.Name, FirewallResource: whole, RequestId: rid})
		})
	},
}

// sourceRanges applies the server's rule that no source means every address.
func sourceRanges(f *pb.Firewall) []string {
	if len(f.GetSourceRanges())+len(f.GetSourceTags())+len(f.GetSourceServiceAccounts()) == 0 {
		return []string{"0.0.0.0/0"}
	}
	return f.GetSourceRanges()
}

// traffic reads the same whether there is an entry for each port or for each protocol.
func traffic[Entry interface {
	GetIPProtocol() string
	GetPorts() []string
}](entries []Entry) string {
	var all []string
	for _, entry := range entries {
		if len(entry.GetPorts()) == 0 {
			all = append(all, entry.GetIPProtocol())
		}
		for _, ports := range entry.GetPorts() {
			all = append(all, entry.GetIPProtocol()+":"+portRange(ports))
		}
	}
	return set(all)
}
