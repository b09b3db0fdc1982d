package kinds

import (
	"context"
	"strings"

	compute "cloud.google.com/go/compute/apiv1"
	pb "cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/proto"

	"github.com/clusterkit/clusterkit/gcp/internal/api"
	"github.com/clusterkit/clusterkit/gcp/internal/resource"
)

// HealthCheck probes a backend service's VMs over HTTPS.
var HealthCheck = &resource.Kind[*pb.HealthCheck]{
	Traits: traits("health check", "healthChecks", "healthChecks", "HEALTH_CHECKS"),
	Head:   head[*pb.HealthCheck],
	Fields: checkFields,
	Get: func(ctx context.Context, c *api.Client, id resource.ID) (*pb.HealthCheck, error) {
		return c.HealthChecks.Get(ctx, &pb.GetHealthCheckRequest{Project: id.Project, HealthCheck: id.Name})
	},
	List: func(ctx context.Context, c *api.Client, project string, filter *string) ([]*pb.HealthCheck, error) {
		return api.All(c.HealthChecks.List(ctx, &pb.ListHealthChecksRequest{Project: project, Filter: filter}))
	},
	Insert: func(ctx context.Context, c *api.Client, id resource.ID, want, _ *pb.HealthCheck) error {
		return c.Write(ctx, id.Project, func(rid *string) (*compute.Operation, error) {
			return c.HealthChecks.Insert(ctx, &pb.InsertHealthCheckRequest{Project: id.Project, HealthCheckResource: want, RequestId: rid})
		})
	},
	Delete: func(ctx context.Context, c *api.Client, id resource.ID, _, _ *pb.HealthCheck) error {
		return c.Write(ctx, id.Project, func(rid *string) (*compute.Operation, error) {
			return c.HealthChecks.Delete(ctx, &pb.DeleteHealthCheckRequest{Project: id.Project, HealthCheck: id.Name, RequestId: rid})
		})
	},
	Patch: func(ctx context.Context, c *api.Client, id resource.ID, want, live *pb.HealthCheck) error {
		return c.Write(ctx, id.Project, func(rid *string) (*compute.Operation, error) {
			return c.HealthChecks.Update(ctx, &pb.UpdateHealthCheckRequest{
				Project: id.Project, HealthCheck: id.Name, HealthCheckResource: revised(want, live), RequestId: rid,
			})
		})
	},
}

var checkFields = []resource.Field[*pb.HealthCheck]{
	{Name: "type", Value: (*pb.HealthCheck).GetType},
	{Name: "port", Value: func(h *pb.HealthCheck) string { return number(probeOf(h).GetPort()) }},
	{Name: "requestPath", Value: func(h *pb.HealthCheck) string { return probeOf(h).GetRequestPath() }},
	{Name: "host", Value: func(h *pb.HealthCheck) string { return probeOf(h).GetHost() }},
	{Name: "checkIntervalSec", Value: func(h *pb.HealthCheck) string { return number(h.GetCheckIntervalSec()) }},
	{Name: "timeoutSec", Value: func(h *pb.HealthCheck) string { return number(h.GetTimeoutSec()) }},
	{Name: "healthyThreshold", Value: func(h *pb.HealthCheck) string { return number(h.GetHealthyThreshold()) }},
	{Name: "unhealthyThreshold", Value: func(h *pb.HealthCheck) string { return number(h.GetUnhealthyThreshold()) }},
	{Name: "networkProject", Value: func(h *pb.HealthCheck) string { return head(h).Mark.NetworkProject }},
	{Name: "owns", Value: func(h *pb.HealthCheck) string {
		var names []string
		for _, id := range head(h).Mark.Lists {
			names = append(names, strings.TrimPrefix(id.String(), "projects/"+id.Project+"/"))
		}
		return set(names)
	}},
}

type probe interface {
	GetPort() int32
	GetRequestPath() string
	GetHost() string
}

func probeOf(h *pb.HealthCheck) probe {
	if h.GetHttpsHealthCheck() != nil {
		return h.GetHttpsHealthCheck()
	}
	return h.GetHttpHealthCheck()
}

// revised is want with all that people added to live: its logging, and its words around the mark.
func revised(want, live *pb.HealthCheck) *pb.HealthCheck {
	next := proto.CloneOf(want)
	next.LogConfig = live.LogConfig
	next.Description = new(resource.WithMark(live.GetDescription(), head(want).Mark))
	return next
}
