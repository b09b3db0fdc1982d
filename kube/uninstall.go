package kube

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// UninstallAll uninstalls workloads that may share a namespace, the last one first.
func (c *Cluster) UninstallAll(ctx context.Context, workloads []Workload, opts Options) ([]Change, error) {
	var changes []Change
	var gone []Ref // a dry run still sees these
	for _, w := range slices.Backward(workloads) {
		w.Residue = slices.Concat(w.Residue, gone)
		more, err := c.Uninstall(ctx, w, opts)
		gone = append(gone, w.inventoryRef())
		for _, change := range more {
			// A namespace that one had to keep may go with the next.
			changes = append(slices.DeleteFunc(changes, func(earlier Change) bool { return earlier.Ref == change.Ref }), change)
			if change.Action == Deleted {
				gone = append(gone, change.Ref)
			}
		}
		if err != nil {
			return changes, err
		}
	}
	return changes, nil
}

// Uninstall runs the workload's checks, then removes its stages backwards,
// waiting for each to go, so that an operator outlives the objects it must
// finalise. The inventory supplies any stage that w leaves out. Only objects
// with the workload's marks are deleted; data, and a namespace that still
// holds anything, are kept. The changes made so far are returned even with an error.
func (c *Cluster) Uninstall(ctx context.Context, w Workload, opts Options) ([]Change, error) {
	ctx, cancel := opts.begin(ctx)
	defer cancel()
	inventory, err := c.Get(ctx, w.inventoryRef())
	if err != nil {
		return nil, err
	}
	stored, err := w.readLedger(inventory)
	if err != nil {
		return nil, err
	}
	all := w.ledger().plus(stored)
	all.Record = stored.Record
	r := &removal{Cluster: c, w: w, opts: opts}
	permissions := Check{
		ID: permissionsCheck, Severity: Fatal, Summary: "you may delete every object", Remedy: permissionsRemedy,
		Run: func(ctx context.Context) error { return r.checkPermissions(ctx, all) },
	}
	if err := Enforce(RunChecks(ctx, append(slices.Clip(w.Checks), permissions), opts.SkipChecks), opts); err != nil {
		return nil, err
	}
	releases := map[string]Release{}
	for _, stage := range w.Stages {
		releases[stage.Name] = stage.Release
	}
	err = r.stages(ctx, all, releases)
	if err == nil {
		err = r.namespaces(ctx, all)
	}
	if err == nil {
		err = r.removeVacated(ctx, all, inventory != nil)
	}
	if err == nil && inventory != nil && !opts.DryRun {
		err = r.closeInventory(ctx, r.kept(all), inventory)
	}
	return r.changes, err
}

// removal is one run of Uninstall, or the pruning that ends an install.
type removal struct {
	*Cluster
	w       Workload
	opts    Options
	changes []Change
}

const (
	keptAsData    = "it holds data"
	keptAsNotOurs = "it does not carry our labels"
)

func (r *removal) checkPermissions(ctx context.Context, all ledger) error {
	return r.requireRights(ctx, func() ([]Permission, error) {
		needs, err := each(all.entries(), func(e entry) ([]Permission, error) {
			live, err := r.Get(ctx, e.Ref)
			if err != nil || !r.w.Owns(live) || e.Keep && !r.opts.DeleteData {
				return nil, err
			}
			res, err := r.kinds.find(ctx, e.Ref)
			return []Permission{{Verb: "delete", Group: res.Group, Resource: res.Resource, Namespace: e.Namespace}}, err
		})
		return slices.Concat(needs...), err
	})
}

// stages removes all but the namespaces, last stage first.
func (r *removal) stages(ctx context.Context, l ledger, releases map[string]Release) error {
	for _, stage := range slices.Backward(l.filter(func(e entry) bool { return !e.isNamespace() }).Stages) {
		start := len(r.changes)
		if release := releases[stage.Name]; release != nil {
			changes, err := release.Remove(ctx, r.opts)
			if r.changes = append(r.changes, changes...); err != nil {
				return err
			}
			if err := r.awaitRelease(ctx, changes); err != nil {
				return err
			}
		}
		crds, rest := partition(stage.Objects, func(e entry) bool { return e.isCRD() })
		for _, entries := range [][]entry{rest, crds} {
			if err := r.remove(ctx, entries); err != nil {
				return err
			}
		}
		if len(r.changes) > start && !r.opts.DryRun {
			r.opts.Report(Done, stage.Name, Summary(r.changes[start:]))
		}
	}
	return nil
}

func (r *removal) namespaces(ctx context.Context, l ledger) error {
	return r.remove(ctx, l.filter(func(e entry) bool { return e.isNamespace() }).entries())
}

func (r *removal) awaitRelease(ctx context.Context, changes []Change) error {
	if r.opts.DryRun || r.opts.NoWait {
		return nil
	}
	return r.awaitDeleted(ctx, changes, r.opts)
}

func (r *removal) remove(ctx context.Context, entries []entry) error {
	changes, err := each(entries, func(e entry) (Change, error) { return r.judge(ctx, e) })
	if err != nil {
		return err
	}
	changes, err = r.carryOut(ctx, made(changes), r.opts)
	r.changes = append(r.changes, changes...)
	return err
}

