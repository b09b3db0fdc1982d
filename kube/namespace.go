package kube

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
)

// derivedKinds only ever reflect other objects, or the passing of time.
var derivedKinds = []string{"Event", "Endpoints", "Lease", "PodMetrics", "PackageManifest"}

// furniture is what Kubernetes and OpenShift put in every namespace.
var furniture = map[string][]string{
	"ServiceAccount": {"default", "builder", "deployer"},
	"ConfigMap":      {"kube-root-ca.crt", "openshift-service-ca.crt"},
	"RoleBinding":    {"system:image-pullers", "system:image-builders", "system:deployers"},
}

// namespaceInUse says why a namespace must stay, or nothing if it may go. When in doubt, it stays.
func (r *removal) namespaceInUse(ctx context.Context, namespace string) string {
	names, err := r.residents(withoutWarnings(ctx), namespace)
	switch {
	case len(names) > 0:
		return "it holds " + someOf(names)
	case err != nil:
		first, _, _ := strings.Cut(err.Error(), "\n")
		return "we cannot see all that it holds: " + first
	}
	return ""
}

// residents names the objects that somebody would miss if the namespace went.
func (r *removal) residents(ctx context.Context, namespace string) ([]string, error) {
	lists, discoveryErr := r.kinds.discovery.ServerPreferredNamespacedResourcesWithContext(ctx)
	var resources []metav1.APIResource
	namespaced := map[string]bool{}
	for _, list := range discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "delete"}}, lists) {
		gv, _ := schema.ParseGroupVersion(list.GroupVersion) // FilteredBy has no use for a bad one either
		for _, res := range list.APIResources {
			res.Group, res.Version, namespaced[res.Kind] = gv.Group, gv.Version, true
			if !slices.Contains(derivedKinds, res.Kind) {
				resources = append(resources, res)
			}
		}
	}
	found, err := each(resources, func(res metav1.APIResource) ([]string, error) {
		gv := schema.GroupVersion{Group: res.Group, Version: res.Version}
		list, err := r.metadata.Resource(gv.WithResource(res.Name)).Namespace(namespace).List(ctx, metav1.ListOptions{})
		if isAbsent(err) {
			return nil, nil
		}
		if err != nil {
			return nil, fmt.Errorf("listing %s: %w", res.Name, err)
		}
		var names []string
		for _, item := range list.Items {
			ref := Ref{APIVersion: gv.String(), Kind: res.Kind, Namespace: namespace, Name: item.Name}
			if !r.disposable(ref, item.ObjectMeta, namespaced) {
				names = append(names, res.Kind+" "+item.Name)
			}
		}
		return names, nil
	})
	names := slices.Concat(found...)
	slices.Sort(names)
	if err == nil && hidesKinds(discoveryErr) {
		err = discoveryErr
	}
	return slices.Compact(names), err
}

// hidesKinds is false if only groups that have gone failed: the server lists a deleted CRD's for a moment longer.
func hidesKinds(discoveryErr error) bool {
	groups, partial := discovery.GroupDiscoveryFailedErrorGroups(discoveryErr)
	for _, err := range groups {
		if !apierrors.IsNotFound(err) {
			return true
		}
	}
	return discoveryErr != nil && !partial
}

func (r *removal) disposable(ref Ref, meta metav1.ObjectMeta, namespaced map[string]bool) bool {
	// A dependent shares its owner's fate, and an owner in the namespace speaks for itself.
	dependent := slices.ContainsFunc(meta.OwnerReferences, func(owner metav1.OwnerReference) bool {
		return namespaced[owner.Kind] || r.going(Ref{APIVersion: owner.APIVersion, Kind: owner.Kind, Name: owner.Name})
	})
	residue := slices.ContainsFunc(r.w.Residue, func(left Ref) bool {
		named, _ := path.Match(left.Name, ref.Name)
		return left.Kind == ref.Kind && named && (left.Namespace == "" || left.Namespace == ref.Namespace)
	})
	_, token := meta.Annotations[corev1.ServiceAccountNameKey]
	_, lock := meta.Annotations["control-plane.alpha.kubernetes.io/leader"]
	return dependent || residue || token || lock || meta.DeletionTimestamp != nil ||
		r.going(ref) || ref == r.w.inventoryRef() || slices.Contains(furniture[ref.Kind], ref.Name)
}
