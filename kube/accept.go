package kube

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
)

// unvettedKinds are left to the real write. A Secret must not be shown to another namespace's webhooks,
// access has a check of its own, and the rest hold nothing that the server would look into.
var unvettedKinds = []string{"Secret", "ConfigMap", "Namespace", "Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding"}

// AcceptedCheck returns the check that the server would take these objects from manager, so
// that a bad value or an admission policy stops a change before it starts, and not half-way.
// It leaves out custom resources, whose definitions and webhooks may be part of the change.
func (c *Cluster) AcceptedCheck(manager string, objects []Object) Check {
	return Check{
		ID: "objects-accepted", Severity: Fatal,
		Summary: "the server accepts the objects in a dry run",
		Remedy:  "change the setting that gives the object this value",
		Run: func(ctx context.Context) error {
			vetted, _ := partition(objects, func(o Object) bool {
				return scheme.Scheme.Recognizes(o.GroupVersionKind()) && !slices.Contains(unvettedKinds, o.GetKind())
			})
			_, err := each(vetted, func(o Object) (struct{}, error) {
				if err := c.refusal(withoutWarnings(ctx), manager, o); err != nil {
					return struct{}{}, fmt.Errorf("%s: %w", o.ref(), err)
				}
				return struct{}{}, nil
			})
			return err
		},
	}
}

// refusal returns what the server has against o. Any other failure is left for the real write to meet.
func (c *Cluster) refusal(ctx context.Context, manager string, o Object) error {
	client, err := c.Resource(ctx, o.ref())
	if err != nil {
		return nil
	}
	_, err = client.Apply(ctx, o.GetName(), o.Unstructured, metav1.ApplyOptions{FieldManager: manager, Force: true, DryRun: dryRun(true)})
	if isRefusal(err) {
		return err
	}
	if !apierrors.IsNotFound(err) || o.GetNamespace() == "" {
		return nil
	}
	// Its namespace is yet to be made. Another serves to validate its fields, though that one's policies do not count.
	moved := o.DeepCopy()
	moved.SetNamespace(metav1.NamespaceDefault)
	if client, err = c.Resource(ctx, RefOf(moved)); err == nil {
		_, err = client.Create(ctx, moved, metav1.CreateOptions{DryRun: dryRun(true)})
	}
	if hasInvalidField(err) {
		return err
	}
	return nil
}

// isRefusal tells a verdict on an object from a failure that earlier steps
// of a change may cure, such as a missing namespace or a webhook with no server.
func isRefusal(err error) bool {
	if err == nil {
		return false
	}
	// The API gives these no reason of their own.
	says := func(words string) bool { return strings.Contains(err.Error(), words) }
	missingRight := says(`" cannot `) || says("attempting to grant RBAC permissions")
	return apierrors.IsInvalid(err) || apierrors.IsForbidden(err) && !missingRight ||
		says("denied the request") || says("failed to create typed patch object")
}

func hasInvalidField(err error) bool {
	refused, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && apierrors.IsInvalid(err) && refused.ErrStatus.Details != nil &&
		slices.ContainsFunc(refused.ErrStatus.Details.Causes, func(cause metav1.StatusCause) bool { return cause.Field != "" })
}
