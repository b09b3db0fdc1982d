package main

import (
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/clusterkit/clusterkit/cmd/internal/term"
	"github.com/clusterkit/clusterkit/gcp/config"
)

func newConvertCommand(s term.Streams) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "convert",
		Short: "Turn Ansible variables into a config file",
		Long: `Turn the openshift_gcp role's variables into a config file for the very same cluster,
so that a plan with it shows no change. It needs no credentials.

With --out, scripts are named relative to the new file. On standard output their paths are absolute.`,
		Example: "  gcp-provision convert -f vars.yaml --out cluster.yaml",
		Args:    onlyFlags,
	}
	in := inputFlags(cmd)
	out := cmd.Flags().String("out", standardOutput, "the new file to write, or - for standard output")
	cmd.RunE = func(*cobra.Command, []string) error {
		dir := ""
		if *out != standardOutput {
			dir = filepath.Dir(*out)
		}
		text, warnings, err := config.Convert(in.files, in.overrides, dir)
		for _, warning := range warnings {
			s.Warnf("%s", warning)
		}
		if err != nil {
			return err
		}
		return writeConfig(s, *out, text)
	}
	return cmd
}
