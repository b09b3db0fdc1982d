package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/clusterkit/clusterkit/cmd/internal/plugincmd"
	"github.com/clusterkit/clusterkit/cmd/internal/term"
	"github.com/clusterkit/clusterkit/plugins/broker"
)

func unbindCommand(p *plugincmd.Plugin) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "unbind INSTANCE",
		Short: "Revoke an instance's credentials, and delete their Secret",
		Example: `  kubectl broker unbind db
  kubectl broker unbind db --secret db-readonly`,
		Args: oneInstance,
	}
	t := addTargetFlags(p, cmd)
	secret := cmd.Flags().String("secret", "", "the Secret's name (default INSTANCE-credentials)")
	term.Complete(cmd, "secret", t.complete(secretNames))
	cmd.ValidArgsFunction = firstArgument(t.complete(instanceNames))
	return plugincmd.RunWithTimeout(cmd, func(ctx context.Context, args []string) error {
		client, namespace, err := t.connect(ctx, nil)
		if err != nil {
			return err
		}
		progress, stop := p.Progress()
		deleted, err := client.Unbind(ctx, broker.BindingName{Namespace: namespace, Instance: args[0], Secret: *secret}, progress)
		if stop(); err != nil {
			return err
		}
		if !deleted {
			return t.report(removal{}, "%s/%s has no such binding; nothing to do.", namespace, args[0])
		}
		return t.report(removal{Deleted: true}, "Unbound %s/%s.", namespace, args[0])
	})
}
