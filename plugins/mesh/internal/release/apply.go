package release

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterkit/clusterkit/kube"
)

// Apply brings the release's objects in line. It records a new revision only
// if the chart or the values changed, and writes only the objects that differ.
func (r *Release) Apply(ctx context.Context, opts kube.Options) ([]kube.Change, error) {
	if opts.NoWait {
		r.AwaitNothing()
	}
	changes, err := r.apply(ctx, r.documents, opts)
	if err != nil {
		return changes, err
	}
	pruned, err := r.delete(ctx, r.dropped, opts)
	changes = append(changes, pruned...)
	if r.revises && !slices.ContainsFunc(changes, writes) {
		changes = append(changes, kube.Change{Ref: r.ref(), Action: kube.Updated, Note: "a new revision of the same objects"})
	}
	if err == nil && opts.NoWait {
		err = r.finish(ctx)
	}
	return changes, err
}

// ApplyDefinitions applies and awaits only the release's CRDs, for what must be written before its webhook exists.
func (r *Release) ApplyDefinitions(ctx context.Context, opts kube.Options) ([]kube.Change, error) {
	crds := slices.DeleteFunc(slices.Clone(r.documents), func(d document) bool { return !isCRD(d.Unstructured) })
	changes, err := r.apply(ctx, crds, opts)
	for _, d := range crds {
		r.done[kube.RefOf(d.Unstructured)] = true
	}
	if err == nil && !opts.DryRun {
		err = r.store.cluster.Wait(ctx, objectsOf(crds), opts)
	}
	return changes, err
}

func (r *Release) ref() kube.Ref {
	return kube.Ref{Kind: "Release", Namespace: r.Namespace, Name: r.Name}
}

func writes(change kube.Change) bool { return change.Action.Writes() }

// inherits is true of an object that is to be taken over from another installer.
func (r *Release) inherits(live *unstructured.Unstructured) bool {
	return live != nil && (!r.owns(live) || r.Foreign())
}

// stands is true of a document that is applied already, and that nobody has changed since.
func (r *Release) stands(d document, live *unstructured.Unstructured) bool {
	return r.settled[d.text] && kube.Intact(d.Unstructured, live, fieldManager)
}

// Accepted returns the check that the server would take what these releases are about to write.
// An inherited object is left out, as it still has the fields that its installer set.
func (s *Store) Accepted(releases []*Release) kube.Check {
	var due []kube.Object
	for _, r := range releases {
		for _, d := range r.documents {
			if live := r.live[kube.RefOf(d.Unstructured)]; !isCRD(d.Unstructured) && !r.inherits(live) && !r.stands(d, live) {
				due = append(due, d.Object)
			}
		}
	}
	return s.cluster.AcceptedCheck(fieldManager, due)
}

func (r *Release) apply(ctx context.Context, documents []document, opts kube.Options) ([]kube.Change, error) {
	var changes []kube.Change
	var doubtful, inherited []kube.Object
	for _, d := range documents {
		ref := kube.RefOf(d.Unstructured)
		live := r.live[ref]
		// No chart of Istio's uses its own CRDs, so the stage's wait for them is the only one needed.
		d.Ready = kube.Exists
		switch {
		case r.done[ref]:
		case r.inherits(live):
			inherited = append(inherited, d.Object)
		case r.stands(d, live):
			changes = append(changes, kube.Change{Ref: ref, Action: kube.Unchanged, Before: live, After: live})
		default:
			doubtful = append(doubtful, d.Object)
		}
	}
	if opts.DryRun {
		previewed, rest, err := r.previewInherited(ctx, inherited, opts)
		if changes, inherited = append(changes, previewed...), rest; err != nil {
			return changes, err
		}
	}
	doubtful = append(doubtful, inherited...)
	// A preview cannot inherit fields, so it takes the rest by force.
	opts.Adopt = opts.DryRun && len(inherited) > 0
	if !opts.DryRun {
		if !r.revises && len(inherited) == 0 {
			// Only real drift is worth the lock, which is a write too.
			preview := opts
			preview.DryRun = true
			found, err := r.store.cluster.Apply(ctx, fieldManager, doubtful, preview)
			if err != nil || !slices.ContainsFunc(found, writes) {
				return append(changes, found...), err
			}
		}
		if err := r.begin(ctx); err != nil {
			return nil, err
		}
		if err := r.inherit(ctx, inherited); err != nil {
			return nil, err
		}
	}
	applied, err := r.store.cluster.Apply(ctx, fieldManager, doubtful, opts)
	for i, change := range applied {
		if change.Action == kube.Updated && !r.owns(change.Before) {
			applied[i].Action = kube.Adopted
		}
	}
	return append(changes, applied...), err
}

func (r *Release) inherit(ctx context.Context, objects []kube.Object) error {
	var group errgroup.Group
	for _, o := range objects {
		group.Go(func() error { return inherit(ctx, r.store.cluster, o.Unstructured) })
	}
	return group.Wait()
}

// delete removes those of refs that are still the release's own, and lists those that outlive it.
func (r *Release) delete(ctx context.Context, refs []kube.Ref, opts kube.Options) ([]kube.Change, error) {
	// Read afresh: another release of this run may have taken one over.
	live, err := r.store.read(ctx, refs)
	if err != nil {
		return nil, err
	}
	var kept []kube.Change
	var doomed []kube.Ref
	for _, ref := range refs {
		switch object := live[ref]; {
		case !r.owns(object):
		case isKept(object):
			kept = append(kept, kube.Change{Ref: ref, Action: kube.Kept, Before: object, After: object})
		default:
			doomed = append(doomed, ref)
		}
	}
	if len(doomed) > 0 && !opts.DryRun {
		if err := r.store.Lock(ctx); err != nil {
			return nil, err
		}
	}
	deleted, err := r.store.cluster.Delete(ctx, doomed, opts)
	return append(deleted, kept...), err
}
