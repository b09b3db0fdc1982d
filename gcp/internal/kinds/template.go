package kinds

import (
	"context"
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"

	compute "cloud.google.com/go/compute/apiv1"
	pb "cloud.google.com/go/compute/apiv1/computepb"

	"github.com/clusterkit/clusterkit/gcp/internal/api"
	"github.com/clusterkit/clusterkit/gcp/internal/resource"
)

// Template is an instance template. Nothing in one can change.
var Template = &resource.Kind[*pb.InstanceTemplate]{
	Traits: updatedWith(loose(traits("instance template", "instanceTemplates", "instanceTemplates", "INSTANCE_TEMPLATES"))),
	Head:   head[*pb.InstanceTemplate],
	Uses:   func(t *pb.InstanceTemplate) []string { return []string{NIC(t).GetNetwork(), NIC(t).GetSubnetwork()} },
	Fields: []resource.Field[*pb.InstanceTemplate]{
		property("machineType", (*pb.InstanceProperties).GetMachineType),
		{Name: "image", Fixed: true, Value: func(t *pb.InstanceTemplate) string { return links(BootDisk(t).GetSourceImage()) }},
		{Name: "diskSizeGb", Fixed: true, Value: func(t *pb.InstanceTemplate) string { return number(BootDisk(t).GetDiskSizeGb()) }},
		{Name: "diskType", Fixed: true, Value: func(t *pb.InstanceTemplate) string { return BootDisk(t).GetDiskType() }},
		{Name: "network", Fixed: true, Value: func(t *pb.InstanceTemplate) string { return links(NIC(t).GetNetwork()) }},
		{Name: "subnet", Fixed: true, Value: func(t *pb.InstanceTemplate) string { return links(NIC(t).GetSubnetwork()) }},
		{Name: "externalIP", Fixed: true, Value: func(t *pb.InstanceTemplate) string { return flag(len(NIC(t).GetAccessConfigs()) > 0) }},
		property("canIpForward", func(p *pb.InstanceProperties) string { return flag(p.GetCanIpForward()) }),
		property("tags", func(p *pb.InstanceProperties) string { return set(p.GetTags().GetItems()) }),
		property("serviceAccount", func(p *pb.InstanceProperties) string { return first(p.GetServiceAccounts()).GetEmail() }),
		property("scopes", func(p *pb.InstanceProperties) string { return set(first(p.GetServiceAccounts()).GetScopes()) }),
		property("spot", func(p *pb.InstanceProperties) string { return flag(p.GetScheduling().GetProvisioningModel() == "SPOT") }),
		property("shielded", func(p *pb.InstanceProperties) string {
			return flag(p.GetShieldedInstanceConfig().GetEnableSecureBoot())
		}),
		{Name: "labels", Fixed: true, Entries: func(t *pb.InstanceTemplate) map[string]string { return t.GetProperties().GetLabels() }},
		{Name: "metadata", Fixed: true, Entries: shownMetadata},
	},
	Get: func(ctx context.Context, c *api.Client, id resource.ID) (*pb.InstanceTemplate, error) {
		return c.InstanceTemplates.Get(ctx, &pb.GetInstanceTemplateRequest{Project: id.Project, InstanceTemplate: id.Name})
	},
	List: func(ctx context.Context, c *api.Client, project string, filter *string) ([]*pb.InstanceTemplate, error) {
		return api.All(c.InstanceTemplates.List(ctx, &pb.ListInstanceTemplatesRequest{Project: project, Filter: filter}))
	},
	Insert: func(ctx context.Context, c *api.Client, id resource.ID, want, _ *pb.InstanceTemplate) error {
		return c.Write(ctx, id.Project, func(rid *string) (*compute.Operation, error) {
			return c.InstanceTemplates.Insert(ctx, &pb.InsertInstanceTemplateRequest{Project: id.Project, InstanceTemplateResource: want, RequestId: rid})
		})
	},
	Delete: func(ctx context.Context, c *api.Client, id resource.ID, _, _ *pb.InstanceTemplate) error {
		return c.Write(ctx, id.Project, func(rid *string) (*compute.Operation, error) {
			return c.InstanceTemplates.Delete(ctx, &pb.DeleteInstanceTemplateRequest{Project: id.Project, InstanceTemplate: id.Name, RequestId: rid})
		})
	},
}

func property(name string, value func(*pb.InstanceProperties) string) resource.Field[*pb.InstanceTemplate] {
	return resource.Field[*pb.InstanceTemplate]{Name: name, Fixed: true, Value: func(t *pb.InstanceTemplate) string { return value(t.GetProperties()) }}
}

func first[T any](items []*T) *T {
	if len(items) == 0 {
		return nil
	}
	return items[0]
}

// BootDisk returns how a template's boot disk is made.
func BootDisk(t *pb.InstanceTemplate) *pb.AttachedDiskInitializeParams {
	return first(t.GetProperties().GetDisks()).GetInitializeParams()
}

// NIC returns a template's first network interface.
func NIC(t *pb.InstanceTemplate) *pb.NetworkInterface {
	return first(t.GetProperties().GetNetworkInterfaces())
}

var secretKey = regexp.MustCompile(`(?i)script|user-?data|secret|token|passw|credential|kube-?(env|config)|private`)

// shownMetadata hashes what may hold a secret, so that no plan can print it.
func shownMetadata(t *pb.InstanceTemplate) map[string]string {
	shown := map[string]string{}
	for _, item := range t.GetProperties().GetMetadata().GetItems() {
		value := item.GetValue()
		if secretKey.MatchString(item.GetKey()) || strings.Contains(value, "\n") {
			value = fmt.Sprintf("sha256:%.12x", sha256.Sum256([]byte(value)))
		}
		shown[item.GetKey()] = value
	}
	return shown
}
