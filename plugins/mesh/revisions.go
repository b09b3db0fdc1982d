package mesh

import (
	"cmp"
	"context"

	"github.com/clusterkit/clusterkit/kube"
	"github.com/clusterkit/clusterkit/plugins/mesh/internal/charts"
	"github.com/clusterkit/clusterkit/plugins/mesh/internal/helm"
	"github.com/clusterkit/clusterkit/plugins/mesh/internal/survey"
)

// Promote gives a revision the default tag and validation. It restarts nothing, and returns what needs a restart.
func Promote(ctx context.Context, c *kube.Cluster, namespace, revision string, opts kube.Options) ([]kube.Change, []Proxies, error) {
	return helm.Promote(ctx, c, cmp.Or(namespace, DefaultNamespace), revision, opts)
}

// Rollback returns the mesh to how the last command that succeeded, not counting the latest, left it.
func Rollback(ctx context.Context, c *kube.Cluster, namespace string, opts kube.Options) ([]kube.Change, error) {
	return helm.Rollback(ctx, c, cmp.Or(namespace, DefaultNamespace), opts)
}

// Revisions names the revisions that run in a cluster, with one request.
func Revisions(ctx context.Context, c *kube.Cluster) ([]string, error) {
	return describePlanes(ctx, c, survey.Workload.Revision)
}

// RunningVersions returns the version of each revision in a cluster, with one request.
func RunningVersions(ctx context.Context, c *kube.Cluster) ([]string, error) {
	return describePlanes(ctx, c, survey.Workload.Version)
}

func describePlanes(ctx context.Context, c *kube.Cluster, describe func(survey.Workload) string) ([]string, error) {
	planes, err := survey.Planes(ctx, c)
	var texts []string
	for _, plane := range planes {
		texts = append(texts, describe(plane))
	}
	return texts, err
}

// ChartVersions returns the versions that [Settings].Charts offers with no network: a folder's, or the cached ones.
func ChartVersions(ctx context.Context, location string) ([]string, error) {
	source, err := charts.Open(location)
	if err != nil {
		return nil, err
	}
	return source.OnDisk(ctx), nil
}

// Releases names the gateways and node agents of a mesh, each of which can be removed on its own.
func Releases(ctx context.Context, c *kube.Cluster, namespace string) ([]string, error) {
	return helm.Optional(ctx, c, cmp.Or(namespace, DefaultNamespace))
}
