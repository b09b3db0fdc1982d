// Package helm is the engine that runs Istio as ordinary Helm releases.
package helm

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/clusterkit/clusterkit/kube"
	"github.com/clusterkit/clusterkit/plugins/mesh/internal/charts"
	"github.com/clusterkit/clusterkit/plugins/mesh/internal/release"
	"github.com/clusterkit/clusterkit/plugins/mesh/internal/survey"
	"github.com/clusterkit/clusterkit/plugins/mesh/internal/values"
)

// chartOrder is the order of installation.
var chartOrder = []string{charts.Base, charts.Istiod, charts.CNI, charts.Ztunnel, charts.Gateway}

// site is what a cluster holds of one mesh. Its zero value, with a namespace, is an empty cluster.
type site struct {
	cluster   *kube.Cluster
	namespace string
	store     *release.Store
	live      survey.Survey
	// releases are in chartOrder.
	releases []*installed
	// unreadable is what the user was not allowed to read.
	unreadable error
}

// installed is a release, as of its last good revision, or else its latest.
type installed struct {
	*helmrelease.Release
	history release.History
	good    bool
}

func (i *installed) chart() string   { return i.Chart.Name() }
func (i *installed) version() string { return i.Chart.Metadata.Version }

// revision is that of an istiod, or the one that a gateway or ztunnel is tied to.
func (i *installed) revision() string {
	return cmp.Or(values.Get[string](i.Config, "revision"), values.DefaultRevision)
}

// values returns a copy of what an upgrade keeps. Values that never worked are not kept.
func (i *installed) values() values.Tree {
	if i == nil || !i.good {
		return values.Tree{}
	}
	return values.Merge(i.Config)
}

func (i *installed) label(key string) string {
	if i == nil || !i.good {
		return ""
	}
	return i.Labels[key]
}

// spec returns the release as it is, to be changed and planned again.
func (i *installed) spec() release.Spec {
	labels := map[string]string{}
	for _, key := range []string{profileLabel, gatewaysLabel, mtlsLabel} {
		if value := i.Labels[key]; value != "" {
			labels[key] = value
		}
	}
	return release.Spec{Name: i.Name, Namespace: i.Namespace, Chart: i.Chart, Values: values.Merge(i.Config), Labels: labels}
}

// visit reads a mesh. With adopt, others' releases of Istio's charts count as its own.
func visit(ctx context.Context, c *kube.Cluster, namespace string, adopt bool) (*site, error) {
	s := &site{cluster: c, namespace: namespace}
	var surveyErr error
	var group errgroup.Group
	group.Go(func() error {
		live, err := survey.Read(ctx, c)
		s.live, surveyErr = *live, err
		return nil
	})
	group.Go(func() (err error) {
		if s.store, err = release.Open(ctx, c, namespace); err == nil {
			err = s.loadReleases(ctx, adopt)
		}
		return err
	})
	storeErr := group.Wait()
	for _, err := range []error{storeErr, surveyErr} {
		if err != nil && !apierrors.IsForbidden(err) {
			return nil, err
		}
	}
	s.unreadable = errors.Join(storeErr, surveyErr)
	return s, nil
}

// visitWhole is visit for commands that can do nothing with a part of the picture.
func visitWhole(ctx context.Context, c *kube.Cluster, namespace string) (*site, error) {
	s, err := visit(ctx, c, namespace, false)
	if err != nil {
		return nil, err
	}
	return s, s.unreadable
}

func (s *site) loadReleases(ctx context.Context, adopt bool) error {
	histories := slices.DeleteFunc(s.store.All(), func(h release.History) bool {
		adoptable := adopt && h.Label(release.MeshLabel) == "" && slices.Contains([]string{s.namespace, nodeAgentNamespace}, h[0].Release.Namespace)
		return !adoptable && !s.store.IsOurs(h[0].Release)
	})
	found := make([]*installed, len(histories))
	var group errgroup.Group
	for i, history := range histories {
		group.Go(func() error {
			record, good := history.LastGood()
			if !good {
				record = history.Latest()
			}
			stored, err := s.store.Load(ctx, record)
			found[i] = &installed{stored, history, good}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	// Other projects also call charts "base" and "gateway".
	s.releases = slices.DeleteFunc(found, func(i *installed) bool {
		istio := slices.Contains(chartOrder, i.chart()) && slices.Contains(i.Chart.Metadata.Keywords, "istio")
		return !istio && !s.store.IsOurs(i.history[0].Release)
	})
	slices.SortStableFunc(s.releases, func(a, b *installed) int {
		return cmp.Compare(slices.Index(chartOrder, a.chart()), slices.Index(chartOrder, b.chart()))
	})
	return nil
}

// of returns the releases of a chart.
func (s *site) of(chart string) []*installed {
	return slices.DeleteFunc(slices.Clone(s.releases), func(i *installed) bool { return i.chart() != chart })
}

// first returns the first release of a chart that passes test, or nil. A nil test passes all.
func (s *site) first(chart string, test func(*installed) bool) *installed {
	for _, i := range s.of(chart) {
		if test == nil || test(i) {
			return i
		}
	}
	return nil
}

func (s *site) istiod(revision string) *installed {
	return s.first(charts.Istiod, func(i *installed) bool { return i.revision() == revision })
}

// defaultRevision returns the revision that has, or is meant to have, the default tag. It is "" in an empty cluster.
func (s *site) defaultRevision() string {
	// The live tag goes first, as somebody may have moved it with istioctl.
	tagged := s.live.Resolve(values.DefaultRevision)
	if _, exists := s.live.Plane(tagged); exists {
		return tagged
	}
	if base := s.first(charts.Base, nil); base != nil {
		if named := cmp.Or(values.Get[string](base.Config, "defaultRevision"), values.DefaultRevision); s.istiod(named) != nil {
			return named
		}
	}
	if len(s.live.Planes) == 1 {
		return s.live.Planes[0].Revision()
	}
	return ""
}

// versionOf returns the version that a revision is at, or "".
func (s *site) versionOf(revision string) string {
	if istiod := s.istiod(revision); istiod != nil && istiod.good {
		return istiod.version()
	}
	if plane, exists := s.live.Plane(revision); exists && s.istiod(revision) == nil {
		return plane.Version()
	}
	return ""
}

// command spells out a command for this mesh, to be pasted.
func (s *site) command(arguments string) string {
	if s.namespace != values.DefaultNamespace {
		arguments += " -n " + s.namespace
	}
	return "kubectl mesh " + arguments
}

// plan compares specs with the cluster, all at once.
func (s *site) plan(ctx context.Context, specs []release.Spec) ([]*release.Release, error) {
	planned, problems := make([]*release.Release, len(specs)), make([]error, len(specs))
	var group errgroup.Group
	for i, spec := range specs {
		group.Go(func() error {
			planned[i], problems[i] = s.store.Plan(ctx, spec)
			return nil
		})
	}
	_ = group.Wait() // the errors are in problems
	return planned, errors.Join(problems...)
}
