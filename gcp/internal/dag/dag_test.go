package dag

import (
	"context"
	"errors"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"
)

// parse reads a graph such as "a>b>c a>d!", in which the node d fails. Each node appends its name to ran.
func parse(graph string) (nodes []*Node, ran func() string) {
	var mu sync.Mutex
	var order string
	byName := map[byte]*Node{}
	for chain := range strings.FieldsSeq(graph) {
		var previous *Node
		for name := range strings.SplitSeq(chain, ">") {
			node := byName[name[0]]
			if node == nil {
				node = &Node{Name: name[:1], Run: func(context.Context) error {
					mu.Lock()
					defer mu.Unlock()
					if order += name[:1]; strings.Contains(graph, name[:1]+"!") {
						return errors.New("failed")
					}
					return nil
				}}
				byName[name[0]], nodes = node, append(nodes, node)
			}
			if previous != nil {
				node.After = append(node.After, previous)
			}
			previous = node
		}
	}
	return nodes, func() string { return order }
}

func TestOrderAndBlocking(t *testing.T) {
	for graph, want := range map[string]string{
		"a>b>c>d>e>f":  "^abcdef$",
		"a>b>d a>c>d":  "^a(bc|cb)d$",
		"a>b!>c>d a>e": "^a(be|eb)$",
		"a!>c b>c":     "^(ab|ba)$",
	} {
		// With one slot, a node that held it while waiting would hang the run.
		for _, parallelism := range []int{1, 8} {
			nodes, ran := parse(graph)
			outcomes, err := Run(t.Context(), nodes, parallelism)
			if err != nil || !regexp.MustCompile(want).MatchString(ran()) {
				t.Errorf("%s: ran %q, want %s: %v", graph, ran(), want, err)
			}
			for node, outcome := range outcomes {
				if !outcome.Started() && !strings.Contains(graph, outcome.BlockedBy.Name+"!") {
					t.Errorf("%s: %s is blocked by %s", graph, node.Name, outcome.BlockedBy.Name)
				}
			}
		}
	}
}

func TestACycleRunsNothing(t *testing.T) {
	nodes, ran := parse("z a>b>c>b")
	if _, err := Run(t.Context(), nodes, 4); err == nil || !strings.Contains(err.Error(), "b, c") || ran() != "" {
		t.Errorf("ran %q: %v", ran(), err)
	}
}

func TestThereAreNoBarriers(t *testing.T) {
	// The slow node ends only after another branch's last, which waves would never allow.
	nodes, _ := parse("s a>b>c")
	last := make(chan struct{})
	nodes[0].Idle, nodes[0].Run = true, func(context.Context) error { <-last; return nil }
	nodes[3].Run = func(context.Context) error { close(last); return nil }
	if _, err := Run(t.Context(), nodes, 1); err != nil {
		t.Fatal(err)
	}
}

func TestCancellingStartsNothingMore(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	nodes, ran := parse("a>b>c")
	nodes[1].Run = func(context.Context) error { cancel(); return nil }
	if outcomes, err := Run(ctx, nodes, 4); err != nil || ran() != "a" || outcomes[nodes[2]].Started() {
		t.Errorf("ran %q: %v", ran(), err)
	}
}

func TestTheLongestChainFollowsTheLastNeed(t *testing.T) {
	nodes, _ := parse("a>b>d c>d e")
	outcomes := map[*Node]*Outcome{}
	for i, end := range []int64{1, 2, 9, 5, 7} {
		outcomes[nodes[i]] = &Outcome{Start: time.Unix(end-1, 0), End: time.Unix(end, 0)}
	}
	if chain := LongestChain(nodes, outcomes); len(chain) != 2 || chain[0].Name != "c" || chain[1].Name != "d" {
		t.Errorf("got %v", chain)
	}
}
