package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/clusterkit/clusterkit/kube"
)

var (
	yamlFiles   = cobra.FixedCompletions([]string{"yaml", "yml", "json"}, cobra.ShellCompDirectiveFilterFileExt)
	directories = cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)
)

func complete(cmd *cobra.Command, flag string, with cobra.CompletionFunc) {
	// This fails only for a flag that is missing or already has a function.
	_ = cmd.RegisterFlagCompletionFunc(flag, with)
}

func words(choices ...string) cobra.CompletionFunc {
	return cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)
}

// runWithTimeout adds --timeout to cmd, and makes run its action.
func runWithTimeout(cmd *cobra.Command, run func(ctx context.Context, args []string) error) *cobra.Command {
	timeout := cmd.Flags().Duration("timeout", kube.DefaultTimeout, "how long the command may take")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *timeout <= 0 {
			return fmt.Errorf("--timeout must be positive, not %s", *timeout)
		}
		ctx, cancel := context.WithTimeoutCause(cmd.Context(), *timeout, fmt.Errorf("timed out after %s", timeout.Round(time.Millisecond)))
		defer cancel()
		return run(ctx, args)
	}
	return cmd
}
