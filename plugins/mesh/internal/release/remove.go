package release

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/clusterkit/clusterkit/kube"
)

// Existing returns a release as it stands, to look at or remove.
func (s *Store) Existing(ctx context.Context, history History) (*Release, error) {
	latest := history.Latest()
	stored, err := s.Load(ctx, latest)
	if err != nil {
		return nil, err
	}
	r := &Release{
		Spec:  Spec{Name: stored.Name, Namespace: stored.Namespace, Chart: stored.Chart, Values: stored.Config},
		store: s, history: history, done: map[kube.Ref]bool{},
	}
	if r.documents, err = r.parse(split(stored.Manifest)); err == nil {
		r.dropped, err = r.earlierObjects(ctx)
	}
	return r, err
}

// Refs names every object that the release may have made.
func (r *Release) Refs() []kube.Ref { return append(refsOf(r.documents), r.dropped...) }

// RemoveWebhooks deletes the release's webhooks. One that outlived istiod would refuse pods across the cluster.
func (r *Release) RemoveWebhooks(ctx context.Context, opts kube.Options) ([]kube.Change, error) {
	hooks := slices.DeleteFunc(r.Refs(), func(ref kube.Ref) bool { return !strings.HasSuffix(ref.Kind, "WebhookConfiguration") })
	for _, ref := range hooks {
		r.done[ref] = true
	}
	return r.delete(ctx, hooks, opts)
}

// Remove deletes the release's objects, then its history, so that a run that is cut short can be finished.
func (r *Release) Remove(ctx context.Context, opts kube.Options) ([]kube.Change, error) {
	changes, err := r.delete(ctx, slices.DeleteFunc(r.Refs(), func(ref kube.Ref) bool { return r.done[ref] }), opts)
	if err == nil && !opts.DryRun {
		err = r.store.Lock(ctx)
	}
	if err == nil && !opts.DryRun {
		err = r.markKept(ctx, changes)
	}
	for _, record := range r.history {
		if err == nil && !opts.DryRun {
			err = r.store.forget(ctx, record)
		}
		if err == nil {
			secret := kube.Ref{APIVersion: "v1", Kind: "Secret", Namespace: r.Namespace, Name: record.secret}
			changes = append(changes, kube.Change{Ref: secret, Action: kube.Deleted})
		}
	}
	return changes, err
}

// markKept labels what stays, since nothing else will show that it was ours.
func (r *Release) markKept(ctx context.Context, changes []kube.Change) error {
	marks := metav1.ObjectMeta{Labels: map[string]string{FormatLabel: Format, MeshLabel: r.store.namespace}}
	patch, err := json.Marshal(map[string]metav1.ObjectMeta{"metadata": marks})
	if err != nil {
		return err
	}
	var group errgroup.Group
	for _, change := range changes {
		if change.Action != kube.Kept || change.Before.GetLabels()[MeshLabel] == r.store.namespace {
			continue
		}
		group.Go(func() error {
			client, err := r.store.cluster.Resource(ctx, change.Ref)
			if err == nil {
				_, err = client.Patch(ctx, change.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: kube.FieldManager})
			}
			if err != nil {
				return fmt.Errorf("labelling %s: %w", change.Ref, err)
			}
			return nil
		})
	}
	return group.Wait()
}

// NeedsToRemove returns the rights that removing the release takes, and with purge its CRDs.
func (r *Release) NeedsToRemove(purge bool) []kube.Permission {
	needs := r.store.Needs([]string{r.Namespace})
	for _, ref := range r.Refs() {
		resource, _ := meta.UnsafeGuessKindToResource(schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind))
		need := kube.Permission{Verb: "delete", Group: resource.Group, Resource: resource.Resource, Namespace: ref.Namespace}
		if isCRD(ref.Object().Unstructured) && !purge {
			need.Verb = "patch"
		}
		needs = append(needs, need)
	}
	return needs
}
