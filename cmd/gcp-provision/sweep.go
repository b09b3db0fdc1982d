package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/clusterkit/clusterkit/cmd/internal/term"
	"github.com/clusterkit/clusterkit/gcp"
)

// swept is what became of one expired cluster.
type swept struct {
	Cluster gcp.Identity `json:"cluster"`
	Result  *gcp.Result  `json:"result,omitempty"`
	Error   string       `json:"error,omitempty"`
}

func newSweepCommand(s term.Streams) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sweep",
		Short: "Destroy a project's expired clusters",
		Long: `Destroy each cluster whose expiry, set by 'apply --ttl', has passed. It needs no files, and obeys
every guard of destroy. A cluster with no expiry, or one that cannot be read, is kept.
One cluster's failure does not stop the others.`,
		Example: "  gcp-provision sweep --project demo-project --yes",
		Args:    cobra.NoArgs,
	}
	project, reach, write := projectFlag(cmd), cloudFlags(cmd), applyingFlags(cmd, gcp.DeleteBucketContents)
	dryRun := cmd.Flags().Bool("dry-run", false, "show the plans, and destroy nothing")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return reach.run(cmd, s, func(s *session) error {
			clusters, err := s.List(s.ctx, *project)
			if err != nil {
				return err
			}
			results, failures := []swept{}, []error{}
			for _, cluster := range clusters {
				if cluster.Note != "" {
					s.Warnf("keeping cluster %s: %s", cluster.Identity, cluster.Note)
				}
				if !cluster.Expired(time.Now()) || s.ctx.Err() != nil {
					continue
				}
				entry := swept{Cluster: cluster.Identity}
				if entry.Result, err = sweepOne(s, write, cluster.Identity, *dryRun); errors.Is(err, gcp.ErrNotExpired) {
					continue
				}
				if err != nil {
					entry.Error, failures = err.Error(), append(failures, fmt.Errorf("cluster %s: %w", cluster.Identity, err))
				}
				results = append(results, entry)
			}
			if write.output.String() == term.JSON {
				failures = append(failures, s.JSON(results))
			} else if len(results) == 0 {
				s.Printf("No cluster in project %s has expired.\n", *project)
			}
			return cmp.Or(errors.Join(failures...), context.Cause(s.ctx))
		})
	}
	return cmd
}

func sweepOne(s *session, write *writing, cluster gcp.Identity, dryRun bool) (*gcp.Result, error) {
	plan, err := s.PlanSweep(s.ctx, cluster, time.Now())
	if err != nil {
		return nil, err
	}
	if dryRun {
		printPlan(write.forPeople(s.Streams), plan)
		printNeeds(write.forPeople(s.Streams), plan)
		return &gcp.Result{Plan: plan, Steps: []gcp.StepResult{}}, nil
	}
	return write.apply(s, plan)
}
