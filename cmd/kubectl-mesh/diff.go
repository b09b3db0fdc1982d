package main

import (
	"github.com/spf13/cobra"

	"github.com/clusterkit/clusterkit/cmd/internal/plugincmd"
	"github.com/clusterkit/clusterkit/kube"
)

func diffCommand(p *plugincmd.Plugin) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff",
		Short: "Show what install would change",
		Long: `Show what install, with the same flags, would change. Secrets are masked.

As with kubectl diff, the exit code is 0 for no difference, 1 for some, and 2 for an error.`,
		Example: "  kubectl mesh diff --version 1.32.0",
		Args:    cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
	}
	settings := addSettingsFlags(p, cmd)
	adopt := cmd.Flags().Bool("adopt", false, "show what taking over an existing install would change")
	preset := addPresetFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		install, err := preset.installer(settings)
		if err != nil {
			return err
		}
		c, err := p.Connect(cmd.Context())
		if err != nil {
			return err
		}
		return p.Diff(cmd, func(opts kube.Options) ([]kube.Change, error) {
			opts.Adopt = *adopt
			return install(cmd.Context(), c, opts)
		})
	}
	return plugincmd.DiffCommand(cmd)
}
