package kinds

import (
	"cmp"
	"context"

	compute "cloud.google.com/go/compute/apiv1"
	pb "cloud.google.com/go/compute/apiv1/computepb"

	"github.com/clusterkit/clusterkit/gcp/internal/api"
	"github.com/clusterkit/clusterkit/gcp/internal/resource"
)

// TCPProxy joins a global forwarding rule to a backend service.
var TCPProxy = &resource.Kind[*pb.TargetTcpProxy]{
	Traits: needing(traits("TCP proxy", "targetTcpProxies", "targetTcpProxies", "TARGET_TCP_PROXIES"), "compute.backendServices.use"),
	Head:   head[*pb.TargetTcpProxy],
	Uses:   func(p *pb.TargetTcpProxy) []string { return []string{p.GetService()} },
	Fields: []resource.Field[*pb.TargetTcpProxy]{
		{Name: "service", Set: setProxyService, Value: func(p *pb.TargetTcpProxy) string { return links(p.GetService()) }},
		{Name: "proxyHeader", Set: setProxyHeader, Value: func(p *pb.TargetTcpProxy) string { return cmp.Or(p.GetProxyHeader(), "NONE") }},
	},
	Get: func(ctx context.Context, c *api.Client, id resource.ID) (*pb.TargetTcpProxy, error) {
		return c.TargetTCPProxies.Get(ctx, &pb.GetTargetTcpProxyRequest{Project: id.Project, TargetTcpProxy: id.Name})
	},
	List: func(ctx context.Context, c *api.Client, project string, filter *string) ([]*pb.TargetTcpProxy, error) {
		return api.All(c.TargetTCPProxies.List(ctx, &pb.ListTargetTcpProxiesRequest{Project: project, Filter: filter}))
	},
	Insert: func(ctx context.Context, c *api.Client, id resource.ID, want, _ *pb.TargetTcpProxy) error {
		return c.Write(ctx, id.Project, func(rid *string) (*compute.Operation, error) {
			return c.TargetTCPProxies.Insert(ctx, &pb.InsertTargetTcpProxyRequest{Project: id.Project, TargetTcpProxyResource: want, RequestId: rid})
		})
	},
	Delete: func(ctx context.Context, c *api.Client, id resource.ID, _, _ *pb.TargetTcpProxy) error {
		return c.Write(ctx, id.Project, func(rid *string) (*compute.Operation, error) {
			return c.TargetTCPProxies.Delete(ctx, &pb.DeleteTargetTcpProxyRequest{Project: id.Project, TargetTcpProxy: id.Name, RequestId: rid})
		})
	},
}

func setProxyService(ctx context.Context, c *api.Client, id resource.ID, want, _ *pb.TargetTcpProxy) error {
	body := &pb.TargetTcpProxiesSetBackendServiceRequest{Service: want.Service}
	return c.Write(ctx, id.Project, func(rid *string) (*compute.Operation, error) {
		return c.TargetTCPProxies.SetBackendService(ctx, &pb.SetBackendServiceTargetTcpProxyRequest{
			Project: id.Project, TargetTcpProxy: id.Name, TargetTcpProxiesSetBackendServiceRequestResource: body, RequestId: rid,
		})
	})
}

func setProxyHeader(ctx context.Context, c *api.Client, id resource.ID, want, _ *pb.TargetTcpProxy) error {
	body := &pb.TargetTcpProxiesSetProxyHeaderRequest{ProxyHeader: want.ProxyHeader}
	return c.Write(ctx, id.Project, func(rid *string) (*compute.Operation, error) {
		return c.TargetTCPProxies.SetProxyHeader(ctx, &pb.SetProxyHeaderTargetTcpProxyRequest{
			Project: id.Project, TargetTcpProxy: id.Name, TargetTcpProxiesSetProxyHeaderRequestResource: body, RequestId: rid,
		})
	})
}
