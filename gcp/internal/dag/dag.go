// Package dag runs a dependency graph with no barriers: a node starts the
// moment its own needs are met.
package dag

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

// Node is one piece of work.
type Node struct {
	Name  string
	After []*Node
	Run   func(context.Context) error
	// Idle nodes only wait, so they take no concurrency slot.
	Idle bool
}

// Outcome is what became of a node.
type Outcome struct {
	// Start and End are zero for a node that never started.
	Start, End time.Time
	Err        error
	// BlockedBy is the failed node that kept this one from starting.
	BlockedBy *Node
}

// Started reports whether the node ran at all.
func (o Outcome) Started() bool { return !o.Start.IsZero() }

// Run runs at most parallelism nodes at once. A failure blocks its descendants
// only. The error is for a graph with a cycle, of which nothing is run.
func Run(ctx context.Context, nodes []*Node, parallelism int) (map[*Node]*Outcome, error) {
	if err := rejectCycles(nodes); err != nil {
		return nil, err
	}
	outcomes := make(map[*Node]*Outcome, len(nodes))
	finished := make(map[*Node]chan struct{}, len(nodes))
	for _, node := range nodes {
		outcomes[node], finished[node] = &Outcome{}, make(chan struct{})
	}
	// Not errgroup's own limit: nodes that wait for others would use it up.
	slots := make(chan struct{}, parallelism)
	var group errgroup.Group
	for _, node := range nodes {
		group.Go(func() error {
			defer close(finished[node])
			outcome := outcomes[node]
			for _, need := range node.After {
				<-finished[need]
				if outcomes[need].Err != nil {
					outcome.BlockedBy = need
					return nil
				}
				if !outcomes[need].Started() {
					outcome.BlockedBy = outcomes[need].BlockedBy
					return nil
				}
			}
			if !node.Idle {
				slots <- struct{}{}
				defer func() { <-slots }()
			}
			if ctx.Err() == nil {
				outcome.Start = time.Now()
				outcome.Err = node.Run(ctx)
				outcome.End = time.Now()
			}
			return nil
		})
	}
	return outcomes, group.Wait()
}

// LongestChain returns the nodes that the run's length came from, first to last.
func LongestChain(nodes []*Node, outcomes map[*Node]*Outcome) []*Node {
	var chain []*Node
	for len(nodes) > 0 {
		last := slices.MaxFunc(nodes, func(a, b *Node) int { return outcomes[a].End.Compare(outcomes[b].End) })
		if !outcomes[last].Started() {
			break
		}
		chain, nodes = append(chain, last), last.After
	}
	slices.Reverse(chain)
	return chain
}

func rejectCycles(nodes []*Node) error {
	cleared := make(map[*Node]bool, len(nodes))
	var visit func(node *Node, path []*Node) error
	visit = func(node *Node, path []*Node) error {
		if cleared[node] {
			return nil
		}
		if i := slices.Index(path, node); i >= 0 {
			var names []string
			for _, member := range path[i:] {
				names = append(names, member.Name)
			}
			return fmt.Errorf("these steps wait for each other: %s", strings.Join(names, ", "))
		}
		for _, need := range node.After {
			if err := visit(need, append(path, node)); err != nil {
				return err
			}
		}
		cleared[node] = true
		return nil
	}
	for _, node := range nodes {
		if err := visit(node, nil); err != nil {
			return err
		}
	}
	return nil
}
