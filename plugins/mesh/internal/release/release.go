package release

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"helm.sh/helm/v4/pkg/release/common"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterkit/clusterkit/kube"
)

// maxHistory is the helm CLI's default too.
const maxHistory = 10

// Release is a Spec, compared with its history and the cluster.
type Release struct {
	Spec
	store   *Store
	history History

	documents []document
	notes     string
	// settled holds the documents that the deployed revision has applied already.
	settled map[string]bool
	// dropped are the objects that earlier revisions have and this one has not.
	dropped []kube.Ref
	live    map[kube.Ref]*unstructured.Unstructured
	// done holds the objects that this run has dealt with ahead of the rest.
	done map[kube.Ref]bool
	// revises is true if a new revision is due, and pending is that revision once it is recorded.
	revises bool
	pending *helmrelease.Release
	// markDeployed records the pending revision as deployed.
	markDeployed func(context.Context) error
}

// Plan works out what it takes to bring a release to spec. It writes nothing.
func (s *Store) Plan(ctx context.Context, spec Spec) (*Release, error) {
	r := &Release{Spec: spec, store: s, history: s.histories[spec.key()], settled: map[string]bool{}, done: map[kube.Ref]bool{}}
	r.Labels = map[string]string{FormatLabel: Format, MeshLabel: s.namespace}
	maps.Copy(r.Labels, spec.Labels)

	latest := r.history.Latest()
	var deployed *helmrelease.Release
	var err error
	if latest.Status == common.StatusDeployed {
		if deployed, err = s.Load(ctx, latest); err != nil {
			return nil, err
		}
		for _, text := range split(deployed.Manifest) {
			r.settled[text] = true
		}
	}
	if deployed != nil && spec.rendersAs(deployed) {
		r.documents, err = spec.parse(split(deployed.Manifest))
		r.notes = deployed.Info.Notes
		for key, value := range r.Labels {
			r.revises = r.revises || latest.Labels[key] != value
		}
	} else {
		r.revises = true
		r.documents, r.notes, err = spec.render(ctx, s.cluster.GitVersion, latest.Version+1)
	}
	if err == nil && r.revises {
		r.dropped, err = r.earlierObjects(ctx)
	}
	if err != nil {
		return nil, err
	}
	// The permissions check names what may not be read, along with all other missing rights.
	if r.live, err = s.read(ctx, refsOf(r.documents)); apierrors.IsForbidden(err) {
		err = nil
	}
	return r, err
}

// earlierObjects lists what earlier revisions may have made, but for r's own objects.
func (r *Release) earlierObjects(ctx context.Context) ([]kube.Ref, error) {
	seen := map[string]bool{}
	for _, d := range r.documents {
		seen[d.text] = true
	}
	var texts []string
	for _, record := range r.history.standing() {
		stored, err := r.store.Load(ctx, record)
		if err != nil {
			return nil, err
		}
		for _, text := range split(stored.Manifest) {
			if !seen[text] {
				seen[text], texts = true, append(texts, text)
			}
		}
	}
	earlier, err := r.parse(texts)
	// An object that changes its API version is still the same object.
	known := map[string]bool{}
	var refs []kube.Ref
	for i, ref := range refsOf(slices.Concat(r.documents, earlier)) {
		if !known[ref.String()] && i >= len(r.documents) {
			refs = append(refs, ref)
		}
		known[ref.String()] = true
	}
	return refs, err
}

func refsOf(documents []document) []kube.Ref {
	refs := make([]kube.Ref, len(documents))
	for i, d := range documents {
		refs[i] = kube.RefOf(d.Unstructured)
	}
	return refs
}

// read gets objects all at once. Those that are absent are nil.
func (s *Store) read(ctx context.Context, refs []kube.Ref) (map[kube.Ref]*unstructured.Unstructured, error) {
	found := make([]*unstructured.Unstructured, len(refs))
	var group errgroup.Group
	for i, ref := range refs {
		group.Go(func() (err error) {
			found[i], err = s.cluster.Get(ctx, ref)
			return err
		})
	}
	err := group.Wait()
	live := map[kube.Ref]*unstructured.Unstructured{}
	for i, ref := range refs {
		live[ref] = found[i]
	}
	return live, err
}

// Foreign reports whether a release of this name exists that is not this mesh's.
func (r *Release) Foreign() bool { return len(r.history) > 0 && !r.store.IsOurs(r.key()) }

// Strangers returns the live objects that r wants and does not own.
func (r *Release) Strangers() []*unstructured.Unstructured {
	var strangers []*unstructured.Unstructured
	for _, ref := range refsOf(r.documents) {
		if live := r.live[ref]; live != nil && !r.owns(live) {
			strangers = append(strangers, live)
		}
	}
	return strangers
}

