package gcp

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/clusterkit/clusterkit/gcp/config"
	"github.com/clusterkit/clusterkit/gcp/internal/api"
	"github.com/clusterkit/clusterkit/gcp/internal/engine"
	"github.com/clusterkit/clusterkit/gcp/internal/kinds"
	"github.com/clusterkit/clusterkit/gcp/internal/resource"
	"github.com/clusterkit/clusterkit/gcp/internal/stack"
)

// RollOptions says how to replace a group's VMs.
type RollOptions struct {
	// BatchSize is how many go at a time. Zero means 3, or 1 for the control plane.
	BatchSize       int
	IncludeUnmarked bool
	Consents        []Consent
	// Confirm, if set, is shown the VMs before the first is replaced. Its error stops the roll.
	Confirm func(vms []string) error
}

// RollResult names the VMs that were on an old template, and those of them that have been replaced.
type RollResult struct {
	Group    string   `json:"group"`
	Outdated []string `json:"outdated"`
	Replaced []string `json:"replaced"`
}

// outdatedVMs is one zone's part of a roll.
type outdatedVMs struct {
	group *resource.Object
	links []string
}

// Roll replaces the VMs of a group that are on an old template. Each batch waits
// until the whole group is stable, so a template that cannot boot costs one batch.
func (c *Client) Roll(ctx context.Context, cluster *config.Cluster, name string, options RollOptions) (*RollResult, error) {
	group, err := groupNamed(cluster, name)
	if err != nil {
		return nil, err
	}
	zones, err := c.findOutdated(ctx, cluster, group, options.IncludeUnmarked)
	if err != nil {
		return nil, err
	}
	result := &RollResult{Group: group.Name, Outdated: []string{}, Replaced: []string{}}
	for _, zone := range zones {
		result.Outdated = append(result.Outdated, baseNames(zone.links)...)
	}
	if len(result.Outdated) == 0 {
		return result, c.awaitGroups(ctx, zones)
	}

	needs, batchSize := []Need{{AllowDestroy, "replacing a VM deletes its disk"}}, cmp.Or(options.BatchSize, 3)
	if slices.ContainsFunc(zones, func(zone outdatedVMs) bool { return stack.IsControlPlane(cluster, zone.group) }) {
		needs, batchSize = append(needs, Need{IncludeControlPlane, fmt.Sprintf(controlPlaneLoss, "group "+group.Name)}), cmp.Or(options.BatchSize, 1)
	}
	if err := unmet(needs, options.Consents); err != nil {
		return nil, fmt.Errorf("nothing was changed:\n%w", err)
	}
	c.warnOfLosses(needs)
	if options.Confirm != nil {
		if err := options.Confirm(result.Outdated); err != nil {
			return nil, err
		}
	}
	if err := c.awaitGroups(ctx, zones); err != nil {
		return result, err
	}
	for _, zone := range zones {
		for batch := range slices.Chunk(zone.links, max(batchSize, 1)) {
			if err := c.replace(ctx, zone.group.ID, batch); err != nil {
				return result, err
			}
			result.Replaced = append(result.Replaced, baseNames(batch)...)
		}
	}
	return result, nil
}

func (c *Client) findOutdated(ctx context.Context, cluster *config.Cluster, group config.Group, includeUnmarked bool) (zones []outdatedVMs, err error) {
	target := targetOf(cluster)
	facts, err := c.read(ctx, target, true)
	if err != nil {
		return nil, err
	}
	for _, id := range stack.ManagerIDs(cluster, group) {
		live := usable(cluster, facts, id)
		if live == nil {
			return nil, notBuilt(cluster, id.Name)
		}
		if policy := (engine.Policy{Owner: target.Owner, IncludeUnmarked: includeUnmarked}); !policy.MayChange(live) {
			return nil, fmt.Errorf("%s has no owner mark; pass --include-unmarked to roll it", live)
		}
		vms, err := kinds.VMs(ctx, c.api, id)
		if err != nil {
			return nil, fmt.Errorf("cannot list the VMs of %s: %w", live, err)
		}
		zone := outdatedVMs{group: live}
		for _, vm := range vms {
			// One that an interrupted roll is replacing needs only to be waited for.
			if kinds.IsOutdated(vm, kinds.Group.Value(live)) && vm.GetCurrentAction() != "RECREATING" && vm.GetCurrentAction() != "DELETING" {
				zone.links = append(zone.links, vm.GetInstance())
			}
		}
		zones = append(zones, zone)
	}
	return zones, nil
}

func (c *Client) awaitGroups(ctx context.Context, zones []outdatedVMs) error {
	for _, zone := range zones {
		err := c.quietly(ctx, zone.group.String(), func(ctx context.Context) error { return zone.group.Kind.AwaitRest(ctx, c.api, zone.group.ID) })
		if err != nil {
			return fmt.Errorf("waiting until %s is stable: %w", zone.group, err)
		}
	}
	return nil
}

func (c *Client) replace(ctx context.Context, group resource.ID, vms []string) error {
	subject := strings.Join(baseNames(vms), ", ")
	report := func(state string) { c.observe(Event{Working, subject, state}) }
	report("replacing")
	err := kinds.Recreate(api.WithReporter(ctx, report), c.api, group, vms)
	if c.ended(ctx, subject, "replaced", err); err != nil {
		return fmt.Errorf("replacing %s: %w", subject, err)
	}
	return nil
}

func baseNames(links []string) []string {
	names := make([]string, len(links))
	for i, link := range links {
		names[i] = path.Base(link)
	}
	return names
}

// groupNamed takes a group's name in the config, or its manager's in the cloud.
func groupNamed(cluster *config.Cluster, name string) (config.Group, error) {
	var names []string
	for _, group := range cluster.Groups {
		names = append(names, group.Name)
	}
	i := slices.Index(names, name)
	if i < 0 {
		i = slices.IndexFunc(cluster.Groups, func(group config.Group) bool { return group.Manager == name })
	}
	if i < 0 {
		return config.Group{}, fmt.Errorf("the cluster has no group %q; it has %s", name, strings.Join(names, ", "))
	}
	return cluster.Groups[i], nil
}
