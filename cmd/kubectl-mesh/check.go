package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/clusterkit/clusterkit/cmd/internal/plugincmd"
	"github.com/clusterkit/clusterkit/cmd/internal/term"
	"github.com/clusterkit/clusterkit/kube"
	"github.com/clusterkit/clusterkit/plugins/mesh"
)

func checkCommand(p *plugincmd.Plugin) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Check the mesh's health, and say how to mend it",
		Long: `Check the mesh's health, and say how to mend it. Nothing is written.

Each check has a stable id. The exit code is 1 if a fatal one fails; a warning leaves it 0.`,
		Example: "  kubectl mesh check -o json",
		Args:    cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
	}
	output, engine := term.OutputFlag(cmd), detectedEngineFlag(cmd)
	skip := cmd.Flags().StringSlice("skip-check", nil, "leave out the check that has this `ID` (repeatable)")
	timeout := cmd.Flags().Duration("timeout", kube.DefaultTimeout, "how long the checks may take")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx, cancel := context.WithTimeout(cmd.Context(), *timeout)
		defer cancel()
		m, c, err := detect(ctx, p, engine)
		if err != nil {
			return err
		}
		results, err := m.Check(ctx, c, *skip)
		if err != nil {
			return err
		}
		results = append(results, mesh.CheckAddons(ctx, c, p.Namespace(mesh.DefaultNamespace), *skip)...)
		return p.Checks(results, output.String())
	}
	return cmd
}