// Changeable fails if the server would refuse, half-way through, to change an object in place.
func (r *Release) Changeable() error {
	var problems []error
	for _, d := range r.documents {
		ref := kube.RefOf(d.Unstructured)
		live := r.live[ref]
		if live == nil {
			continue
		}
		if live.GetDeletionTimestamp() != nil {
			problems = append(problems, fmt.Errorf("%s is being deleted", ref))
		}
		wanted, _, _ := unstructured.NestedStringMap(d.Object.Object, "spec", "selector", "matchLabels")
		actual, _, _ := unstructured.NestedStringMap(live.Object, "spec", "selector", "matchLabels")
		if ref.APIVersion == "apps/v1" && !maps.Equal(wanted, actual) {
			problems = append(problems, fmt.Errorf("%s selects pods by %v, which cannot be changed to %v", ref, actual, wanted))
		}
	}
	return errors.Join(problems...)
}

// Stage returns the release as a stage. Its revision counts as good only once it is ready and proof, if any, has passed.
func (r *Release) Stage(proof func(context.Context) error) kube.Stage {
	return kube.Stage{Name: r.Name, Release: r, After: func(ctx context.Context) error {
		if proof != nil {
			if err := proof(ctx); err != nil {
				return err
			}
		}
		return r.finish(ctx)
	}}
}

// Objects returns what the release holds.
func (r *Release) Objects(context.Context) ([]kube.Object, error) { return objectsOf(r.documents), nil }

// begin records the new revision as pending, so that a later run knows of every object that this one may make.
func (r *Release) begin(ctx context.Context) error {
	if err := r.store.Lock(ctx); err != nil || !r.revises || r.pending != nil {
		return err
	}
	now, latest := time.Now(), r.history.Latest()
	next := &helmrelease.Release{
		Name: r.Name, Namespace: r.Namespace, Version: latest.Version + 1,
		Chart: r.Chart, Config: r.Values, Manifest: join(r.documents), Labels: maps.Clone(r.Labels),
		ApplyMethod: string(helmrelease.ApplyMethodServerSideApply),
		Info: &helmrelease.Info{
			FirstDeployed: now, LastDeployed: now, Notes: r.notes,
			Status: common.StatusPendingInstall, Description: "Under way in kubectl mesh",
		},
	}
	next.Labels[runLabel] = fmt.Sprint(r.store.run, ".", next.Version)
	if r.store.restores != "" {
		next.Labels[restoresLabel] = r.store.restores
	}
	if len(r.history) > 0 {
		previous, err := r.store.Load(ctx, latest)
		if err == nil && latest.Status.IsPending() {
			err = r.store.restate(ctx, previous, common.StatusFailed, "Left pending by a run that has ended")
		}
		if err != nil {
			return err
		}
		next.Info.FirstDeployed, next.Info.Status = previous.Info.FirstDeployed, common.StatusPendingUpgrade
	}
	r.markDeployed = r.store.restatement(next, common.StatusDeployed, r.description())
	if err := r.store.storage(ctx, r.Namespace).Create(next); err != nil {
		return fmt.Errorf("recording release %s: %w", r.Name, err)
	}
	r.pending = next
	r.store.pending.Store(r, true)
	return nil
}

// finish records the pending revision as deployed. That comes last, so a run
// that is killed in here leaves it pending, and the next one starts over.
func (r *Release) finish(ctx context.Context) error {
	if r.pending == nil {
		return nil
	}
	for i, record := range r.history {
		var err error
		if i <= len(r.history)-maxHistory && i != r.history.lastGood() {
			err = r.store.forget(ctx, record)
		} else if record.Status == common.StatusDeployed {
			var stored *helmrelease.Release
			if stored, err = r.store.Load(ctx, record); err == nil {
				err = r.store.restate(ctx, stored, common.StatusSuperseded, stored.Info.Description)
			}
		}
		if err != nil {
			return err
		}
	}
	if err := r.markDeployed(ctx); err != nil {
		return err
	}
	r.store.pending.Delete(r)
	return nil
}

func (r *Release) description() string {
	switch {
	case r.store.restores != "":
		return "Rolled back by kubectl mesh"
	case len(r.history) > 0:
		return "Upgraded by kubectl mesh"
	}
	return "Installed by kubectl mesh"
}

// Unawaited returns the release as a stage that does not wait for its workloads.
func (r *Release) Unawaited() kube.Stage {
	r.AwaitNothing()
	return r.Stage(nil)
}

// AwaitNothing makes each object count as ready once it exists.
func (r *Release) AwaitNothing() {
	for i := range r.documents {
		r.documents[i].Ready = kube.Exists
	}
}
