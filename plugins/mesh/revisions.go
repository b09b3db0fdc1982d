package mesh

import (
	"cmp"
	"context"

	"github.com/clusterkit/clusterkit/kube"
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
	return survey.Revisions(ctx, c)
}

// Releases names the gateways and node agents of a mesh, each of which can be removed on its own.
func Releases(ctx context.Context, c *kube.Cluster, namespace string) ([]string, error) {
	return helm.Optional(ctx, c, cmp.Or(namespace, DefaultNamespace))
}
