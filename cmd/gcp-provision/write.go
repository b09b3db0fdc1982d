package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/clusterkit/clusterkit/cmd/internal/term"
	"github.com/clusterkit/clusterkit/gcp"
	"github.com/clusterkit/clusterkit/gcp/config"
)

// writing holds the flags of a command that changes the cloud.
type writing struct {
	yes, explain bool
	consents     map[gcp.Consent]*bool
	skip         *[]string
	output       *term.Choice
}

var consentHelp = map[gcp.Consent]string{
	gcp.AllowDestroy:         "allow the loss of an address, a group, VMs, the network, its NAT or the bucket",
	gcp.IncludeControlPlane:  "allow the loss of control-plane VMs, and of etcd's disks with them",
	gcp.DeleteBucketContents: "allow a bucket's objects to be deleted with it",
}

func writingFlags(cmd *cobra.Command, consents ...gcp.Consent) *writing {
	w := &writing{consents: map[gcp.Consent]*bool{}, output: term.OutputFlag(cmd)}
	cmd.Flags().BoolVarP(&w.yes, "yes", "y", false, "go ahead without asking")
	for _, consent := range consents {
		w.consents[consent] = cmd.Flags().Bool(strings.TrimPrefix(string(consent), "--"), false, consentHelp[consent])
	}
	return w
}

// applyingFlags is writingFlags for a command that carries out a plan.
func applyingFlags(cmd *cobra.Command, consents ...gcp.Consent) *writing {
	w := writingFlags(cmd, consents...)
	w.skip = skipFlag(cmd)
	cmd.Flags().BoolVar(&w.explain, "explain", false, "afterwards, show the chain of steps that took the time")
	return w
}

func (w *writing) given() (consents []gcp.Consent) {
	for consent, given := range w.consents {
		if *given {
			consents = append(consents, consent)
		}
	}
	return consents
}

// forPeople returns streams on which text does not get in the way of JSON.
func (w *writing) forPeople(s term.Streams) term.Streams {
	if w.output.String() == term.JSON {
		s.Out = s.Err
	}
	return s
}

// planAndApply is all of apply and of destroy.
func (w *writing) planAndApply(s *session, cluster *config.Cluster, options gcp.PlanOptions) error {
	options.ToApply = true
	plan, err := s.Plan(s.ctx, cluster, options)
	if plan == nil {
		return err
	}
	// Conflicts come back from Apply, with all else that stands in the way.
	result, err := w.apply(s, plan)
	if result != nil && w.output.String() == term.JSON {
		return errors.Join(err, s.JSON(result))
	}
	return err
}

func (w *writing) apply(s *session, plan *gcp.Plan) (*gcp.Result, error) {
	people := w.forPeople(s.Streams)
	printPlan(people, plan)
	question, verb := "Apply these changes to cluster %s?", "Applied"
	if plan.Destroy {
		question, verb = "Destroy cluster %s?", "Destroyed"
	}
	result, err := s.Apply(s.ctx, plan, gcp.ApplyOptions{
		Consents: w.given(), SkipChecks: *w.skip,
		Confirm: func() error { return s.confirm(w.yes, fmt.Sprintf(question, plan.Cluster)) },
	})
	s.clearProgress()
	if err == nil && len(plan.Changes) > 0 {
		var seconds float64
		for _, step := range result.Steps {
			seconds = max(seconds, step.Start+step.Seconds)
		}
		sum := plan.Summary
		people.Printf("%s in %.1fs: %d created, %d updated, %d replaced, %d deleted.\n", verb, seconds, sum.Create, sum.Update, sum.Replace, sum.Delete)
		if slices.ContainsFunc(plan.Changes, repointsGroup) {
			s.Notef("Running VMs keep their old template. 'gcp-provision status' counts them, and 'gcp-provision roll GROUP' replaces them.")
		}
	}
	if result != nil && w.explain && len(result.Steps) > 0 {
		err = errors.Join(err, printLongestChain(people, result))
	}
	return result, err
}

func repointsGroup(change gcp.Change) bool {
	return change.Action == "update" && slices.ContainsFunc(change.Fields, func(field gcp.Field) bool { return field.Name == "template" })
}

func printLongestChain(s term.Streams, result *gcp.Result) error {
	rows := [][]string{{"START", "TOOK", "LONGEST CHAIN"}}
	for _, step := range result.Steps {
		if step.OnLongestChain {
			rows = append(rows, []string{fmt.Sprintf("%.1fs", step.Start), fmt.Sprintf("%.1fs", step.Seconds), step.Name})
		}
	}
	return s.Table(rows)
}
