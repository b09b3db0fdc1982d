package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/clusterkit/clusterkit/cmd/internal/plugincmd"
	"github.com/clusterkit/clusterkit/cmd/internal/term"
)

func deprovisionCommand(p *plugincmd.Plugin) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "deprovision INSTANCE",
		Short:   "Delete an instance that has no bindings, with its data",
		Example: "  kubectl broker deprovision db -n shop --yes",
		Args:    oneInstance,
	}
	t := addTargetFlags(p, cmd)
	yes := cmd.Flags().BoolP("yes", "y", false, "do not ask")
	cmd.ValidArgsFunction = firstArgument(t.complete(instanceNames))
	return plugincmd.RunWithTimeout(cmd, func(ctx context.Context, args []string) error {
		client, namespace, err := t.connect(ctx, nil)
		if err != nil {
			return err
		}
		instance, err := client.Instance(ctx, namespace, args[0])
		if err != nil {
			return err
		}
		if instance == nil {
			return t.report(removal{}, "There is no instance %s/%s; nothing to do.", namespace, args[0])
		}
		// One that is still bound is refused below, so there is nothing to ask.
		question := fmt.Sprintf("Delete %s/%s (plan %s of %s) and its data?", namespace, instance.Name, instance.Plan, instance.Service)
		if err := p.Confirm(ctx, *yes || len(instance.Bindings) > 0, term.Printable(question)); err != nil {
			return err
		}
		progress, stop := p.Progress()
		err = client.Deprovision(ctx, *instance, progress)
		if stop(); err != nil {
			return err
		}
		return t.report(removal{Deleted: true}, "Deprovisioned %s/%s.", namespace, instance.Name)
	})
}
