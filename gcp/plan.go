package gcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/clusterkit/clusterkit/gcp/config"
	"github.com/clusterkit/clusterkit/gcp/internal/engine"
	"github.com/clusterkit/clusterkit/gcp/internal/kinds"
	"github.com/clusterkit/clusterkit/gcp/internal/resource"
	"github.com/clusterkit/clusterkit/gcp/internal/stack"
	"github.com/clusterkit/clusterkit/gcp/internal/survey"
)

// PlanOptions are the choices that shape a plan.
type PlanOptions struct {
	// Destroy plans to remove the cluster.
	Destroy bool
	// IncludeUnmarked treats resources with the cluster's names and no mark as its own.
	IncludeUnmarked bool
	// UpgradeImages resolves image families again.
	UpgradeImages bool
	// Expiry, unless nil, is when the cluster may be swept. The zero time means never.
	Expiry *time.Time
	// ToApply first waits for operations that a killed run has left going. Set it for a plan that will be applied.
	ToApply bool
}

// Plan is what it would take to bring a cluster in line with its config.
type Plan struct {
	Cluster Identity `json:"cluster"`
	Destroy bool     `json:"destroy"`
	Summary Summary  `json:"summary"`
	// Changes is what would be written.
	Changes []Change `json:"changes"`
	// Left is what differs from the config, or would be destroyed, and may not be touched.
	Left []Change `json:"left"`
	// Conflicts is what belongs to somebody else and stands in the way.
	Conflicts []Change `json:"conflicts"`
	// Needs is the consent that applying it takes.
	Needs []Need `json:"needs"`

	target  survey.Target
	options PlanOptions
	facts   *stack.Facts
	engine  *engine.Plan
}

// Summary counts a plan's resources by what happens to them.
type Summary struct {
	Create    int `json:"create"`
	Update    int `json:"update"`
	Replace   int `json:"replace"`
	Delete    int `json:"delete"`
	Unchanged int `json:"unchanged"`
	// Unmarked counts the unchanged ones that a destroy would leave for want of a mark.
	Unmarked int `json:"unmarked"`
}

// Change is the verdict on one resource.
type Change struct {
	// Action is create, update, replace, delete, leave or conflict.
	Action string `json:"action"`
	Kind   string `json:"kind"`
	Name   string `json:"name"`
	// Location is a region, a zone, a DNS zone, or "global".
	Location string  `json:"location"`
	ID       string  `json:"id"`
	Reason   string  `json:"reason,omitempty"`
	Fields   []Field `json:"fields,omitempty"`
}

// Field is a value that differs. Values that may be secret are hashes.
type Field struct {
	Name string `json:"name"`
	Old  string `json:"old"`
	New  string `json:"new"`
}

// Plan reads the cloud and compares. It writes nothing. If the config does not
// fit the cloud, the error lists every problem; with conflicts there is a plan too.
func (c *Client) Plan(ctx context.Context, cluster *config.Cluster, options PlanOptions) (*Plan, error) {
	target := targetOf(cluster)
	target.ToBuild = !options.Destroy
	return c.plan(ctx, target, options)
}

func (c *Client) plan(ctx context.Context, target survey.Target, options PlanOptions) (*Plan, error) {
	facts, err := c.read(ctx, target, options.ToApply)
	if err != nil {
		return nil, err
	}
	if err := refuseUnmarkedExpiry(target, facts, options); err != nil {
		return nil, err
	}
	plan, problems := compare(target, facts, options)
	if len(problems) > 0 {
		// The other checks run too, so that all can be put right in one go.
		subject := c.subjectOf(plan)
		subject.Problems = problems
		return nil, errors.Join(c.failedChecks(ctx, subject, nil)...)
	}
	if plan.Needs, err = c.needsOf(ctx, plan); err != nil {
		return nil, err
	}
	return plan, plan.conflictError()
}

func compare(target survey.Target, facts *stack.Facts, options PlanOptions) (*Plan, []stack.Problem) {
	var want resource.Set
	var problems []stack.Problem
	if !options.Destroy {
		want, problems = stack.Build(target.Cluster, facts, stack.Options{
			IncludeUnmarked: options.IncludeUnmarked, UpgradeImages: options.UpgradeImages, Expiry: expiryLabel(options.Expiry),
		})
	}
	plan := &Plan{
		Cluster: identityOf(target.Owner), Destroy: options.Destroy, Changes: []Change{}, Left: []Change{}, Conflicts: []Change{},
		target: target, options: options, facts: facts,
		engine: engine.Compare(want, facts.Live, engine.Policy{Owner: target.Owner, IncludeUnmarked: options.IncludeUnmarked}),
	}
	// In the order in which a cluster is usually thought of, from its network up.
	for _, kind := range kinds.All {
		for _, change := range plan.engine.Changes {
			if change.Object().Kind == kind {
				plan.add(change)
			}
		}
	}
	return plan, problems
}

func (p *Plan) add(verdict *engine.Change) {
	o := verdict.Object()
	change := Change{
		Action: string(verdict.Action), Kind: o.Kind.Describe().Noun, Name: o.ID.Name, Location: o.ID.Location(), ID: o.ID.String(), Reason: verdict.Reason,
	}
	for _, d := range verdict.Differences {
		if d.Field == kinds.ExpiryField {
			d.Old, d.New = showExpiry(d.Old), showExpiry(d.New)
		}
		change.Fields = append(change.Fields, Field{d.Field, d.Old, d.New})
	}
	list := &p.Changes
	switch verdict.Action {
	case engine.Keep:
		p.Summary.Unchanged++
		if verdict.Live.StandingFor(p.target.Owner) == resource.Unmarked {
			p.Summary.Unmarked++
		}
		return
	case engine.Create:
		p.Summary.Create++
	case engine.Update:
		p.Summary.Update++
	case engine.Replace:
		p.Summary.Replace++
	case engine.Delete:
		p.Summary.Delete++
		if !p.Destroy {
			change.Reason = cmp.Or(change.Reason, "it has left the config")
		}
	case engine.Leave:
		list = &p.Left
	case engine.Conflict:
		list = &p.Conflicts
	}
	*list = append(*list, change)
}

func (p *Plan) conflictError() error {
	var conflicts []error
	for _, conflict := range p.Conflicts {
		conflicts = append(conflicts, fmt.Errorf("conflict on %s %s: %s", conflict.Kind, conflict.Name, conflict.Reason))
	}
	return errors.Join(conflicts...)
}

// Step is one node of a plan's graph.
type Step struct {
	Name string `json:"name"`
	// After holds the indexes of the steps that it waits for.
	After []int `json:"after"`
}

// Steps returns the graph that Apply would run.
func (p *Plan) Steps() []Step {
	ordered := p.engine.Steps()
	index := map[*engine.Step]int{}
	for i, step := range ordered {
		index[step] = i
	}
	steps := make([]Step, len(ordered))
	for i, step := range ordered {
		steps[i] = Step{Name: step.String(), After: []int{}}
		for _, need := range step.After {
			steps[i].After = append(steps[i].After, index[need])
		}
	}
	return steps
}
