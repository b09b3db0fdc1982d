package helm

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/clusterkit/clusterkit/kube"
	"github.com/clusterkit/clusterkit/plugins/mesh/internal/charts"
	"github.com/clusterkit/clusterkit/plugins/mesh/internal/release"
	"github.com/clusterkit/clusterkit/plugins/mesh/internal/values"
)

// Rollback returns every release to how the last good command left it, and removes those made since.
func Rollback(ctx context.Context, c *kube.Cluster, namespace string, opts kube.Options) ([]kube.Change, error) {
	reading, cancel := opts.WithDeadline(ctx)
	defer cancel()
	now, err := visitWhole(reading, c, namespace)
	if err != nil {
		return nil, err
	}
	then, added, err := now.lastGood(reading)
	if err != nil {
		return nil, err
	}
	revision := values.DefaultRevision
	if base := then.first(charts.Base, nil); base != nil {
		revision = cmp.Or(values.Get[string](base.Config, "defaultRevision"), revision)
	}
	regained := then.istiod(revision)
	if regained == nil {
		return nil, fmt.Errorf("the last good state needs revision %s, which has been uninstalled", revision)
	}
	// As in a promotion, the default revision goes before the others, and validation follows it.
	rank := func(i *installed) int {
		if i == regained {
			return -1
		}
		return slices.Index([]string{charts.Istiod, charts.Base, charts.CNI, charts.Ztunnel, charts.Gateway}, i.chart())
	}
	slices.SortStableFunc(then.releases, func(a, b *installed) int { return cmp.Compare(rank(a), rank(b)) })
	var specs []release.Spec
	for _, i := range then.releases {
		specs = append(specs, i.spec())
	}
	releases, err := now.plan(reading, specs)
	if err != nil {
		return nil, err
	}
	surplus, err := now.existing(reading, added)
	if err != nil {
		return nil, err
	}

	w := kube.Workload{Name: workloadName + "-rollback", Namespace: namespace, Checks: []kube.Check{now.unused(added)}}
	for i, r := range releases {
		switch restored := then.releases[i]; {
		case restored.chart() == charts.Base:
			w.Stages = append(w.Stages, r.Stage(now.proof(values.DefaultRevision, revision, opts)))
			w.Stages = append(w.Stages, now.restorePolicy(regained)...)
		case restored.chart() == charts.Istiod && restored != regained:
			w.Stages = append(w.Stages, r.Unawaited())
		default:
			w.Stages = append(w.Stages, r.Stage(nil))
		}
	}
	for _, r := range slices.Backward(surplus) {
		w.Stages = append(w.Stages, kube.Stage{Name: r.Name, Release: step{apply: inTurn(r.RemoveWebhooks, r.Remove)}})
	}
	return now.install(ctx, w, releases, opts)
}

// lastGood returns the site as it was, and the releases that it did not have then.
func (s *site) lastGood(ctx context.Context) (then *site, added []*installed, err error) {
	state, err := s.store.LastGoodState(ctx)
	if err != nil {
		return nil, nil, err
	}
	then = &site{namespace: s.namespace}
	for _, i := range s.releases {
		record, existed := state[i.history[0].Release]
		switch {
		case existed:
			stored, err := s.store.Load(ctx, record)
			if err != nil {
				return nil, nil, err
			}
			then.releases = append(then.releases, &installed{stored, i.history, true})
		case i.history[0].Version > 1:
			return nil, nil, fmt.Errorf("the history of release %s no longer reaches back to the last good state; use install --version", i.Name)
		default:
			added = append(added, i)
		}
	}
	return then, added, nil
}

// restorePolicy undoes --mtls, if it has been given since.
func (s *site) restorePolicy(then *installed) []kube.Stage {
	p := policy{s, then.label(mtlsLabel)}
	changed := slices.ContainsFunc(then.history, func(r release.Record) bool { return r.Version > then.Version && r.Labels[mtlsLabel] != p.mode })
	switch {
	case !changed:
		return nil
	case p.mode == "":
		return []kube.Stage{{Name: p.stage().Name, Release: step{apply: p.remove}}}
	}
	return []kube.Stage{p.stage()}
}
