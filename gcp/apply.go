package gcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/clusterkit/clusterkit/gcp/internal/engine"
	"github.com/clusterkit/clusterkit/gcp/internal/kinds"
)

// ApplyOptions are the user's answers to what a plan needs.
type ApplyOptions struct {
	Consents []Consent
	// SkipChecks names checks, of those in SkippableChecks, that are not to be run.
	SkipChecks []string
	// Confirm, if set, is called after the checks and before the first write. Its error stops the run.
	Confirm func() error
}

// Result is what became of each step of a plan.
type Result struct {
	Plan  *Plan        `json:"plan"`
	Steps []StepResult `json:"steps"`
}

// StepResult is what became of one step.
type StepResult struct {
	Name string `json:"name"`
	// State is done, failed, in-flight (it was interrupted, and may finish by itself) or not-started.
	State string `json:"state"`
	Error string `json:"error,omitempty"`
	// Start and Seconds count from the start of the first step.
	Start   float64 `json:"start"`
	Seconds float64 `json:"seconds"`
	// OnLongestChain marks the steps that the run's length came from.
	OnLongestChain bool `json:"onLongestChain"`
}

// Apply checks a plan and carries it out. If it got as far as a write there is a result, with or without an error.
func (c *Client) Apply(ctx context.Context, plan *Plan, options ApplyOptions) (*Result, error) {
	if len(plan.Changes)+len(plan.Conflicts) > 0 {
		if err := c.clearToWrite(ctx, plan, options); err != nil {
			return nil, err
		}
	}
	for _, o := range plan.facts.Live {
		if bucket := kinds.Bucket.Value(o); bucket != nil {
			bucket.DeleteContents = slices.Contains(options.Consents, DeleteBucketContents)
		}
	}
	outcomes, err := plan.engine.Run(ctx, c.api, engine.Observer{
		Working: func(step *engine.Step, state string) { c.observe(Event{Working, step.Subject(), state}) },
		Ended:   func(step *engine.Step, err error) { c.ended(ctx, step.Subject(), step.Verb.Done, err) },
	})
	if err != nil {
		return nil, err
	}
	result := &Result{Plan: plan, Steps: stepResults(ctx, outcomes)}
	if err := runError(ctx, result.Steps); err != nil || !plan.Destroy {
		return result, err
	}
	return result, c.proveGone(ctx, plan)
}

func (c *Client) clearToWrite(ctx context.Context, plan *Plan, options ApplyOptions) error {
	refusals := append([]error{unmet(plan.Needs, options.Consents)}, c.failedChecks(ctx, c.subjectOf(plan), options.SkipChecks)...)
	if err := errors.Join(append(refusals, context.Cause(ctx))...); err != nil {
		return fmt.Errorf("nothing was changed:\n%w", err)
	}
	c.warnOfLosses(plan.Needs)
	if options.Confirm == nil {
		return nil
	}
	return options.Confirm()
}

const (
	stateDone       = "done"
	stateFailed     = "failed"
	stateInFlight   = "in-flight"
	stateNotStarted = "not-started"
)

func stepResults(ctx context.Context, outcomes []engine.Outcome) []StepResult {
	// By their start, and those that never started last.
	slices.SortStableFunc(outcomes, func(a, b engine.Outcome) int {
		if a.Start.IsZero() || b.Start.IsZero() {
			return b.Start.Compare(a.Start)
		}
		return a.Start.Compare(b.Start)
	})
	seconds := func(d time.Duration) float64 { return d.Round(time.Millisecond).Seconds() }
	results := make([]StepResult, len(outcomes))
	for i, outcome := range outcomes {
		result := StepResult{Name: outcome.String(), State: stateNotStarted, OnLongestChain: outcome.OnLongestChain}
		if !outcome.Start.IsZero() {
			result.State, result.Start, result.Seconds = stateDone, seconds(outcome.Start.Sub(outcomes[0].Start)), seconds(outcome.End.Sub(outcome.Start))
		}
		switch {
		case outcome.BlockedBy != nil:
			result.Error = "it needs the step " + outcome.BlockedBy.String()
		case outcome.Err != nil && ctx.Err() != nil && errors.Is(outcome.Err, context.Cause(ctx)):
			result.State, result.Error = stateInFlight, outcome.Err.Error()
		case outcome.Err != nil:
			result.State, result.Error = stateFailed, outcome.Err.Error()
		}
		results[i] = result
	}
	return results
}

func runError(ctx context.Context, steps []StepResult) error {
	count := map[string]int{}
	var details strings.Builder
	for _, step := range steps {
		count[step.State]++
		switch step.State {
		case stateFailed:
			fmt.Fprintf(&details, "\nfailed to %s: %s", step.Name, step.Error)
		case stateInFlight:
			fmt.Fprintf(&details, "\nstill in flight: %s%s", step.Name, strings.TrimPrefix(step.Error, context.Cause(ctx).Error()))
		}
	}
	if count[stateDone] == len(steps) {
		return nil
	}
	tally := fmt.Sprintf("%d of %d steps done, %d not started%s", count[stateDone], len(steps), count[stateNotStarted], &details)
	if ctx.Err() != nil {
		return fmt.Errorf("%w: %s", context.Cause(ctx), tally)
	}
	return errors.New(tally)
}

// proveGone reads the cloud again, and fails if anything that should have gone is there.
func (c *Client) proveGone(ctx context.Context, plan *Plan) error {
	facts := plan.facts
	if len(plan.Changes) > 0 {
		var err error
		if facts, err = c.read(ctx, plan.target, false); err != nil {
			return fmt.Errorf("every delete succeeded, but listing again failed: %w", err)
		}
	}
	var left []error
	for _, c := range engine.Compare(nil, facts.Live, plan.engine.Policy).Changes {
		if plan.engine.MayChange(c.Live) {
			left = append(left, fmt.Errorf("%s is still there: %s", c.Live, cmp.Or(c.Reason, "it was made after the plan; run again")))
		}
	}
	return errors.Join(left...)
}
