package kube

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// installation is one run of Install.
type installation struct {
	*Cluster
	w    Workload
	opts Options
	// live is every plain object and the inventory, as read before any write.
	live map[identity]*unstructured.Unstructured
	// stale is true once a hook has run, which may have changed any of them.
	stale bool
}

// Preflight runs the checks that [Cluster.Install] would, and writes nothing.
func (c *Cluster) Preflight(ctx context.Context, w Workload, opts Options) ([]CheckResult, error) {
	ctx, cancel := opts.begin(ctx)
	defer cancel()
	in, err := c.survey(ctx, w, opts)
	if err != nil {
		return nil, err
	}
	return in.check(ctx), nil
}

// Install runs the workload's checks, applies its stages in order, waiting for
// each, and deletes what has left it since the last install. A repeat writes
// nothing, and finishes a run that was cut short. The changes made so far are
// returned even with an error.
func (c *Cluster) Install(ctx context.Context, w Workload, opts Options) ([]Change, error) {
	ctx, cancel := opts.begin(ctx)
	defer cancel()
	in, err := c.survey(ctx, w, opts)
	if err != nil {
		return nil, err
	}
	if err := Enforce(in.check(ctx), opts); err != nil {
		return nil, err
	}
	return in.run(ctx)
}

func (c *Cluster) survey(ctx context.Context, w Workload, opts Options) (*installation, error) {
	w, err := w.marked()
	if err != nil {
		return nil, err
	}
	objects := append(w.plain(), w.inventoryRef().Object())
	found, err := each(objects, func(o Object) (*unstructured.Unstructured, error) {
		live, err := c.Get(ctx, o.ref())
		if apierrors.IsForbidden(err) && !slices.Contains(opts.SkipChecks, permissionsCheck) {
			return nil, nil // that check names every missing right at once
		}
		return live, err
	})
	in := &installation{Cluster: c, w: w, opts: opts, live: map[identity]*unstructured.Unstructured{}}
	for i, live := range found {
		in.live[objects[i].ref().identity()] = live
	}
	return in, err
}

func (in *installation) check(ctx context.Context) []CheckResult {
	return RunChecks(ctx, slices.Concat(in.w.Checks, []Check{
		{
			ID: permissionsCheck, Severity: Fatal, Run: in.checkPermissions,
			Summary: "you may make every object",
			Remedy:  permissionsRemedy,
		},
		{
			ID: "ownership", Severity: Fatal, Run: in.checkOwnership,
			Summary: "no object belongs to somebody else",
			Remedy:  "--adopt takes over objects that have no owner; any others must go first",
		},
		in.AcceptedCheck(FieldManager, in.due()),
	}), in.opts.SkipChecks)
}

// due returns the plain objects that will be made or changed. Adopting one may first take other steps.
func (in *installation) due() []Object {
	due, _ := partition(in.w.plain(), func(o Object) bool {
		live := in.live[o.ref().identity()]
		return live == nil || in.w.Owns(live) && !o.CreateOnly && !upToDate(o, live)
	})
	return due
}

func (in *installation) checkOwnership(context.Context) error {
	var problems []error
	for _, o := range in.w.plain() {
		live := in.live[o.ref().identity()]
		switch {
		case live == nil:
		case live.GetDeletionTimestamp() != nil:
			problems = append(problems, fmt.Errorf("%s is being deleted: %s", o.ref(), whyLingering(live)))
		case in.borrows(live):
		case in.w.Owns(live):
			problems = append(problems, checkFormat(live))
		case isMarked(live):
			labels := live.GetLabels()
			problems = append(problems, fmt.Errorf("%s belongs to %s in namespace %s", o.ref(), labels[workloadLabel], labels[namespaceLabel]))
		case !in.opts.Adopt && !o.Adopt:
			problems = append(problems, fmt.Errorf("%s exists, and we did not make it", o.ref()))
		}
	}
	return errors.Join(problems...)
}

// borrows is true of a namespace that the workload uses without owning it.
func (in *installation) borrows(live *unstructured.Unstructured) bool {
	if live == nil || !RefOf(live).isNamespace() || in.w.Owns(live) {
		return false
	}
	name := live.GetName()
	builtIn := name == metav1.NamespaceDefault || name == "openshift" || strings.HasPrefix(name, "kube-")
	return !in.opts.Adopt || isMarked(live) || builtIn
}

func (in *installation) run(ctx context.Context) ([]Change, error) {
	old, err := in.w.readLedger(in.live[in.w.inventoryRef().identity()])
	if err != nil {
		return nil, err
	}
	wanted := in.w.ledger()
	changes, err := in.openInventory(ctx, wanted.plus(old))
	if err != nil {
		return changes, err
	}
	for _, stage := range in.w.Stages {
		more, err := in.stage(ctx, stage, changes)
		if changes = append(changes, more...); err != nil {
			return changes, err
		}
	}
	left := old.minus(wanted)
	if len(left.entries()) == 0 {
		return changes, nil
	}
	pruning := removal{Cluster: in.Cluster, w: in.w, opts: in.opts}
	err = pruning.stages(ctx, left, nil)
	if err == nil {
		err = pruning.namespaces(ctx, left)
	}
	if err == nil {
		err = in.store(ctx, wanted.plus(pruning.kept(left)))
	}
	return append(changes, pruning.changes...), err
}

