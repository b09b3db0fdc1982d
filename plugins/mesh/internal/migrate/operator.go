package migrate

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/clusterkit/clusterkit/kube"
	"github.com/clusterkit/clusterkit/plugins/mesh/internal/incluster"
	"github.com/clusterkit/clusterkit/plugins/mesh/internal/operator"
	"github.com/clusterkit/clusterkit/plugins/mesh/internal/release"
	"github.com/clusterkit/clusterkit/plugins/mesh/internal/values"
)

// stop scales the operator to zero, and waits until its last pod has gone.
func (m *Migration) stop(ctx context.Context, _ []kube.Change, opts kube.Options) ([]kube.Change, error) {
	var changes []kube.Change
	var stopping []kube.Object
	for _, d := range m.old.Deployments {
		o := incluster.DeploymentRef(d).Object()
		o.Ready = hasNoPods
		if stopping = append(stopping, o); *d.Spec.Replicas == 0 {
			continue
		}
		if !opts.DryRun {
			patch, options := []byte(`{"spec":{"replicas":0}}`), metav1.PatchOptions{FieldManager: "kubectl-mesh"}
			if _, err := m.cluster.Client.AppsV1().Deployments(d.Namespace).Patch(ctx, d.Name, types.MergePatchType, patch, options); err != nil {
				return changes, fmt.Errorf("stopping %s: %w", incluster.DeploymentRef(d), err)
			}
		}
		changes = append(changes, kube.Change{Ref: incluster.DeploymentRef(d), Action: kube.Updated, Note: "scaled to zero"})
	}
	if opts.DryRun {
		return changes, nil
	}
	err := m.cluster.Wait(ctx, stopping, opts)
	if err == nil {
		err = m.awaitEndingPods(ctx, opts)
	}
	if err == nil {
		err = m.stillStopped(ctx)
	}
	if err == nil && len(stopping) > 0 {
		report(opts, "stop", "no operator pod runs")
	}
	return changes, err
}

func hasNoPods(live *unstructured.Unstructured) kube.State {
	seen := values.Get[int64](live.Object, "status.observedGeneration") >= live.GetGeneration()
	if seen && values.Get[int64](live.Object, "spec.replicas") > 0 {
		return kube.State{Failed: true, Message: "something has scaled it up again; suspend whatever deploys the operator"}
	}
	return kube.State{Ready: seen && values.Get[int64](live.Object, "status.replicas") == 0, Message: "its pods are still there"}
}

// awaitEndingPods covers the grace period, in which a Deployment no longer counts a pod that still acts.
func (m *Migration) awaitEndingPods(ctx context.Context, opts kube.Options) error {
	pods, err := m.old.Pods(ctx)
	if err != nil {
		return err
	}
	var ending []kube.Ref
	for _, pod := range pods {
		if pod.DeletionTimestamp != nil {
			ending = append(ending, kube.Ref{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name})
		}
	}
	_, err = m.cluster.Delete(ctx, ending, opts) // it only waits for what is being deleted already
	return err
}

// stillStopped fails if an operator could act, or if an IstioOperator is not the one that was saved.
func (m *Migration) stillStopped(ctx context.Context) error {
	now, err := operator.Operator.Find(ctx, m.cluster)
	if err != nil {
		return err
	}
	for _, d := range now.Deployments {
		if *d.Spec.Replicas > 0 {
			return fmt.Errorf("%s has been scaled up; suspend whatever deploys the operator", incluster.DeploymentRef(d))
		}
	}
	pods, err := now.Pods(ctx)
	if err != nil {
		return err
	}
	if len(pods) > 0 {
		return fmt.Errorf("an operator still runs as Pod %s/%s; stop it", pods[0].Namespace, pods[0].Name)
	}
	for _, r := range now.Resources {
		if !slices.ContainsFunc(m.old.Resources, func(saved *unstructured.Unstructured) bool {
			return saved.GetUID() == r.GetUID() && saved.GetGeneration() == r.GetGeneration()
		}) {
			return fmt.Errorf("%s has changed since it was read", kube.RefOf(r))
		}
	}
	return nil
}

// retire deletes the IstioOperators, which no operator is there to act on, then the operator and its CRD.
func (m *Migration) retire(ctx context.Context, done []kube.Change, opts kube.Options) ([]kube.Change, error) {
	if !opts.DryRun {
		if err := m.stillStopped(ctx); err != nil {
			return nil, err
		}
	}
	var resources []kube.Ref
	for _, r := range m.old.Resources {
		if _, err := m.old.Release(ctx, kube.RefOf(r), opts); err != nil {
			return nil, err
		}
		resources = append(resources, kube.RefOf(r))
	}
	var crd []kube.Ref
	// Some versions' base chart has it.
	if !slices.ContainsFunc(done, func(c kube.Change) bool { return c.Ref == operator.CRD }) {
		crd = append(crd, operator.CRD)
	}
	var changes []kube.Change
	for _, refs := range [][]kube.Ref{resources, m.record.Operator, crd} {
		deleted, err := m.cluster.Delete(ctx, refs, opts)
		if changes = append(changes, deleted...); err != nil {
			return changes, err
		}
	}
	for _, change := range changes {
		if owner := release.Owner(change.Before); owner.Name != "" {
			opts.Report(kube.Warning, "Helm release "+owner.String(), "holds part of the operator; when this is done, helm uninstall removes its record")
		}
	}
	rest, err := m.closeInventory(ctx, changes, opts)
	if changes = append(changes, rest...); err == nil && len(changes) > 0 {
		report(opts, "retire", kube.Summary(changes))
	}
	return changes, err
}

// closeInventory removes what remains of an operator that we installed: its inventory, and its namespace if that is empty.
func (m *Migration) closeInventory(ctx context.Context, deleted []kube.Change, opts kube.Options) ([]kube.Change, error) {
	if m.old.Inventory == nil {
		return nil, nil
	}
	changes, err := m.cluster.Uninstall(ctx, m.old.Workload(), opts)
	// A dry run still sees what has been deleted, and the mesh's namespace goes without saying.
	return slices.DeleteFunc(changes, func(c kube.Change) bool {
		return c.Kind == "Namespace" && c.Name == m.plane.Namespace || slices.ContainsFunc(deleted, func(d kube.Change) bool { return d.Ref == c.Ref })
	}), err
}
