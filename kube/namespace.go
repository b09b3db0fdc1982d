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
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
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

// removeVacated deletes the namespaces that an earlier uninstall, of this
// workload or of a neighbour, had to keep, and that now hold nothing.
func (r *removal) removeVacated(ctx context.Context, l ledger, installed bool) error {
	marked, err := r.List(ctx, "v1", "Namespace", "", workloadLabel)
	if apierrors.IsForbidden(err) {
		return nil
	}
	if err != nil {
		return err
	}
	changes, err := each(marked, func(live *unstructured.Unstructured) (Change, error) {
		ref := RefOf(live)
		judged := slices.ContainsFunc(r.changes, func(c Change) bool { return c.Ref == ref })
		used := installed && ref.Name == r.w.Namespace || slices.ContainsFunc(l.entries(), func(e entry) bool { return e.Ref == ref })
		if judged || !used && !r.w.Owns(live) || !r.isVacated(ctx, live) {
			return Change{}, nil
		}
		denied, err := r.Denied(ctx, "", []Permission{{Verb: "delete", Resource: "namespaces", Name: ref.Name}})
		if err != nil || len(denied) > 0 {
			return Change{}, err
		}
		return Change{Ref: ref, Action: Deleted, Before: live, last: ref.Name == r.w.Namespace}, nil
	})
	if err == nil {
		changes, err = r.carryOut(ctx, made(changes), r.opts)
		r.changes = append(r.changes, changes...)
	}
	return err
}

// isVacated is true of an empty namespace whose maker has gone, or is going. When in doubt, it is false.
func (r *removal) isVacated(ctx context.Context, live *unstructured.Unstructured) bool {
	if checkFormat(live) != nil || live.GetDeletionTimestamp() != nil {
		return false
	}
	maker := Workload{Name: live.GetLabels()[workloadLabel], Namespace: live.GetLabels()[namespaceLabel]}
	if !r.w.Owns(live) && !r.isResidue(maker.inventoryRef()) {
		if inventory, err := r.Get(ctx, maker.inventoryRef()); inventory != nil || err != nil {
			return false
		}
	}
	return r.namespaceInUse(ctx, live.GetName()) == ""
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
	_, token := meta.Annotations[corev1.ServiceAccountNameKey]
	_, lock := meta.Annotations["control-plane.alpha.kubernetes.io/leader"]
	return dependent || r.isResidue(ref) || token || lock || meta.DeletionTimestamp != nil ||
		r.going(ref) || ref == r.w.inventoryRef() || slices.Contains(furniture[ref.Kind], ref.Name)
}

func (r *removal) isResidue(ref Ref) bool {
	return slices.ContainsFunc(r.w.Residue, func(left Ref) bool {
		named, _ := path.Match(left.Name, ref.Name)
		return left.Kind == ref.Kind && named && (left.Namespace == "" || left.Namespace == ref.Namespace)
	})
}
