package term

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// The formats that every result has.
const (
	Text = "text"
	JSON = "json"
)

// Choice is a flag that takes one of a few words.
type Choice struct {
	value   string
	allowed []string
}

// ChoiceFlag adds a flag that takes one of allowed, and completes them.
func ChoiceFlag(cmd *cobra.Command, name, shorthand, initial, usage string, allowed ...string) *Choice {
	choice := &Choice{value: initial, allowed: allowed}
	cmd.Flags().VarP(choice, name, shorthand, usage+": "+strings.Join(allowed, ", "))
	// This fails only for a flag that is missing or already has a function.
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(allowed, cobra.ShellCompDirectiveNoFileComp))
	return choice
}

// OutputFlag adds -o, with Text, JSON and any further formats.
func OutputFlag(cmd *cobra.Command, further ...string) *Choice {
	return ChoiceFlag(cmd, "output", "o", Text, "output format", append([]string{Text, JSON}, further...)...)
}

func (c *Choice) String() string { return c.value }

// Type names the flag's value in help.
func (c *Choice) Type() string { return "string" }

// Set takes the flag's value.
func (c *Choice) Set(value string) error {
	if !slices.Contains(c.allowed, value) {
		return fmt.Errorf("must be one of %s", strings.Join(c.allowed, ", "))
	}
	c.value = value
	return nil
}
