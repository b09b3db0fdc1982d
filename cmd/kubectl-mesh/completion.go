package main

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/mod/semver"

	"github.com/clusterkit/clusterkit/plugins/mesh"
)

// completeVersion offers the versions that run in the cluster and those on disk, newest first.
func (f *settingsFlags) completeVersion(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	running, directive := f.plugin.Complete(mesh.RunningVersions)(cmd, args, typed)
	onDisk, _ := mesh.ChartVersions(cmd.Context(), f.Charts) // a wrong --charts offers none
	versions := slices.DeleteFunc(append(running, onDisk...), func(version string) bool {
		return !strings.HasPrefix(version, typed) || !semver.IsValid("v"+version)
	})
	slices.SortFunc(versions, func(a, b string) int { return semver.Compare("v"+b, "v"+a) })
	return slices.Compact(versions), directive | cobra.ShellCompDirectiveKeepOrder
}

var completeComponent = cobra.FixedCompletions(
	[]string{"global.", "base.", "istiod.", "gateway.", "gateways.", "cni.", "ztunnel."},
	cobra.ShellCompDirectiveNoFileComp|cobra.ShellCompDirectiveNoSpace)
