package kube

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
)

// FieldManager is the name that a workload's plain objects are applied under.
const FieldManager = "clusterkit"

// Apply brings objects in line by server-side apply under manager, and writes
// only those that differ. Fields that a controller has taken are left to it,
// unless opts.Adopt is set. Unlike [Cluster.Install], it neither marks objects
// nor asks whose they are, and waits only for CRDs.
func (c *Cluster) Apply(ctx context.Context, manager string, objects []Object, opts Options) ([]Change, error) {
	ctx, cancel := opts.begin(ctx)
	defer cancel()
	return c.definitionsFirst(ctx, objects, opts, func(o Object) (Change, error) {
		live, err := c.Get(ctx, o.ref())
		if err != nil {
			return Change{}, err
		}
		return c.apply(ctx, manager, o, live, opts)
	})
}

// definitionsFirst applies namespaces and CRDs, waits until the CRDs are served, and applies the rest.
func (c *Cluster) definitionsFirst(ctx context.Context, objects []Object, opts Options, apply func(Object) (Change, error)) ([]Change, error) {
	definitions, rest := partition(objects, func(o Object) bool { return o.ref().isDefinition() })
	changes, err := each(definitions, apply)
	if err == nil && !opts.DryRun {
		crds, _ := partition(definitions, func(o Object) bool { return o.ref().isCRD() })
		err = c.Wait(ctx, unready(crds, changes), opts)
	}
	if err != nil {
		return made(changes), err
	}
	more, err := each(rest, apply)
	return made(append(changes, more...)), err
}

func partition[T any](items []T, test func(T) bool) (yes, no []T) {
	for _, item := range items {
		if test(item) {
			yes = append(yes, item)
		} else {
			no = append(no, item)
		}
	}
	return yes, no
}

// apply brings one object in line, given its live state.
func (c *Cluster) apply(ctx context.Context, manager string, o Object, live *unstructured.Unstructured, opts Options) (Change, error) {
	var change Change
	var err error
	switch {
	case live == nil:
		change, err = c.create(ctx, manager, o, opts)
	case o.CreateOnly:
		change = unchanged(live)
	default:
		change, err = c.update(ctx, manager, o.Unstructured, live, opts)
	}
	if err != nil {
		return Change{}, fmt.Errorf("applying %s: %w", o.ref(), err)
	}
	if len(change.Yielded) > 0 {
		opts.Report(Warning, change.String(), "left to another manager: "+strings.Join(change.Yielded, ", "))
	}
	return change, nil
}

func unchanged(live *unstructured.Unstructured) Change {
	return Change{Ref: RefOf(live), Action: Unchanged, Before: live, After: live}
}

func dryRun(on bool) []string {
	if on {
		return []string{metav1.DryRunAll}
	}
	return nil
}

func (c *Cluster) create(ctx context.Context, manager string, o Object, opts Options) (Change, error) {
	change := Change{Ref: o.ref(), Action: Created}
	client, err := c.Resource(ctx, o.ref())
	switch {
	case err != nil:
	case o.CreateOnly:
		// A plain create cannot overwrite the secret of a run that got there first.
		change.After, err = client.Create(ctx, o.Unstructured, metav1.CreateOptions{FieldManager: manager, DryRun: dryRun(opts.DryRun)})
	default:
		change.After, err = client.Apply(ctx, o.GetName(), o.Unstructured, metav1.ApplyOptions{FieldManager: manager, DryRun: dryRun(opts.DryRun)})
	}
	// A dry run has not made the namespace, CRD or webhook server that this object
	// may need, so only the verdict on the object itself counts.
	if opts.DryRun && !isRefusal(err) {
		change.After, err = o.Unstructured, ctx.Err()
	}
	return change, err
}

func (c *Cluster) update(ctx context.Context, manager string, desired, live *unstructured.Unstructured, opts Options) (Change, error) {
	client, err := c.Resource(ctx, RefOf(desired))
	if err != nil {
		return Change{}, err
	}
	force := func(u *unstructured.Unstructured, dry bool) (*unstructured.Unstructured, error) {
		return client.Apply(ctx, u.GetName(), u, metav1.ApplyOptions{FieldManager: manager, Force: true, DryRun: dryRun(dry)})
	}
	for rereads := 0; ; rereads++ {
		change, sent := Change{Ref: RefOf(desired), Action: Updated, Before: live}, desired
		change.After, err = force(sent, true)
		if err == nil && !opts.Adopt {
			if change.yield(live, change.After, manager); len(change.yielded) > 0 {
				sent = Yield(desired, change)
				change.After, err = force(sent, true)
			}
		}
		if err != nil {
			return change, err
		}
		if reflect.DeepEqual(essence(live), essence(change.After)) {
			change.Action, change.After = Unchanged, live
			return change, nil
		}
		// What a controller wrote between our read and the dry run is not our change.
		if change.After.GetResourceVersion() != live.GetResourceVersion() && rereads < maxRereads {
			if fresh, err := client.Get(ctx, live.GetName(), metav1.GetOptions{}); err == nil {
				live = fresh
				continue
			}
		}
		if !opts.DryRun {
			change.After, err = force(sent, false)
		}
		return change, err
	}
}

// maxRereads bounds the wait for a busy object to hold still. Past it, a needless write does no harm.
const maxRereads = 5

// label adds labels to a live object and leaves the rest of it as it is.
func (c *Cluster) label(ctx context.Context, live *unstructured.Unstructured, labels map[string]string, opts Options) (Change, error) {
	change := unchanged(live)
	if !slices.ContainsFunc(slices.Collect(maps.Keys(labels)), func(key string) bool {
		value, ok := live.GetLabels()[key]
		return !ok || value != labels[key]
	}) {
		return change, nil
	}
	patch, err := json.Marshal(map[string]metav1.ObjectMeta{"metadata": {Labels: labels, UID: live.GetUID()}})
	if err != nil {
		return Change{}, err
	}
	client, err := c.Resource(ctx, change.Ref)
	if err == nil {
		options := metav1.PatchOptions{FieldManager: FieldManager, DryRun: dryRun(opts.DryRun)}
		change.After, err = client.Patch(ctx, live.GetName(), types.MergePatchType, patch, options)
	}
	if err != nil {
		return Change{}, fmt.Errorf("labelling %s: %w", change.Ref, err)
	}
	change.Action = Updated
	return change, nil
}
