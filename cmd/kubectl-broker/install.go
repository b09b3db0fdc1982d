package main

import (
	"github.com/spf13/cobra"

	"github.com/clusterkit/clusterkit/cmd/internal/plugincmd"
	"github.com/clusterkit/clusterkit/kube"
	"github.com/clusterkit/clusterkit/plugins/broker"
)

func installCommand(p *plugincmd.Plugin) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "install",
		Short: "Install the broker, or bring it in line with the variables",
		Long: `Install the broker, or bring it in line with the variables.

It takes the variables of the ansible_service_broker role, and takes over what
that role installed. Everything is checked before the first write. Certificates
and data are kept, a repeat writes nothing, and a run that was cut short is
finished by running it again. A variable that is left out goes back to its
default; only the registry's login is remembered.`,
		Example: `  kubectl broker install --registry-whitelist '.*-apb$'
  kubectl broker install -f group_vars/OSEv3.yml -e ansible_service_broker_dev_broker=yes
  kubectl broker install --storage crd --registry-user ci --registry-password-file -`,
		Args: cobra.NoArgs,
	}
	load, write := addVariableFlags(p, cmd), plugincmd.WriteFlags(cmd)
	cmd.Flags().BoolVar(&write.Adopt, "adopt", false, "take over objects with our names that have no owner")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		config, err := load()
		if err != nil {
			return err
		}
		c, err := p.Connect(cmd.Context())
		if err != nil {
			return err
		}
		return p.Write(write, func(opts kube.Options) ([]kube.Change, error) { return broker.Install(cmd.Context(), c, config, opts) })
	}
	return cmd
}
