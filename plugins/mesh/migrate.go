package mesh

import (
	"context"

	"github.com/clusterkit/clusterkit/kube"
	"github.com/clusterkit/clusterkit/plugins/mesh/internal/migrate"
)

type (
	// MigrationSettings adjust a migration. The zero value takes all from the cluster.
	MigrationSettings = migrate.Settings
	// Migration is a move to Helm releases that has been checked. Its Run method carries it out.
	Migration = migrate.Migration
)

// PlanMigration works out how to move a mesh from the in-cluster operator or
// istioctl to Helm releases of the same version. It writes nothing.
func PlanMigration(ctx context.Context, c *kube.Cluster, settings MigrationSettings, opts kube.Options) (*Migration, error) {
	return migrate.Plan(ctx, c, settings, opts)
}