// openInventory lists everything before it is made. Only the inventory's own namespace comes earlier.
func (in *installation) openInventory(ctx context.Context, l ledger) ([]Change, error) {
	var changes []Change
	for _, o := range in.w.plain() {
		if o.ref().isNamespace() && o.GetName() == in.w.Namespace {
			change, err := in.object(ctx, o)
			if err != nil {
				return nil, err
			}
			changes = append(changes, change)
		}
	}
	return changes, in.store(ctx, l)
}

func (in *installation) store(ctx context.Context, l ledger) error {
	id := in.w.inventoryRef().identity()
	if in.opts.DryRun || in.live[id] == nil && !in.w.needsInventory() {
		return nil
	}
	var err error
	in.live[id], err = in.writeLedger(ctx, in.w, l, in.live[id])
	return err
}

func (w Workload) needsInventory() bool { return len(w.plain()) > 0 || len(w.Record) > 0 }

// stage applies and awaits one stage, but for the objects already done.
func (in *installation) stage(ctx context.Context, stage Stage, done []Change) ([]Change, error) {
	stage, err := in.rebuild(ctx, stage)
	if err != nil {
		return nil, err
	}
	_, objects := partition(stage.Objects, func(o Object) bool {
		return slices.ContainsFunc(done, func(c Change) bool { return c.Ref == o.ref() })
	})
	if len(objects) == 0 && stage.Release == nil && stage.Before == nil && stage.After == nil {
		return nil, nil
	}
	in.report(Working, stage, "applying")
	if err := in.hook(ctx, stage.Before); err != nil {
		return nil, err
	}
	changes, err := in.definitionsFirst(ctx, objects, in.opts, func(o Object) (Change, error) { return in.object(ctx, o) })
	if err == nil && stage.Release != nil {
		var more []Change
		more, err = stage.Release.Apply(ctx, in.opts)
		changes = append(changes, more...)
	}
	if err == nil && !in.opts.DryRun {
		err = in.await(ctx, stage, changes)
	}
	if err == nil {
		in.report(Done, stage, Summary(changes))
	}
	return changes, err
}

// rebuild gives a stage its late objects, which must be those that were checked and listed.
func (in *installation) rebuild(ctx context.Context, stage Stage) (Stage, error) {
	if stage.Late == nil {
		return stage, nil
	}
	objects, err := stage.Late(ctx)
	if err != nil {
		return stage, err
	}
	if !slices.EqualFunc(objects, stage.Objects, func(a, b Object) bool { return a.ref() == b.ref() }) {
		return stage, fmt.Errorf("stage %s rebuilt other objects than it declared", stage.Name)
	}
	stage.Objects, err = each(objects, in.w.mark)
	return stage, err
}

func (in *installation) report(kind EventKind, stage Stage, message string) {
	if !in.opts.DryRun {
		in.opts.Report(kind, stage.Name, message)
	}
}

func (in *installation) hook(ctx context.Context, hook func(context.Context) error) error {
	if hook == nil || in.opts.DryRun {
		return nil
	}
	in.stale = true
	return hook(ctx)
}

func (in *installation) await(ctx context.Context, stage Stage, changes []Change) error {
	objects, err := stage.objects(ctx)
	if err != nil {
		return err
	}
	// A plain stage's CRDs are served by now; a release's must be even with NoWait.
	awaited, _ := partition(objects[len(stage.Objects):], func(o Object) bool { return o.ref().isCRD() })
	if !in.opts.NoWait {
		awaited = objects
	}
	if err := in.Wait(ctx, unready(awaited, changes), in.opts); err != nil || in.opts.NoWait {
		return err
	}
	return in.hook(ctx, stage.After)
}

// upToDate is true when the last apply of o was of this same content, and still stands.
func upToDate(o Object, live *unstructured.Unstructured) bool {
	return live != nil && live.GetAnnotations()[digestAnnotation] == o.GetAnnotations()[digestAnnotation] &&
		Intact(o.Unstructured, live, FieldManager)
}

// object brings one marked object in line.
func (in *installation) object(ctx context.Context, o Object) (Change, error) {
	live := in.live[o.ref().identity()]
	current := upToDate(o, live)
	if in.stale || live != nil && !current {
		var err error
		if live, err = in.Get(ctx, o.ref()); err != nil {
			return Change{}, err
		}
		current = upToDate(o, live)
	}
	switch {
	case current:
		return unchanged(live), nil
	case in.borrows(live):
		labels := o.GetLabels()
		maps.DeleteFunc(labels, func(key, _ string) bool { return in.w.marks()[key] != "" })
		return in.label(ctx, live, labels, in.opts)
	}
	var change Change
	var err error
	if live != nil && o.CreateOnly {
		change, err = in.label(ctx, live, in.w.marks(), in.opts)
	} else {
		opts := in.opts
		opts.Adopt = opts.Adopt || o.Adopt && !in.w.Owns(live)
		change, err = in.apply(ctx, FieldManager, o, live, opts)
	}
	if change.Action == Updated && !in.w.Owns(live) {
		change.Action = Adopted
	}
	return change, err
}
