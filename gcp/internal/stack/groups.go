package stack

import (
	"cmp"
	"slices"
	"strings"

	pb "cloud.google.com/go/compute/apiv1/computepb"

	"github.com/clusterkit/clusterkit/gcp/config"
	"github.com/clusterkit/clusterkit/gcp/internal/kinds"
	"github.com/clusterkit/clusterkit/gcp/internal/resource"
)

// ManagerIDs identifies a group's manager in each of its zones.
func ManagerIDs(c *config.Cluster, group config.Group) []resource.ID {
	ids := make([]resource.ID, len(group.Zones))
	for i, zone := range group.Zones {
		ids[i] = kinds.Group.ID(c.Project, resource.InZone(zone), group.Manager)
	}
	return ids
}

// IsControlPlane reports whether a live group is the control plane, or was until the config changed.
func IsControlPlane(c *config.Cluster, live *resource.Object) bool {
	serves := func(port *pb.NamedPort) bool { return port.GetName() == c.API.PortName }
	named := func(group config.Group) bool { return group.ControlPlane && group.Manager == live.ID.Name }
	manager := kinds.Group.Value(live)
	return manager != nil && (slices.ContainsFunc(manager.GetNamedPorts(), serves) || slices.ContainsFunc(c.Groups, named))
}

func (b *builder) addGroups() {
	successors := b.suffixedTemplates()
	network := NetworkID(b.Cluster)
	for _, group := range b.Groups {
		template := b.add(b.chooseTemplate(group, successors[group.TemplateStem()]))
		zones := int32(len(group.Zones))
		for i, id := range ManagerIDs(b.Cluster, group) {
			size := group.Size / zones
			if int32(i) < group.Size%zones {
				size++
			}
			manager := &pb.InstanceGroupManager{
				Name: &group.Manager, Description: b.mark, InstanceTemplate: new(template.ID.Link()), TargetSize: &size,
			}
			if len(group.Manager) > longestBaseName {
				manager.BaseInstanceName = new(strings.TrimRight(group.Manager[:longestBaseName], "-"))
			}
			if group.ControlPlane {
				manager.NamedPorts = []*pb.NamedPort{{Name: &b.API.PortName, Port: &b.API.BackendPort}}
			}
			for _, balancer := range []*config.PoolBalancer{b.Internal, b.Router} {
				if balancer != nil && balancer.Group == group.Name {
					manager.TargetPools = append(manager.TargetPools, PoolID(b.Cluster, balancer).Link())
				}
			}
			b.add(kinds.Group.Want(id, &kinds.Manager{
				InstanceGroupManager: manager, Network: network.String(), Subnet: cmp.Or(b.subnet, autoSubnet(network, b.Region)).String(),
			})).Await = group.WaitForStable
		}
	}
}

// A VM's name is its group's base name, a dash and four characters.
const longestBaseName = 58
