package helm

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterkit/clusterkit/kube"
	"github.com/clusterkit/clusterkit/plugins/mesh/internal/checks"
	"github.com/clusterkit/clusterkit/plugins/mesh/internal/release"
	"github.com/clusterkit/clusterkit/plugins/mesh/internal/values"
)

// purge is the removal of our CRDs, and so of everybody's objects of those kinds.
type purge struct {
	site *site
	crds []kube.Ref
	// objects counts what goes with each CRD, by its name.
	objects map[string]int
}

// planPurge finds the CRDs of these releases, and those that an earlier uninstall kept.
func (s *site) planPurge(ctx context.Context, releases []*release.Release) (*purge, error) {
	crds, err := s.cluster.List(ctx, "apiextensions.k8s.io/v1", "CustomResourceDefinition", "", "app.kubernetes.io/managed-by=Helm")
	if err != nil {
		return nil, err
	}
	crds = slices.DeleteFunc(crds, func(crd *unstructured.Unstructured) bool {
		owner := release.Owner(crd)
		owned := slices.ContainsFunc(releases, func(r *release.Release) bool { return r.Name == owner.Name && r.Namespace == owner.Namespace })
		taken := slices.ContainsFunc(s.store.All(), func(h release.History) bool { return h[0].Release == owner })
		return !owned && (taken || crd.GetLabels()[release.MeshLabel] != s.namespace)
	})
	counts := make([]int, len(crds))
	var group errgroup.Group
	for i, crd := range crds {
		group.Go(func() error {
			objects, err := s.cluster.List(ctx, servedVersion(crd), values.Get[string](crd.Object, "spec.names.kind"), "", "")
			counts[i] = len(slices.DeleteFunc(objects, policy{site: s}.isOurs))
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	p := &purge{site: s, objects: map[string]int{}}
	for i, crd := range crds {
		p.crds, p.objects[crd.GetName()] = append(p.crds, kube.RefOf(crd)), counts[i]
	}
	return p, nil
}

func servedVersion(crd *unstructured.Unstructured) string {
	var name string
	for _, item := range values.Get[[]any](crd.Object, "spec.versions") {
		if version, _ := item.(values.Tree); values.Get[bool](version, "served") {
			name = values.Get[string](version, "name")
		}
	}
	return values.Get[string](crd.Object, "spec.group") + "/" + name
}

func (p *purge) checks(going []*installed) []kube.Check {
	return []kube.Check{
		{
			ID: "crds-in-use", Severity: kube.Fatal,
			Summary: "no other istiod needs the CRDs",
			Remedy:  "remove it first, or leave out --purge",
			Run: func(context.Context) error {
				var findings []string
				for _, plane := range p.site.live.Planes {
					if len(p.crds) > 0 && !slices.ContainsFunc(going, func(i *installed) bool { return i.history[0].Release == release.Owner(&plane) }) {
						findings = append(findings, plane.Ref().String()+" needs the CRDs")
					}
				}
				return checks.List(findings)
			},
		},
		{
			// As a check, this is said before the first write, and also with --yes.
			ID: "purge", Severity: kube.Advisory, Summary: "there are no CRDs to remove",
			Run: func(context.Context) error {
				total := 0
				for _, count := range p.objects {
					total += count
				}
				if len(p.crds) == 0 {
					return nil
				}
				return fmt.Errorf("%d object(s) would go with the %d CRDs", total, len(p.crds))
			},
		},
	}
}

func (p *purge) remove(ctx context.Context, opts kube.Options) ([]kube.Change, error) {
	changes, err := p.site.cluster.Delete(ctx, p.crds, opts)
	for i, change := range changes {
		if count := p.objects[change.Name]; count > 0 {
			changes[i].Note = fmt.Sprintf("with its %d object(s)", count)
		}
	}
	return changes, err
}
