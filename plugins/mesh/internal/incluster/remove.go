package incluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/retry"

	"github.com/clusterkit/clusterkit/kube"
)

// Uninstall deletes the custom resources that we applied, waits for the
// operator to finalise them, and then removes it. With clearFinalizers, it
// first frees those that no operator is left to finalise.
func (in *Installed) Uninstall(ctx context.Context, clearFinalizers bool, opts kube.Options) ([]kube.Change, error) {
	orphans := in.orphans(func(r *unstructured.Unstructured) bool { return IsDeleted(r) || in.Workload().Owns(r) })
	checks := []kube.Check{in.orphanCheck(orphans)}
	if clearFinalizers {
		checks = nil
	} else {
		orphans = nil
	}
	// With no operator of ours to remove, only stuck objects are our business.
	if in.Inventory != nil {
		checks = append(checks, in.othersCheck())
	}
	if err := kube.Enforce(kube.RunChecks(ctx, checks, opts.SkipChecks), opts); err != nil {
		return nil, err
	}
	if in.Inventory == nil && len(orphans) == 0 && len(in.Deployments) > 0 {
		return nil, fmt.Errorf("%s is not ours to remove; take it over first, with 'kubectl mesh install --engine %s --adopt'",
			DeploymentRef(in.Deployments[0]), in.Engine)
	}
	var changes []kube.Change
	for _, orphan := range orphans {
		change, err := in.Release(ctx, kube.RefOf(orphan), opts)
		if err != nil {
			return changes, err
		}
		change.Note += "; what the operator made of it stays"
		changes = append(changes, change)
	}
	w := in.Workload()
	// A run that was cut short may have made this and nothing else.
	w.Stages = []kube.Stage{{Name: NamespacesStage, Objects: []kube.Object{Namespace(w.Namespace, nil)}}}
	opts.DeleteData = false // it would take other people's resources along with the CRD
	removed, err := in.cluster.Uninstall(ctx, w, opts)
	if err == nil && !opts.DryRun {
		// An operator is known to leave some behind, and they break the next install.
		err = kube.Enforce(kube.RunChecks(ctx, []kube.Check{in.staleWebhooks()}, opts.SkipChecks), opts)
	}
	return append(changes, removed...), err
}

// NamespacesStage is the first stage of either engine.
const NamespacesStage = "namespaces"

// orphans returns the chosen resources whose finalizer no ready operator would clear.
func (in *Installed) orphans(chosen func(*unstructured.Unstructured) bool) []*unstructured.Unstructured {
	return slices.DeleteFunc(slices.Clone(in.Resources), func(r *unstructured.Unstructured) bool {
		return !in.Holds(r) || !chosen(r) || slices.ContainsFunc(in.Deployments, func(d appsv1.Deployment) bool {
			return d.Status.ReadyReplicas > 0 && Watches(Watched(d.Spec.Template.Spec), r.GetNamespace())
		})
	})
}

func (in *Installed) orphanCheck(orphans []*unstructured.Unstructured) kube.Check {
	return kube.Check{
		ID: "orphaned-finalizer", Severity: kube.Fatal, Summary: "an operator is there to clear every finalizer",
		Remedy: fmt.Sprintf("bring the operator back with 'kubectl mesh install --engine %[1]s', or "+
			"run 'kubectl mesh uninstall --engine %[1]s --clear-finalizers', which leaves the control plane running", in.Engine),
		Run: func(context.Context) error {
			var problems []error
			for _, r := range orphans {
				problems = append(problems, fmt.Errorf("%s has the finalizer %s, and no ready operator watches it", kube.RefOf(r), in.Finalizer))
			}
			return errors.Join(problems...)
		},
	}
}

func (in *Installed) othersCheck() kube.Check {
	return kube.Check{
		ID: "other-resources", Severity: kube.Fatal, Summary: "nobody else's control plane depends on the operator",
		Remedy: "delete them first, which takes their control planes with them, or keep the operator",
		Run: func(context.Context) error {
			var names []string
			for _, r := range in.Resources {
				stuck := IsDeleted(r) && len(in.orphans(func(o *unstructured.Unstructured) bool { return o == r })) > 0
				if !in.Workload().Owns(r) && !stuck {
					names = append(names, kube.RefOf(r).String())
				}
			}
			if len(names) == 0 {
				return nil
			}
			return fmt.Errorf("we did not apply %s", strings.Join(names, ", "))
		},
	}
}

// Release takes the operator's finalizer, and no other, off a resource.
func (in *Installed) Release(ctx context.Context, ref kube.Ref, opts kube.Options) (kube.Change, error) {
	change := kube.Change{Ref: ref, Action: kube.Updated, Note: "finalizer cleared"}
	client, err := in.cluster.Resource(ctx, ref)
	if err == nil && !opts.DryRun {
		err = retry.RetryOnConflict(retry.DefaultBackoff, func() error {
			live, err := client.Get(ctx, ref.Name, metav1.GetOptions{})
			if err == nil && in.Holds(live) {
				live.SetFinalizers(slices.DeleteFunc(live.GetFinalizers(), func(f string) bool { return f == in.Finalizer }))
				_, err = client.Update(ctx, live, metav1.UpdateOptions{FieldManager: kube.FieldManager})
			}
			return err
		})
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return kube.Change{}, fmt.Errorf("clearing the finalizer of %s: %w", ref, err)
	}
	return change, nil
}
