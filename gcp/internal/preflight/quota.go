package preflight

import (
	"context"
	"maps"
	"slices"
	"strings"

	pb "cloud.google.com/go/compute/apiv1/computepb"

	"github.com/clusterkit/clusterkit/gcp/internal/api"
	"github.com/clusterkit/clusterkit/gcp/internal/engine"
	"github.com/clusterkit/clusterkit/gcp/internal/kinds"
	"github.com/clusterkit/clusterkit/gcp/internal/resource"
)

// quotas holds one scope's, by metric.
type quotas map[string]*pb.Quota

func byMetric(list []*pb.Quota) quotas {
	found := quotas{}
	for _, quota := range list {
		found[quota.GetMetric()] = quota
	}
	return found
}

func shortQuotas(ctx context.Context, s *Subject) (found []Finding, err error) {
	if s.Cluster == nil {
		return nil, nil
	}
	var project *pb.Project
	var regions []*pb.Region
	var cpus map[machine]int32
	if err := s.Client.Together(
		func() (err error) {
			project, err = api.Read(ctx, func() (*pb.Project, error) {
				return s.Client.Projects.Get(ctx, &pb.GetProjectRequest{Project: s.Owner.Project})
			})
			return err
		},
		func() (err error) {
			regions, err = api.Read(ctx, func() ([]*pb.Region, error) {
				return api.All(s.Client.Regions.List(ctx, &pb.ListRegionsRequest{Project: s.Owner.Project}))
			})
			return err
		},
		func() (err error) {
			cpus, err = s.cpus()
			return err
		},
	); err != nil {
		return nil, err
	}
	i := slices.IndexFunc(regions, func(region *pb.Region) bool { return region.GetName() == s.Cluster.Region })
	if i < 0 {
		return []Finding{failure("'gcloud compute regions list' shows those that it has", "project %s has no region %s", s.Owner.Project, s.Cluster.Region)}, nil
	}
	global, regional := byMetric(project.GetQuotas()), byMetric(regions[i].GetQuotas())
	globalNeed, regionalNeed := s.resourceNeeds(regional, len(regions))
	for _, change := range s.vmChanges() {
		if strings.HasPrefix(change.machine.zone, s.Cluster.Region+"-") {
			change.addNeeds(regionalNeed, regional, cpus[change.machine])
		}
		globalNeed["CPUS_ALL_REGIONS"] += float64(change.count * cpus[change.machine])
	}
	return append(global.shortOf(globalNeed, "project "+s.Owner.Project), regional.shortOf(regionalNeed, "region "+s.Cluster.Region)...), nil
}

// resourceNeeds counts nothing as freed by a delete, as it may come after the creates.
func (s *Subject) resourceNeeds(regional quotas, regions int) (globalNeed, regionalNeed map[string]float64) {
	globalNeed, regionalNeed = map[string]float64{}, map[string]float64{}
	for _, c := range s.Plan.Changes {
		if !c.Makes() || c.Want.ID.Project != s.Owner.Project {
			continue
		}
		if kinds.Network.Value(c.Want).GetAutoCreateSubnetworks() {
			globalNeed["SUBNETWORKS"] += float64(regions)
		}
		metric := c.Want.Kind.Describe().Quota
		if c.Action == engine.Create && c.Want.ID.Scope != resource.Global && regional[metric] != nil {
			regionalNeed[metric]++
		} else if c.Action == engine.Create {
			globalNeed[metric]++
		}
	}
	return globalNeed, regionalNeed
}

func (v vms) addNeeds(need map[string]float64, regional quotas, cpus int32) {
	// N1 and E2 count as plain CPUS; later families have a quota each, and Spot VMs may have one.
	cpuMetric := "CPUS"
	family, _, _ := strings.Cut(v.machine.name, "-")
	if own := strings.ToUpper(family) + "_CPUS"; family != "e2" && regional[own] != nil {
		cpuMetric = own
	}
	if v.shape.GetScheduling().GetProvisioningModel() == "SPOT" && regional["PREEMPTIBLE_CPUS"].GetLimit() > 0 {
		cpuMetric = "PREEMPTIBLE_CPUS"
	}
	diskMetric := map[string]string{"pd-standard": "DISKS_TOTAL_GB", "pd-balanced": "SSD_TOTAL_GB", "pd-ssd": "SSD_TOTAL_GB"}[v.disk.GetDiskType()]

	count := float64(v.count)
	need["INSTANCES"] += count
	need[cpuMetric] += count * float64(cpus)
	need[diskMetric] += count * float64(v.disk.GetDiskSizeGb())
	for _, nic := range v.shape.GetNetworkInterfaces() {
		need["IN_USE_ADDRESSES"] += count * float64(len(nic.GetAccessConfigs()))
	}
}

func (q quotas) shortOf(need map[string]float64, where string) (found []Finding) {
	for _, metric := range slices.Sorted(maps.Keys(need)) {
		quota := q[metric]
		// A negative limit means that there is none.
		if quota == nil || quota.GetLimit() < 0 || need[metric] <= 0 || quota.GetUsage()+need[metric] <= quota.GetLimit() {
			continue
		}
		remedy := "free some, or ask for more under IAM & Admin, Quotas"
		if metric == "SUBNETWORKS" && need[metric] > 1 {
			remedy = "an auto-mode network takes one in every region: give network.range in a config file to make just one, or ask for more"
		}
		found = append(found, failure(remedy, "%s in %s: %.0f more are needed, and %.0f of %.0f are in use",
			metric, where, need[metric], quota.GetUsage(), quota.GetLimit()))
	}
	return found
}
