package kinds

import (
	"cmp"
	"context"
	"strconv"
	"strings"

	compute "cloud.google.com/go/compute/apiv1"
	pb "cloud.google.com/go/compute/apiv1/computepb"

	"github.com/clusterkit/clusterkit/gcp/internal/api"
	"github.com/clusterkit/clusterkit/gcp/internal/resource"
)

// Network is a VPC network.
var Network = &resource.Kind[*pb.Network]{
	Traits: borrowable(precious(traits("network", "networks", "networks", "NETWORKS"))),
	Head:   head[*pb.Network],
	Fields: []resource.Field[*pb.Network]{
		{Name: "autoCreateSubnetworks", Fixed: true, Value: func(n *pb.Network) string { return strconv.FormatBool(n.GetAutoCreateSubnetworks()) }},
		{Name: "routingMode", Value: func(n *pb.Network) string { return cmp.Or(n.GetRoutingConfig().GetRoutingMode(), "REGIONAL") }},
	},
	Get: func(ctx context.Context, c *api.Client, id resource.ID) (*pb.Network, error) {
		return c.Networks.Get(ctx, &pb.GetNetworkRequest{Project: id.Project, Network: id.Name})
	},
	List: func(ctx context.Context, c *api.Client, project string, filter *string) ([]*pb.Network, error) {
		return api.All(c.Networks.List(ctx, &pb.ListNetworksRequest{Project: project, Filter: filter}))
	},
	Insert: func(ctx context.Context, c *api.Client, id resource.ID, want, _ *pb.Network) error {
		return c.Write(ctx, id.Project, func(rid *string) (*compute.Operation, error) {
			return c.Networks.Insert(ctx, &pb.InsertNetworkRequest{Project: id.Project, NetworkResource: want, RequestId: rid})
		})
	},
	Patch: func(ctx context.Context, c *api.Client, id resource.ID, want, _ *pb.Network) error {
		patch := &pb.Network{RoutingConfig: want.RoutingConfig}
		return c.Write(ctx, id.Project, func(rid *string) (*compute.Operation, error) {
			return c.Networks.Patch(ctx, &pb.PatchNetworkRequest{Project: id.Project, Network: id.Name, NetworkResource: patch, RequestId: rid})
		})
	},
	Delete: func(ctx context.Context, c *api.Client, id resource.ID, _, _ *pb.Network) error {
		return c.Write(ctx, id.Project, func(rid *string) (*compute.Operation, error) {
			return c.Networks.Delete(ctx, &pb.DeleteNetworkRequest{Project: id.Project, Network: id.Name, RequestId: rid})
		})
	},
	Holders: networkHolders,
}

// networkHolders lists what others tend to leave on a network. The server's own error names only one.
func networkHolders(ctx context.Context, c *api.Client, id resource.ID) ([]string, error) {
	filter := `network eq ".*/` + id.Name + `"`
	var holders []string
	for _, kind := range []resource.AnyKind{Firewall, Router} {
		found, err := kind.Search(ctx, c, id.Project, filter)
		if err != nil {
			return holders, err
		}
		for _, holder := range found {
			holders = append(holders, holder.String())
		}
	}
	routes, err := api.Read(ctx, func() ([]*pb.Route, error) {
		return api.All(c.Routes.List(ctx, &pb.ListRoutesRequest{Project: id.Project, Filter: &filter}))
	})
	for _, route := range routes {
		// A network's own routes go with it.
		if !strings.HasPrefix(route.GetName(), "default-route-") {
			holders = append(holders, "route "+route.GetName())
		}
	}
	return holders, err
}
