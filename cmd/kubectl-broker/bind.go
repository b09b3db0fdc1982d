package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/clusterkit/clusterkit/cmd/internal/plugincmd"
	"github.com/clusterkit/clusterkit/cmd/internal/term"
	"github.com/clusterkit/clusterkit/plugins/broker"
)

func bindCommand(p *plugincmd.Plugin) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "bind INSTANCE",
		Short: "Put credentials for an instance in a Secret",
		Long: `Put credentials for an instance in a Secret, in the instance's namespace.

A repeat writes nothing, or restores a Secret that was deleted. A Secret that is
not this binding's is never overwritten.`,
		Example: `  kubectl broker bind db
  kubectl broker bind db --secret db-readonly -p readonly=true`,
		Args: oneInstance,
	}
	t, readParameters := addTargetFlags(p, cmd), addParameterFlags(cmd)
	secret := cmd.Flags().String("secret", "", "the Secret's name (default INSTANCE-credentials)")
	term.Complete(cmd, "secret", cobra.NoFileCompletions)
	cmd.ValidArgsFunction = firstArgument(t.complete(instanceNames))
	return plugincmd.RunWithTimeout(cmd, func(ctx context.Context, args []string) error {
		parameters, err := readParameters()
		client, namespace, err := t.connect(ctx, err)
		if err != nil {
			return err
		}
		progress, stop := p.Progress()
		binding, err := client.Bind(ctx, broker.BindingName{Namespace: namespace, Instance: args[0], Secret: *secret}, parameters, progress)
		if stop(); err != nil {
			return err
		}
		return t.report(binding, "The credentials for %s are in Secret %s/%s.", args[0], namespace, binding.Secret)
	})
}
