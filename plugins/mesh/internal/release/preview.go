package release

import (
	"context"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/clusterkit/clusterkit/kube"
)

// previewInherited dry-runs each object under the name of the installer that applied it, so
// that the fields which adoption drops show too. It returns those that have no such installer.
func (r *Release) previewInherited(ctx context.Context, objects []kube.Object, opts kube.Options) (changes []kube.Change, rest []kube.Object, err error) {
	byInstaller := map[string][]kube.Object{}
	for _, o := range objects {
		entries := r.live[kube.RefOf(o.Unstructured)].GetManagedFields()
		entries = slices.DeleteFunc(entries, func(e metav1.ManagedFieldsEntry) bool { return !installedBy(e, o.Unstructured) })
		if len(entries) == 1 && entries[0].Operation == metav1.ManagedFieldsOperationApply {
			byInstaller[entries[0].Manager] = append(byInstaller[entries[0].Manager], o)
		} else {
			rest = append(rest, o)
		}
	}
	opts.Adopt = false
	for _, installer := range slices.Sorted(maps.Keys(byInstaller)) {
		previewed, err := r.store.cluster.Apply(ctx, installer, byInstaller[installer], opts)
		if err != nil {
			return nil, nil, err
		}
		for _, change := range previewed {
			if change.Action == kube.Updated && !r.owns(change.Before) {
				change.Action = kube.Adopted
			}
			changes = append(changes, change)
		}
	}
	return changes, rest, nil
}
