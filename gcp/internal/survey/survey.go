// Package survey reads what the cloud holds of one cluster, in a few rounds of
// parallel reads whose number does not grow with the project.
package survey

import (
	"context"
	"fmt"
	"sync"
	"time"

	pb "cloud.google.com/go/compute/apiv1/computepb"

	"github.com/clusterkit/clusterkit/gcp/config"
	"github.com/clusterkit/clusterkit/gcp/internal/api"
	"github.com/clusterkit/clusterkit/gcp/internal/kinds"
	"github.com/clusterkit/clusterkit/gcp/internal/resource"
	"github.com/clusterkit/clusterkit/gcp/internal/stack"
)

// Target says what to read.
type Target struct {
	Owner resource.Owner
	// Cluster is nil when only the marks are known.
	Cluster *config.Cluster
	// ToBuild adds what only building needs: images, the DNS zone and borrowed subnets.
	ToBuild bool
}

type survey struct {
	Target
	client *api.Client
	names  resource.Set

	mu    sync.Mutex
	facts *stack.Facts
	// asked holds the reads that have been made, so that none is made twice.
	asked map[string]bool
	round []func() error
}

// Another run may repoint a group, and delete its template, between two rounds.
var changing = api.Patience{api.Stale: time.Minute}

// Read returns the facts. A read that fails is an error, never an absence.
func Read(ctx context.Context, client *api.Client, target Target) (facts *stack.Facts, err error) {
	err = changing.Retry(ctx, func() error {
		s := &survey{Target: target, client: client, asked: map[string]bool{}, facts: &stack.Facts{
			Live: resource.Set{}, Beside: resource.Set{}, Images: map[config.Image]*pb.Image{}, Running: map[resource.ID]*pb.Image{},
		}}
		if target.Cluster != nil {
			s.names = stack.Names(target.Cluster)
		}
		facts = s.facts
		return s.run(ctx)
	})
	return facts, err
}

func (s *survey) run(ctx context.Context) error {
	for s.begin(ctx); len(s.round) > 0; s.follow(ctx) {
		round := s.round
		s.round = nil
		if err := s.client.Together(round...); err != nil {
			return err
		}
	}
	for _, o := range s.facts.Live {
		if template := stack.TemplateOf(o); !template.IsZero() && s.facts.Get(template) == nil {
			return &api.Error{Class: api.Stale, Message: fmt.Sprintf("%s runs the template %s, which cannot be found", o, template)}
		}
	}
	stack.Relate(s.Owner, s.names, s.facts)
	return nil
}

// begin asks for all that is known from the config alone.
func (s *survey) begin(ctx context.Context) {
	s.search(ctx, s.Owner.Project, kinds.All...)
	if s.Cluster == nil {
		return
	}
	for _, o := range s.names {
		// The network is often borrowed, and its subnets take a round of their own.
		if !o.Kind.Searchable() || o.Kind.Describe().Borrowable {
			s.find(ctx, o.Kind, o.ID, s.facts.Live)
		}
		if o.ID.Project != s.Owner.Project {
			s.search(ctx, o.ID.Project, o.Kind)
		}
	}
	if s.ToBuild {
		s.beginInputs(ctx)
	}
}

// follow asks for what the answers so far have left open.
func (s *survey) follow(ctx context.Context) {
	for _, o := range s.names {
		s.find(ctx, o.Kind, o.ID, s.facts.Live)
	}
	for _, o := range s.facts.Live {
		if template := stack.TemplateOf(o); !template.IsZero() {
			s.find(ctx, kinds.Template, template, s.facts.Beside)
		}
		if !o.Mark.Is(s.Owner) {
			continue
		}
		for _, id := range o.Mark.Lists {
			for _, kind := range kinds.All {
				if !kind.Searchable() && kind.Describe().Collection == id.Collection {
					s.find(ctx, kind, id, s.facts.Live)
				}
			}
		}
		if host := o.Mark.NetworkProject; host != "" {
			s.search(ctx, host, kinds.Firewall, kinds.Subnet, kinds.Router)
		}
	}
	if s.ToBuild {
		s.followInputs(ctx)
	}
}

// ask adds a read to the next round, unless it has been made.
func (s *survey) ask(what string, read func() error) {
	if s.asked[what] {
		return
	}
	s.asked[what] = true
	s.round = append(s.round, func() error {
		if err := read(); err != nil {
			return fmt.Errorf("cannot read %s: %w", what, err)
		}
		return nil
	})
}

func (s *survey) note(record func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	record()
}

func (s *survey) find(ctx context.Context, kind resource.AnyKind, id resource.ID, into resource.Set) {
	if s.facts.Get(id) != nil {
		return
	}
	s.ask(id.String(), func() error {
		found, err := kind.Find(ctx, s.client, id)
		if found != nil {
			s.note(func() { into[id] = found })
		}
		return err
	})
}

func (s *survey) search(ctx context.Context, project string, among ...resource.AnyKind) {
	for _, kind := range among {
		if !kind.Searchable() {
			continue
		}
		s.ask(fmt.Sprintf("the %s list of project %s", kind.Describe().Noun, project), func() error {
			found, err := kind.Search(ctx, s.client, project, s.Owner.Filter())
			// Whoever leaves the firewall to others may not even see it, and then has made no rule.
			if kind == resource.AnyKind(kinds.Firewall) && s.Cluster != nil && !s.Cluster.ManageFirewall && api.Is(err, api.Denied) {
				return nil
			}
			for _, o := range found {
				if o.Mark.Owner == s.Owner && !s.lentToUs(o.ID) {
					s.note(func() { s.facts.Live[o.ID] = o })
				}
			}
			return err
		})
	}
}

// lentToUs reports whether the config calls the resource an existing one, which outranks any mark.
func (s *survey) lentToUs(id resource.ID) bool {
	c := s.Cluster
	return c != nil && s.names[id] == nil && (id == stack.NetworkID(c) || id == stack.SubnetID(c))
}
