package release

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/csaupgrade"
	"k8s.io/client-go/util/retry"

	"github.com/clusterkit/clusterkit/kube"
)

// How Helm names itself and marks what a release owns.
const (
	fieldManager        = "helm"
	managedByLabel      = "app.kubernetes.io/managed-by"
	nameAnnotation      = "meta.helm.sh/release-name"
	namespaceAnnotation = "meta.helm.sh/release-namespace"
	policyAnnotation    = "helm.sh/resource-policy"
)

// Owner returns the release that an object belongs to, which is zero if there is none.
func Owner(object metav1.Object) types.NamespacedName {
	annotations := object.GetAnnotations()
	return types.NamespacedName{Namespace: annotations[namespaceAnnotation], Name: annotations[nameAnnotation]}
}

func (s Spec) key() types.NamespacedName {
	return types.NamespacedName{Namespace: s.Namespace, Name: s.Name}
}

func (s Spec) owns(live *unstructured.Unstructured) bool {
	return live != nil && Owner(live) == s.key()
}

func (s Spec) mark(o kube.Object) error {
	for field, marks := range map[string]map[string]string{
		"labels":      {managedByLabel: "Helm"},
		"annotations": {nameAnnotation: s.Name, namespaceAnnotation: s.Namespace},
	} {
		merged, _, err := unstructured.NestedNullCoercingStringMap(o.Object, "metadata", field)
		if err != nil {
			return err
		}
		for key, value := range merged {
			if _, taken := marks[key]; !taken {
				marks[key] = value
			}
		}
		if err := unstructured.SetNestedStringMap(o.Object, marks, "metadata", field); err != nil {
			return err
		}
	}
	return nil
}

// isKept is true of what outlives its release: Istio's CRDs, and so everybody's configuration.
func isKept(live *unstructured.Unstructured) bool {
	return live.GetAnnotations()[policyAnnotation] == "keep" || isCRD(live)
}

func isCRD(u *unstructured.Unstructured) bool { return u.GetKind() == "CustomResourceDefinition" }

// installedBy reports whether entry belongs to an earlier installer rather than to a
// controller or a person. Whatever its name, an installer set the chart's own labels.
func installedBy(entry metav1.ManagedFieldsEntry, desired *unstructured.Unstructured) bool {
	if entry.Subresource != "" || entry.FieldsV1 == nil || entry.Manager == fieldManager && entry.Operation == metav1.ManagedFieldsOperationApply {
		return false
	}
	if slices.Contains([]string{fieldManager, "istio-operator", "istioctl"}, entry.Manager) {
		return true
	}
	var fields struct {
		Metadata struct {
			Labels map[string]struct{} `json:"f:labels"`
		} `json:"f:metadata"`
	}
	if raw, err := entry.FieldsV1.MarshalJSON(); err != nil || json.Unmarshal(raw, &fields) != nil {
		return false
	}
	for label := range desired.GetLabels() {
		if _, ok := fields.Metadata.Labels["f:"+label]; ok {
			return true
		}
	}
	return false
}

// inherit makes an earlier installer's fields Helm's. Otherwise what the chart no longer
// sets would stay for ever, and each upgrade would conflict with a tool that has gone.
func inherit(ctx context.Context, c *kube.Cluster, desired *unstructured.Unstructured) error {
	const earlier = "earlier-installer"
	ref := kube.RefOf(desired)
	client, err := c.Resource(ctx, ref)
	if err != nil {
		return err
	}
	err = retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		live, err := client.Get(ctx, ref.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		entries, installers := live.GetManagedFields(), sets.New[string]()
		for i, entry := range entries {
			if installedBy(entry, desired) {
				// csaupgrade merges only updates, and one entry of each name.
				entries[i].Manager, entries[i].Operation = fmt.Sprint(earlier, i), metav1.ManagedFieldsOperationUpdate
				installers.Insert(entries[i].Manager)
			}
		}
		if installers.Len() == 0 {
			return nil
		}
		live.SetManagedFields(entries)
		patch, err := csaupgrade.UpgradeManagedFieldsPatch(live, installers, fieldManager)
		if err == nil {
			_, err = client.Patch(ctx, ref.Name, types.JSONPatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("taking over %s: %w", ref, err)
	}
	return nil
}
