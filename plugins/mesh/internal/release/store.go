package release

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"helm.sh/helm/v4/pkg/release/common"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	"helm.sh/helm/v4/pkg/storage"
	"helm.sh/helm/v4/pkg/storage/driver"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/pager"

	"github.com/clusterkit/clusterkit/kube"
)

// helmPatience is how long a revision that the helm CLI left pending counts as
// live. Helm keeps no lock, and its own default timeout is half of this.
const helmPatience = 10 * time.Minute

// Store is the cluster's Helm releases, as one run of a command sees them.
type Store struct {
	cluster   *kube.Cluster
	namespace string
	histories map[types.NamespacedName]History
	loaded    sync.Map // of resource version to func() (*helmrelease.Release, error)

	run, restores string
	lock          *lock
	locking       sync.Once
	lockErr       error
	// pending holds each *Release whose new revision is pending. Releases may be applied side by side.
	pending sync.Map
}

// Open reads the labels of all releases. With an error, the store is empty but usable.
func Open(ctx context.Context, c *kube.Cluster, namespace string) (*Store, error) {
	s := &Store{cluster: c, namespace: namespace, run: strings.ToLower(rand.Text())}
	s.lock = newLock(c.Client.CoordinationV1().Leases(namespace), s.run)
	var err error
	if s.histories, err = s.list(ctx); err != nil {
		return s, err
	}
	for _, history := range s.Ours() {
		if format := history.Label(FormatLabel); format != Format {
			return s, fmt.Errorf("release %s has format %q, and this program knows only format %s; upgrade it", history[0].Release, format, Format)
		}
	}
	return s, nil
}

