package main

import (
	"github.com/spf13/cobra"

	"github.com/clusterkit/clusterkit/cmd/internal/term"
	"github.com/clusterkit/clusterkit/gcp"
	"github.com/clusterkit/clusterkit/gcp/config"
)

func newApplyCommand(s term.Streams) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "apply",
		Short: "Build the cluster, or bring it in line with the files",
		Long: `Show the plan, check that it can work, ask, and then make the changes side by side.

It repairs drift, resizes groups and removes what has left the files. A changed template
restarts no VM: see 'roll'. Whatever cannot be made again as it was needs a flag of its own.`,
		Example: `  gcp-provision apply -f cluster.yaml
  gcp-provision apply -f ci.yaml -e prefix=ci-1234- --ttl 4h --yes`,
		Args: onlyFlags,
	}
	in, reach, options := inputFlags(cmd), cloudFlags(cmd), buildFlags(cmd)
	write := applyingFlags(cmd, gcp.AllowDestroy, gcp.IncludeControlPlane, gcp.DeleteBucketContents)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return reach.runOn(cmd, s, in, func(s *session, cluster *config.Cluster) error { return write.planAndApply(s, cluster, *options) })
	}
	return cmd
}
