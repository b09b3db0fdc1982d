package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/clusterkit/clusterkit/kube"
	"github.com/clusterkit/clusterkit/plugins/mesh/internal/checks"
	"github.com/clusterkit/clusterkit/plugins/mesh/internal/survey"
)

const proveEvery = 250 * time.Millisecond

// proofChecks are the checks of a running mesh that a migration could break.
var proofChecks = []string{"stale-webhooks", "webhook-trust", "default-injector", "gateway-injection"}

// step is given the changes so far, and returns its own.
type step func(ctx context.Context, done []kube.Change, opts kube.Options) ([]kube.Change, error)

// Run saves the IstioOperators, stops the operator, adopts its objects, proves
// injection and only then retires it. The changes made so far are returned even with an error.
func (m *Migration) Run(ctx context.Context, opts kube.Options) ([]kube.Change, error) {
	if m.engine == nil {
		return nil, nil
	}
	ctx, cancel := opts.WithDeadline(ctx)
	defer cancel()
	opts.NoWait, opts.Adopt, opts.DeleteData = false, false, false
	var changes []kube.Change
	for _, act := range []step{m.save, m.stop, m.adopt, m.prove, m.retire, m.leftovers, m.finish} {
		more, err := act(ctx, changes, opts)
		if changes = append(changes, more...); err == nil {
			continue
		}
		if !opts.DryRun {
			err = fmt.Errorf("%w\nthe migration is not finished; run the same command again to resume it", err)
		}
		return changes, err
	}
	return changes, nil
}

func report(opts kube.Options, subject, message string) {
	if !opts.DryRun {
		opts.Report(kube.Done, subject, message)
	}
}

func (m *Migration) save(ctx context.Context, _ []kube.Change, opts kube.Options) ([]kube.Change, error) {
	changes, err := m.record.write(ctx, m.cluster, opts)
	if err == nil && len(m.record.saved) > 0 {
		changes[0].Note = "a copy of each IstioOperator"
		report(opts, "save", "each IstioOperator is in "+m.record.ref.String())
	}
	return changes, err
}

func (m *Migration) adopt(ctx context.Context, _ []kube.Change, opts kube.Options) ([]kube.Change, error) {
	// A preview comes while the operator runs, and stop has a stricter test of its own.
	opts.Adopt, opts.SkipChecks = true, append(slices.Clip(opts.SkipChecks), "other-operator")
	return m.engine.Install(ctx, m.cluster, opts)
}

// prove looks at injection as it is left: adoption's own proof came before the old webhooks went and the gateways restarted.
func (m *Migration) prove(ctx context.Context, _ []kube.Change, opts kube.Options) ([]kube.Change, error) {
	if opts.DryRun {
		return nil, nil
	}
	var fault error
	err := wait.PollUntilContextCancel(ctx, proveEvery, true, func(ctx context.Context) (bool, error) {
		err := m.injects(ctx, opts.SkipChecks)
		if err != nil && (ctx.Err() == nil || fault == nil) {
			fault = err
			opts.Report(kube.Working, "proof", err.Error())
		}
		return err == nil, nil
	})
	if err != nil {
		return nil, fmt.Errorf("injection is not proved (%w), so the operator is not retired: %w", context.Cause(ctx), fault)
	}
	report(opts, "proof", "the revision, its tags and the gateways are injected")
	return nil, nil
}

func (m *Migration) injects(ctx context.Context, skip []string) error {
	live, err := survey.Read(ctx, m.cluster)
	if err != nil {
		return err
	}
	revision := m.plane.Revision()
	// A tag that the mesh had before must still work.
	names := slices.Concat([]string{revision}, m.live.Tags(revision), live.Tags(revision))
	slices.Sort(names)
	var problems []error
	for _, name := range slices.Compact(names) {
		if live.Resolve(name) != revision && name == revision {
			continue // another revision has the default tag, and no label selects the unnamed one
		}
		if err := survey.Probe(ctx, m.cluster, live.ProbeNamespace(m.plane.Namespace), name, revision); err != nil {
			problems = append(problems, fmt.Errorf("%s=%s: %w", survey.RevisionLabel, name, err))
		}
	}
	chosen := slices.DeleteFunc(checks.Health(ctx, m.cluster, live), func(c kube.Check) bool { return !slices.Contains(proofChecks, c.ID) })
	for _, result := range kube.RunChecks(ctx, chosen, skip) {
		if result.Outcome == kube.Failed {
			problems = append(problems, fmt.Errorf("%s: %s", result.ID, result.Message))
		}
	}
	return errors.Join(problems...)
}

func (m *Migration) finish(ctx context.Context, _ []kube.Change, opts kube.Options) ([]kube.Change, error) {
	if opts.DryRun {
		return nil, nil
	}
	finished := *m.record
	finished.Done = true
	_, err := finished.write(ctx, m.cluster, opts)
	return nil, err
}