func (s *Store) list(ctx context.Context) (map[types.NamespacedName]History, error) {
	client, err := metadata.NewForConfig(s.cluster.Config)
	if err != nil {
		return nil, err
	}
	secrets := client.Resource(corev1.SchemeGroupVersion.WithResource("secrets"))
	histories := map[types.NamespacedName]History{}
	err = pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return secrets.List(ctx, options)
	}).EachListItem(ctx, metav1.ListOptions{LabelSelector: "owner=helm"}, func(item runtime.Object) error {
		secret := item.(*metav1.PartialObjectMetadata)
		if version, err := strconv.Atoi(secret.Labels["version"]); err == nil {
			key := types.NamespacedName{Namespace: secret.Namespace, Name: secret.Labels["name"]}
			histories[key] = append(histories[key], Record{
				Release: key, Version: version, Status: common.Status(secret.Labels["status"]), Labels: secret.Labels,
				secret: secret.Name, resourceVersion: secret.ResourceVersion,
			})
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("listing Helm releases: %w", err)
	}
	for _, history := range histories {
		slices.SortFunc(history, func(a, b Record) int { return cmp.Compare(a.Version, b.Version) })
	}
	return histories, nil
}

// All returns every release in the cluster, by namespace and name.
func (s *Store) All() []History {
	return slices.SortedFunc(maps.Values(s.histories), func(a, b History) int {
		return cmp.Compare(a[0].Release.String(), b[0].Release.String())
	})
}

// Ours returns the releases of this mesh.
func (s *Store) Ours() []History {
	return slices.DeleteFunc(s.All(), func(h History) bool { return !s.IsOurs(h[0].Release) })
}

// IsOurs reports whether a release belongs to this mesh.
func (s *Store) IsOurs(release types.NamespacedName) bool {
	return s.histories[release].Label(MeshLabel) == s.namespace
}

// Load reads a revision's chart, values and manifest. Callers must not change them.
func (s *Store) Load(ctx context.Context, record Record) (*helmrelease.Release, error) {
	load, _ := s.loaded.LoadOrStore(record.resourceVersion, sync.OnceValues(func() (*helmrelease.Release, error) {
		stored, err := s.storage(ctx, record.Release.Namespace).Get(record.Release.Name, record.Version)
		if err != nil {
			return nil, fmt.Errorf("reading revision %d of release %s: %w", record.Version, record.Release, err)
		}
		loaded, ok := stored.(*helmrelease.Release)
		if !ok || loaded.Info == nil || loaded.Chart == nil || loaded.Chart.Metadata == nil {
			return nil, fmt.Errorf("revision %d of release %s is in a form that this program cannot read", record.Version, record.Release)
		}
		return loaded, nil
	}))
	return load.(func() (*helmrelease.Release, error))()
}

// restate changes a revision's status.
func (s *Store) restate(ctx context.Context, stored *helmrelease.Release, status common.Status, description string) error {
	return s.restatement(stored, status, description)(ctx)
}

// restatement starts to encode a change of status, and returns the function that
// writes it. Compressing the CRDs takes long enough to be worth doing ahead.
func (s *Store) restatement(stored *helmrelease.Release, status common.Status, description string) func(context.Context) error {
	changed, info := *stored, *stored.Info
	changed.Info = &info
	changed.SetStatus(status, description)
	var encoded capturedUpdate
	var encoding errgroup.Group
	encoding.Go(func() error { return storage.Init(driver.NewSecrets(&encoded)).Update(&changed) })
	return func(ctx context.Context) error {
		err := encoding.Wait()
		if err == nil {
			_, err = s.cluster.Client.CoreV1().Secrets(stored.Namespace).Update(ctx, encoded.secret, metav1.UpdateOptions{})
		}
		if err != nil {
			return fmt.Errorf("recording release %s as %s: %w", stored.Name, status, err)
		}
		return nil
	}
}

func (s *Store) forget(ctx context.Context, record Record) error {
	err := s.cluster.Client.CoreV1().Secrets(record.Release.Namespace).Delete(ctx, record.secret, metav1.DeleteOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("deleting revision %d of release %s: %w", record.Version, record.Release, err)
	}
	return nil
}

// Idle fails while another run, ours or helm's, may be changing the mesh.
func (s *Store) Idle(ctx context.Context) error {
	if err := s.lock.free(ctx); err != nil {
		return err
	}
	var problems []error
	for _, history := range s.Ours() {
		latest := history.Latest()
		if _, ours := latest.run(); ours || !latest.Status.IsPending() {
			continue
		}
		stored, err := s.Load(ctx, latest)
		if err != nil {
			return err
		}
		if age := time.Since(stored.Info.LastDeployed); age < helmPatience {
			problems = append(problems, fmt.Errorf("helm has had release %s %s for %s; after %s that counts as abandoned",
				latest.Release, latest.Status, age.Round(time.Second), helmPatience))
		}
	}
	return errors.Join(problems...)
}

// Change runs act, whose releases take the mesh's lock before their first
// write. Afterwards nothing is left pending, and the lock is free.
func (s *Store) Change(ctx context.Context, opts kube.Options, act func(context.Context) ([]kube.Change, error)) ([]kube.Change, error) {
	if opts.DryRun {
		return act(ctx)
	}
	ctx, s.lock.lost = context.WithCancelCause(ctx)
	defer s.lock.lost(nil)
	changes, err := act(ctx)
	if errors.Is(context.Cause(ctx), errLockLost) {
		return changes, errLockLost
	}
	if err != nil && !s.lock.held() {
		return changes, err
	}
	// This must work after an interrupt too. If it fails, the next run does it.
	tidy, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	for r := range s.pending.Range {
		if err != nil {
			_ = s.restate(tidy, r.(*Release).pending, common.StatusFailed, err.Error())
		}
	}
	return changes, cmp.Or(err, s.Unlock(tidy))
}

// Lock takes the mesh's lock, and makes sure that what this run has read still holds.
func (s *Store) Lock(ctx context.Context) error {
	s.locking.Do(func() { s.lockErr = s.takeLock(ctx) })
	return s.lockErr
}

func (s *Store) takeLock(ctx context.Context) error {
	if err := s.lock.acquire(ctx); err != nil {
		return err
	}
	now, err := s.list(ctx)
	if err != nil {
		return err
	}
	for key, history := range now {
		if history.Label(MeshLabel) == s.namespace && history.Latest().resourceVersion != s.histories[key].Latest().resourceVersion {
			return fmt.Errorf("another run has just changed release %s; run this again", key)
		}
	}
	return nil
}

// Unlock frees the mesh's lock, if this run or a killed one holds it.
func (s *Store) Unlock(ctx context.Context) error { return s.lock.release(ctx) }

// Needs returns the rights that keeping records takes, for releases in these namespaces.
func (s *Store) Needs(namespaces []string) []kube.Permission {
	needs := []kube.Permission{{Verb: "list", Resource: "secrets"}}
	for _, verb := range []string{"get", "create", "update", "delete"} {
		needs = append(needs, kube.Permission{Verb: verb, Group: "coordination.k8s.io", Resource: "leases", Namespace: s.namespace})
		for _, namespace := range namespaces {
			needs = append(needs, kube.Permission{Verb: verb, Resource: "secrets", Namespace: namespace})
		}
	}
	return needs
}

func (s *Store) storage(ctx context.Context, namespace string) *storage.Storage {
	return storage.Init(driver.NewSecrets(boundSecrets{s.cluster.Client.CoreV1().Secrets(namespace), ctx}))
}

// boundSecrets gives a context to Helm's driver, which takes none.
type boundSecrets struct {
	typedcorev1.SecretInterface
	ctx context.Context
}

func (b boundSecrets) Get(_ context.Context, name string, options metav1.GetOptions) (*corev1.Secret, error) {
	return b.SecretInterface.Get(b.ctx, name, options)
}

func (b boundSecrets) Create(_ context.Context, secret *corev1.Secret, options metav1.CreateOptions) (*corev1.Secret, error) {
	return b.SecretInterface.Create(b.ctx, secret, options)
}

// capturedUpdate keeps the Secret that Helm's driver would write.
type capturedUpdate struct {
	typedcorev1.SecretInterface
	secret *corev1.Secret
}

func (c *capturedUpdate) Update(_ context.Context, secret *corev1.Secret, _ metav1.UpdateOptions) (*corev1.Secret, error) {
	c.secret = secret
	return secret, nil
}
