package main

import (
	"github.com/spf13/cobra"

	"github.com/clusterkit/clusterkit/cmd/internal/plugincmd"
	"github.com/clusterkit/clusterkit/cmd/internal/term"
	"github.com/clusterkit/clusterkit/kube"
	"github.com/clusterkit/clusterkit/plugins/broker"
)

func manifestCommand(p *plugincmd.Plugin) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "manifest",
		Short: "Print what a first install would make, with no cluster",
		Long: `Print what a first install would make, with no cluster.

The output holds new private keys, and the registry's password if you give one.
The ClusterServiceBroker is included only with --register.`,
		Example: `  kubectl broker manifest -f vars.yml > broker.yaml
  kubectl broker manifest --platform openshift --deployment-type openshift-enterprise`,
		Args: cobra.NoArgs,
	}
	load := addVariableFlags(p, cmd)
	platform := term.ChoiceFlag(cmd, "platform", "", string(kube.Kubernetes), "the kind of cluster", string(kube.Kubernetes), string(kube.OpenShift))
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		config, err := load()
		if err != nil {
			return err
		}
		warnAbout(p, config)
		objects, err := broker.Manifest(cmd.Context(), config, kube.Platform(platform.String()))
		if err != nil {
			return err
		}
		return p.Manifest(objects)
	}
	return cmd
}
