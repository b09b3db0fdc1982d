package gcp

import (
	"cmp"
	"context"
	"net"
	"slices"

	"github.com/clusterkit/clusterkit/gcp/config"
	"github.com/clusterkit/clusterkit/gcp/internal/api"
	"github.com/clusterkit/clusterkit/gcp/internal/preflight"
	"github.com/clusterkit/clusterkit/gcp/internal/stack"
)

// Finding is one result of one check.
type Finding struct {
	// Check is a stable id.
	Check string `json:"check"`
	// Status is ok, skipped, warning or failed. What could not be checked is a warning.
	Status  string `json:"status"`
	Message string `json:"message"`
	Remedy  string `json:"remedy,omitempty"`
}

// Failed reports whether the finding would stop an apply.
func (f Finding) Failed() bool { return f.Status == string(preflight.Failed) }

// SkippableChecks returns the ids of the checks that may be skipped.
func SkippableChecks() []string { return slices.Clone(preflight.Skippable) }

// Check reports all that would keep the cluster from being built, changed or removed.
func (c *Client) Check(ctx context.Context, cluster *config.Cluster, skip []string) ([]Finding, error) {
	target := targetOf(cluster)
	target.ToBuild = true
	// A disabled API or a missing permission fails this read, and is then named by its own check.
	facts, readErr := c.read(ctx, target, false)
	plan, problems := compare(target, cmp.Or(facts, &stack.Facts{}), PlanOptions{})
	plan.facts = facts

	var findings []Finding
	for _, found := range c.preflight(ctx, plan, problems, true, skip) {
		findings = append(findings, Finding{found.Check, string(found.Severity), found.Message, found.Remedy})
	}
	if readErr != nil {
		findings = append(findings, Finding{"read", string(preflight.Failed), readErr.Error(), "put that right, and check again"})
	}
	return findings, context.Cause(ctx)
}

func (c *Client) preflight(ctx context.Context, plan *Plan, problems []stack.Problem, wholeLife bool, skip []string) (findings []preflight.Finding) {
	subject := &preflight.Subject{Client: c.api, Owner: plan.target.Owner, Facts: plan.facts, Plan: plan.engine, Problems: problems, WholeLife: wholeLife}
	if !plan.Destroy {
		subject.Cluster = plan.target.Cluster
	}
	if !c.api.Overridden(api.DNS) && !c.api.Emulated() {
		subject.LookupNS = net.DefaultResolver.LookupNS
	}
	_ = c.quietly(ctx, "checking", func(ctx context.Context) error {
		findings = preflight.Run(ctx, subject, skip)
		return nil
	})
	return findings
}
