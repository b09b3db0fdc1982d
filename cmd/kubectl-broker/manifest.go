package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/clusterkit/clusterkit/cmd/internal/plugincmd"
	"github.com/clusterkit/clusterkit/cmd/internal/term"
	"github.com/clusterkit/clusterkit/kube"
	"github.com/clusterkit/clusterkit/plugins/broker"
)

func manifestCommand(p *plugincmd.Plugin) *cobra.Command {
	cmd := &cobra.Command{
		Long: `Print what a first install would make, with no cluster.

The output holds new private keys, and the registry's password if you give one.
The ClusterServiceBroker is included only with --register.`,
		Example: `  kubectl broker manifest -f vars.yml > broker.yaml
  kubectl broker manifest --platform openshift --deployment-type openshift-enterprise`,
	}
	load := addVariableFlags(p, cmd)
	platform := term.ChoiceFlag(cmd, "platform", "", string(kube.Kubernetes), "the kind of cluster", string(kube.Kubernetes), string(kube.OpenShift))
	return p.ManifestCommand(cmd, func(ctx context.Context) ([]kube.Object, error) {
		config, err := load()
		if err != nil {
			return nil, err
		}
		warnAbout(p, config)
		return broker.Manifest(ctx, config, kube.Platform(platform.String()))
	})
}
