package helm

import (
	"context"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/clusterkit/clusterkit/kube"
	"github.com/clusterkit/clusterkit/plugins/mesh/internal/charts"
	"github.com/clusterkit/clusterkit/plugins/mesh/internal/release"
	"github.com/clusterkit/clusterkit/plugins/mesh/internal/tracing"
)

// WithTracing returns an engine that connects the mesh to the tracing add-on before that is installed.
func (e *Engine) WithTracing() *Engine {
	traced := *e
	traced.tracingFollows = true
	return &traced
}

// wireTracing gives the layout's istiod the tracing add-on's provider, if the add-on is there or is about to be.
func (l *layout) wireTracing(ctx context.Context, follows bool) error {
	addon, err := l.site.cluster.Inventory(ctx, l.Namespace, tracing.Workload)
	if apierrors.IsForbidden(err) {
		return nil // the permissions check names it
	}
	if istiod := l.part(charts.Istiod); addon != nil || follows {
		istiod.Values = tracing.Enable(istiod.Chart, istiod.Values, l.Namespace)
	}
	return err
}

// SetTracing adds the tracing add-on's provider to every istiod of a mesh, or takes it out, and changes nothing else.
func SetTracing(ctx context.Context, c *kube.Cluster, namespace string, enabled bool, opts kube.Options) ([]kube.Change, error) {
	reading, cancel := opts.WithDeadline(ctx)
	defer cancel()
	s, err := visitWhole(reading, c, namespace)
	if err != nil {
		return nil, err
	}
	if enabled && len(s.of(charts.Istiod)) == 0 {
		opts.Report(kube.Warning, "tracing", "no proxy sends spans yet, as "+namespace+" has no istiod release of ours; 'kubectl mesh install' connects them")
	}
	var specs []release.Spec
	for _, istiod := range s.of(charts.Istiod) {
		spec := istiod.spec()
		if spec.Values = tracing.Disable(spec.Chart, spec.Values); enabled {
			spec.Values = tracing.Enable(spec.Chart, spec.Values, namespace)
		}
		unfinished, other, err := s.unfinished(reading, istiod)
		switch {
		case err != nil:
			return nil, err
		case other:
			// Starting from the last good revision would roll that change back.
			opts.Report(kube.Warning, "tracing", "release "+istiod.Name+" is part-way through a change, so it is left to the next 'kubectl mesh install'")
		case unfinished || tracing.Enabled(istiod.Config) != enabled:
			specs = append(specs, spec)
		}
	}
	if len(specs) == 0 {
		return nil, nil
	}
	releases, err := s.plan(reading, specs)
	if err != nil {
		return nil, err
	}
	w := kube.Workload{Name: workloadName + "-tracing", Namespace: namespace}
	for _, r := range releases {
		// istiod reads its configuration without a restart, and a sick one is no fault of the add-on's.
		w.Stages = append(w.Stages, r.Unawaited())
	}
	return s.install(ctx, w, releases, opts)
}

// unfinished reports whether a release's latest revision did not end well, and whether that changed anything other than the provider.
func (s *site) unfinished(ctx context.Context, i *installed) (unfinished, other bool, err error) {
	if i.history.Latest().Good() {
		return false, false, nil
	}
	latest, err := s.store.Load(ctx, i.history.Latest())
	if err != nil {
		return false, false, err
	}
	same := latest.Chart.Metadata.Version == i.version() &&
		reflect.DeepEqual(tracing.Disable(i.Chart, latest.Config), tracing.Disable(i.Chart, i.Config))
	return true, !i.good || !same, nil
}
