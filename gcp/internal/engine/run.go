package engine

import (
	"context"
	"slices"
	"time"

	"github.com/clusterkit/clusterkit/gcp/internal/api"
	"github.com/clusterkit/clusterkit/gcp/internal/dag"
)

// Observer is told of each step's progress, from many goroutines at once.
type Observer struct {
	// Working gives a step's state, first when it starts.
	Working func(step *Step, state string)
	Ended   func(step *Step, err error)
}

// Outcome is what became of one step.
type Outcome struct {
	*Step
	// Start and End are zero for a step that never started.
	Start, End time.Time
	Err        error
	// BlockedBy is the failed step that kept this one from starting.
	BlockedBy *Step
	// OnLongestChain marks the steps that the run's length came from.
	OnLongestChain bool
}

// Run makes the changes. A failed step stops only those that need it. The error
// is for a plan that cannot be ordered, of which nothing is run.
func (p *Plan) Run(ctx context.Context, client *api.Client, observer Observer) ([]Outcome, error) {
	steps := p.Steps()
	nodes := make([]*dag.Node, len(steps))
	nodeOf, stepOf := map[*Step]*dag.Node{}, map[*dag.Node]*Step{}
	for i, step := range steps {
		nodes[i] = &dag.Node{Name: step.String(), Idle: step.Verb == awaiting, Run: func(ctx context.Context) error {
			observer.Working(step, step.Verb.Doing)
			err := p.act(api.WithReporter(ctx, func(state string) { observer.Working(step, state) }), client, step)
			observer.Ended(step, err)
			return err
		}}
		nodeOf[step], stepOf[nodes[i]] = nodes[i], step
	}
	for i, step := range steps {
		for _, need := range step.After {
			nodes[i].After = append(nodes[i].After, nodeOf[need])
		}
	}
	ended, err := dag.Run(ctx, nodes, client.Parallelism)
	if err != nil {
		return nil, err
	}
	chain := dag.LongestChain(nodes, ended)
	outcomes := make([]Outcome, len(steps))
	for i, node := range nodes {
		end := ended[node]
		outcomes[i] = Outcome{steps[i], end.Start, end.End, end.Err, stepOf[end.BlockedBy], slices.Contains(chain, node)}
	}
	return outcomes, nil
}
