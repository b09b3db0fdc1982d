package main

import (
	"github.com/spf13/cobra"

	"github.com/clusterkit/clusterkit/cmd/internal/plugincmd"
	"github.com/clusterkit/clusterkit/kube"
)

func manifestCommand(p *plugincmd.Plugin) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "manifest",
		Short: "Print what a first install would make, with no cluster",
		Example: `  kubectl mesh manifest --profile demo > istio.yaml
  kubectl mesh manifest --set global.platform=openshift`,
		Args: cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
	}
	settings := addSettingsFlags(p, cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		m, err := settings.mesh()
		if err != nil {
			return err
		}
		report, stop := p.Progress()
		objects, err := m.Manifest(cmd.Context(), kube.Options{Progress: report})
		stop()
		if err != nil {
			return err
		}
		return p.Manifest(objects)
	}
	return cmd
}
