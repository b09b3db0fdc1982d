package term

import "github.com/spf13/cobra"

// Completions for flags that name files.
var (
	YAMLFiles = cobra.FixedCompletions([]string{"yaml", "yml", "json"}, cobra.ShellCompDirectiveFilterFileExt)
	Folders   = cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)
)

// Words completes one of these words.
func Words(choices ...string) cobra.CompletionFunc {
	return cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)
}

// Complete says how a flag's value is completed.
func Complete(cmd *cobra.Command, flag string, with cobra.CompletionFunc) {
	// This fails only for a flag that is missing or already has a function.
	_ = cmd.RegisterFlagCompletionFunc(flag, with)
}
