package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/clusterkit/clusterkit/cmd/internal/plugincmd"
	"github.com/clusterkit/clusterkit/kube"
)

func manifestCommand(p *plugincmd.Plugin) *cobra.Command {
	cmd := &cobra.Command{
		Example: `  kubectl mesh manifest --profile demo > istio.yaml
  kubectl mesh manifest --set global.platform=openshift`,
	}
	settings := addSettingsFlags(p, cmd)
	return p.ManifestCommand(cmd, func(ctx context.Context) ([]kube.Object, error) {
		m, err := settings.mesh()
		if err != nil {
			return nil, err
		}
		report, stop := p.Progress()
		defer stop()
		return m.Manifest(ctx, kube.Options{Progress: report})
	})
}