// judge decides whether an entry's object is deleted or kept. It has no action if the object is absent.
func (r *removal) judge(ctx context.Context, e entry) (Change, error) {
	ref, err := r.kinds.current(ctx, e.Ref)
	if err != nil {
		return Change{}, err
	}
	live, err := r.Get(ctx, ref)
	if err != nil || live == nil || ref.isNamespace() && !r.w.Owns(live) {
		return Change{}, err
	}
	change := Change{Ref: ref, Action: Deleted, Before: live, last: ref.isNamespace() && ref.Name == r.w.Namespace}
	switch {
	case !r.w.Owns(live):
		change.Note = keptAsNotOurs
	case checkFormat(live) != nil:
		return Change{}, checkFormat(live)
	case e.Keep && !r.opts.DeleteData:
		change.Note = keptAsData
	case ref.isCRD() && !r.opts.DeleteData:
		change.Note, err = r.crdInUse(ctx, live)
	case ref.isNamespace() && live.GetDeletionTimestamp() == nil:
		change.Note = r.namespaceInUse(ctx, ref.Name)
	}
	if change.Note != "" {
		change.Action, change.After = Kept, live
	}
	return change, err
}

// going is true of an object that this removal deletes: a dry run still sees it.
func (r *removal) going(ref Ref) bool {
	return slices.ContainsFunc(r.changes, func(c Change) bool { return c.Action == Deleted && c.identity() == ref.identity() })
}

func (r *removal) crdInUse(ctx context.Context, crd *unstructured.Unstructured) (string, error) {
	kind := definedKind(crd)
	objects, err := r.List(ctx, kind.APIVersion, kind.Kind, "", "")
	var names []string
	for _, o := range objects {
		if !r.going(RefOf(o)) {
			names = append(names, RefOf(o).String())
		}
	}
	if len(names) == 0 {
		return "", err
	}
	return "deleting it would delete " + someOf(names), nil
}

// kept returns the entries of l that are still ours and still there.
func (r *removal) kept(l ledger) ledger {
	return l.filter(func(e entry) bool {
		return slices.ContainsFunc(r.changes, func(c Change) bool {
			return c.Action == Kept && c.Note != keptAsNotOurs && c.identity() == e.identity()
		})
	})
}

// closeInventory deletes the inventory, unless data stays in its namespace: a
// later install or uninstall must be able to find that.
func (r *removal) closeInventory(ctx context.Context, kept ledger, inventory *unstructured.Unstructured) error {
	if r.going(Ref{APIVersion: "v1", Kind: "Namespace", Name: r.w.Namespace}) {
		return nil
	}
	if slices.ContainsFunc(kept.entries(), func(e entry) bool { return e.Keep && (e.Namespace != "" || e.isNamespace()) }) {
		kept.Uninstalled = true
		_, err := r.writeLedger(ctx, r.w, kept, inventory)
		return err
	}
	return r.deleteLive(ctx, inventory, r.opts)
}

// Delete deletes objects, whoever made them, and waits until they have gone.
// With NoWait it still waits for those that a finalizer holds.
func (c *Cluster) Delete(ctx context.Context, refs []Ref, opts Options) ([]Change, error) {
	ctx, cancel := opts.begin(ctx)
	defer cancel()
	changes, err := each(refs, func(ref Ref) (Change, error) {
		live, err := c.Get(ctx, ref)
		if live == nil {
			return Change{}, err
		}
		return Change{Ref: ref, Action: Deleted, Before: live}, nil
	})
	if err != nil {
		return nil, err
	}
	return c.carryOut(ctx, made(changes), opts)
}

// carryOut makes the deletions among changes.
func (c *Cluster) carryOut(ctx context.Context, changes []Change, opts Options) ([]Change, error) {
	if opts.DryRun {
		return changes, nil
	}
	// A run that is cut short needs the inventory to find the rest.
	last, first := partition(changes, func(c Change) bool { return c.last })
	var done []Change
	for _, batch := range [][]Change{first, last} {
		more, err := each(batch, func(change Change) (Change, error) {
			if change.Action == Deleted {
				if err := c.deleteLive(ctx, change.Before, opts); err != nil {
					return Change{}, err
				}
			}
			return change, nil
		})
		if done = append(done, made(more)...); err != nil {
			return done, err
		}
	}
	// Whatever clears a finalizer may be the next thing to be deleted.
	awaited, _ := partition(changes, func(c Change) bool { return !opts.NoWait || len(c.Before.GetFinalizers()) > 0 })
	return changes, c.awaitDeleted(ctx, awaited, opts)
}

// deleteLive deletes this very object, and not one that has since taken its name.
func (c *Cluster) deleteLive(ctx context.Context, live *unstructured.Unstructured, opts Options) error {
	if live.GetDeletionTimestamp() != nil {
		return nil
	}
	ref, policy := RefOf(live), metav1.DeletePropagationBackground
	if ref.gvk().Group == "apps" && !opts.NoWait {
		policy = metav1.DeletePropagationForeground // so that gone means its pods have too
	}
	client, err := c.Resource(ctx, ref)
	if err == nil {
		err = client.Delete(ctx, ref.Name, metav1.DeleteOptions{
			PropagationPolicy: &policy, Preconditions: metav1.NewUIDPreconditions(string(live.GetUID())),
		})
	}
	if err != nil && !isAbsent(err) {
		return fmt.Errorf("deleting %s: %w", ref, err)
	}
	return nil
}
