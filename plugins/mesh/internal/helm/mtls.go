package helm

import (
	"context"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterkit/clusterkit/kube"
	"github.com/clusterkit/clusterkit/plugins/mesh/internal/release"
	"github.com/clusterkit/clusterkit/plugins/mesh/internal/values"
)

// policy is the mesh-wide PeerAuthentication. It is in no release and no
// inventory, since an install without --mtls must neither write nor prune it.
type policy struct {
	site *site
	mode string
}

func (p policy) ref() kube.Ref {
	return kube.Ref{APIVersion: "security.istio.io/v1", Kind: "PeerAuthentication", Namespace: p.site.namespace, Name: "default"}
}

func (p policy) object() kube.Object {
	o := p.ref().Object()
	o.SetLabels(map[string]string{release.FormatLabel: release.Format, release.MeshLabel: p.site.namespace})
	values.Set(o.Object, "spec.mtls.mode", strings.ToUpper(p.mode))
	o.Ready = kube.Exists
	return o
}

func (p policy) isOurs(live *unstructured.Unstructured) bool {
	return live != nil && live.GetLabels()[release.MeshLabel] == p.site.namespace
}

func (p policy) stage() kube.Stage {
	return kube.Stage{Name: "mutual TLS", Release: step{objects: []kube.Object{p.object()}, apply: p.apply, remove: p.remove}}
}

func (p policy) apply(ctx context.Context, opts kube.Options) ([]kube.Change, error) {
	c, o := p.site.cluster, p.object()
	live, err := c.Get(ctx, p.ref())
	if err != nil {
		return nil, err
	}
	if kube.Intact(o.Unstructured, live, kube.FieldManager) {
		return []kube.Change{{Ref: p.ref(), Action: kube.Unchanged, Before: live, After: live}}, nil
	}
	if !opts.DryRun && !opts.NoWait {
		// Validation is a second webhook, which istiod may switch on a moment after the injector.
		if err := persist(ctx, opts, "mutual TLS", func() error { return p.reachValidator(ctx) }); err != nil {
			return nil, err
		}
	}
	// The user named the mode, so it is theirs whoever set it last.
	opts.Adopt = true
	return c.Apply(ctx, kube.FieldManager, []kube.Object{o}, opts)
}

func (p policy) reachValidator(ctx context.Context) error {
	client, err := p.site.cluster.Resource(ctx, p.ref())
	if err == nil {
		dryRun := metav1.ApplyOptions{FieldManager: kube.FieldManager, Force: true, DryRun: []string{metav1.DryRunAll}}
		_, err = client.Apply(ctx, p.ref().Name, p.object().Unstructured, dryRun)
	}
	// Any other answer is a verdict, which the real write reports.
	if apierrors.IsInternalError(err) {
		return err
	}
	return nil
}

func (p policy) remove(ctx context.Context, opts kube.Options) ([]kube.Change, error) {
	live, err := p.site.cluster.Get(ctx, p.ref())
	if !p.isOurs(live) {
		return nil, err
	}
	return p.site.cluster.Delete(ctx, []kube.Ref{p.ref()}, opts)
}

// check refuses somebody else's policy, and one that nothing could validate or enforce yet.
func (p policy) check(revision string, opts kube.Options) kube.Check {
	return kube.Check{
		ID: "mtls", Severity: kube.Fatal,
		Summary: "the mutual TLS policy can be written",
		Run: func(ctx context.Context) error {
			live, err := p.site.cluster.Get(ctx, p.ref())
			plane, _ := p.site.live.Plane(revision)
			switch {
			case err != nil:
				return err
			case live != nil && !p.isOurs(live) && !opts.Adopt:
				return fmt.Errorf("%s exists, and we did not make it; --adopt takes it over", p.ref())
			case !opts.NoWait || plane.Ready > 0:
				return nil
			case p.mode == "strict":
				return errors.New("--mtls strict would cut off traffic while istiod is not ready; leave out --wait=false, or run this again once it is")
			case len(p.site.live.Webhooks) > 0 && !kube.Intact(p.object().Unstructured, live, kube.FieldManager):
				return errors.New("istiod is not ready to validate the policy; leave out --wait=false, or run this again once it is")
			}
			return nil
		},
	}
}
