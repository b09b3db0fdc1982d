package main

import (
	"github.com/spf13/cobra"

	"github.com/clusterkit/clusterkit/cmd/internal/term"
	"github.com/clusterkit/clusterkit/gcp"
	"github.com/clusterkit/clusterkit/gcp/config"
)

func newDestroyCommand(s term.Streams) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "destroy",
		Short: "Remove all that is the cluster's, and nothing else",
		Long: `Delete every resource that carries the cluster's owner mark, whether or not the files still
name it, and then list again to prove that they are gone. The DNS zone and a borrowed network stay.`,
		Example: "  gcp-provision destroy -f cluster.yaml --delete-bucket-contents",
		Args:    onlyFlags,
	}
	in, reach, write := inputFlags(cmd), cloudFlags(cmd), applyingFlags(cmd, gcp.DeleteBucketContents)
	options := gcp.PlanOptions{Destroy: true}
	unmarkedFlag(cmd, &options.IncludeUnmarked)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return reach.runOn(cmd, s, in, func(s *session, cluster *config.Cluster) error { return write.planAndApply(s, cluster, options) })
	}
	return cmd
}
