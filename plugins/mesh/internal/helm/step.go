package helm

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/clusterkit/clusterkit/kube"
	"github.com/clusterkit/clusterkit/plugins/mesh/internal/survey"
)

type action = func(context.Context, kube.Options) ([]kube.Change, error)

// step is a stage that is neither plain objects nor a whole release. A nil action does nothing.
type step struct {
	objects       []kube.Object
	apply, remove action
}

func (s step) Objects(context.Context) ([]kube.Object, error) { return s.objects, nil }

func (s step) Apply(ctx context.Context, opts kube.Options) ([]kube.Change, error) {
	return inTurn(s.apply)(ctx, opts)
}

func (s step) Remove(ctx context.Context, opts kube.Options) ([]kube.Change, error) {
	return inTurn(s.remove)(ctx, opts)
}

// inTurn joins actions, and stops at the first that fails.
func inTurn(actions ...action) action {
	return func(ctx context.Context, opts kube.Options) ([]kube.Change, error) {
		var changes []kube.Change
		for _, act := range actions {
			if act == nil {
				continue
			}
			more, err := act(ctx, opts)
			if changes = append(changes, more...); err != nil {
				return changes, err
			}
		}
		return changes, nil
	}
}

// sideBySide runs two actions at once, each to its end.
func sideBySide(first, second action) action {
	return func(ctx context.Context, opts kube.Options) ([]kube.Change, error) {
		var changes []kube.Change
		var group errgroup.Group
		group.Go(func() (err error) { changes, err = first(ctx, opts); return err })
		more, err := second(ctx, opts)
		err = cmp.Or(group.Wait(), err)
		return append(changes, more...), err
	}
}

// proof waits until a pod that asks for a tag or revision by name is injected by revision.
func (s *site) proof(name, revision string, opts kube.Options) func(context.Context) error {
	return func(ctx context.Context) error {
		const subject = "injection"
		err := persist(ctx, opts, subject, func() error {
			return survey.Probe(ctx, s.cluster, s.live.ProbeNamespace(s.namespace), name, revision)
		})
		if err == nil {
			opts.Report(kube.Done, subject, "a dry-run pod came back injected")
		}
		return err
	}
}

// persist repeats try until it succeeds. It is for the one thing that cannot be
// watched: whether the API server gets through to a webhook.
func persist(ctx context.Context, opts kube.Options, subject string, try func() error) error {
	started := time.Now()
	var last error
	for {
		err := try()
		if err == nil {
			return nil
		}
		if ctx.Err() == nil || last == nil {
			last = err
		}
		waited := time.Since(started)
		if waited > time.Second {
			opts.Report(kube.Working, subject, last.Error())
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w, waiting for %s: %w", context.Cause(ctx), subject, last)
		case <-time.After(min(20*time.Millisecond+waited/10, time.Second)):
		}
	}
}
