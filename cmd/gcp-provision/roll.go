package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/clusterkit/clusterkit/cmd/internal/term"
	"github.com/clusterkit/clusterkit/gcp"
	"github.com/clusterkit/clusterkit/gcp/config"
)

func newRollCommand(s term.Streams) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "roll GROUP",
		Short: "Replace a group's VMs that are on an old template",
		Long: `Replace the VMs that were made from an older template than their group's, a few at a time.
Their disks are lost. Each batch waits until the group is stable, which says that its VMs run,
not that what is on them is ready. It drains no node.`,
		Example: "  gcp-provision roll node -f cluster.yaml --allow-destroy",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("name one group, as in 'gcp-provision roll node -f cluster.yaml'")
			}
			return nil
		},
	}
	in, reach, write := inputFlags(cmd), cloudFlags(cmd), writingFlags(cmd, gcp.AllowDestroy, gcp.IncludeControlPlane)
	var options gcp.RollOptions
	unmarkedFlag(cmd, &options.IncludeUnmarked)
	cmd.Flags().IntVar(&options.BatchSize, "batch-size", 0, "how many VMs go at a time (default 3, or 1 for the control plane)")
	cmd.ValidArgsFunction = func(_ *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
		if cluster, _, err := config.Load(in.files, in.overrides); err == nil && len(args) == 0 {
			for _, group := range cluster.Groups {
				names = append(names, group.Name)
			}
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if cmd.Flags().Changed("batch-size") && options.BatchSize < 1 {
			return fmt.Errorf("--batch-size is %d, and must be at least 1", options.BatchSize)
		}
		return reach.runOn(cmd, s, in, func(s *session, cluster *config.Cluster) error {
			options.Consents = write.given()
			options.Confirm = func(vms []string) error {
				write.forPeople(s.Streams).Printf("On an old template: %s\n", strings.Join(vms, ", "))
				return s.confirm(write.yes, fmt.Sprintf("Replace these %d VMs, and lose their disks?", len(vms)))
			}
			result, err := s.Roll(s.ctx, cluster, args[0], options)
			s.clearProgress()
			switch {
			case result == nil:
			case write.output.String() == term.JSON:
				err = errors.Join(err, s.JSON(result))
			case len(result.Outdated) > 0:
				s.Printf("Replaced %d of %d VMs.\n", len(result.Replaced), len(result.Outdated))
			default:
				s.Printf("Every VM of group %s is on the group's template. To change that template, run 'gcp-provision apply'.\n", result.Group)
			}
			return err
		})
	}
	return cmd
}
