package main

import (
	"github.com/spf13/cobra"

	"github.com/clusterkit/clusterkit/cmd/internal/plugincmd"
)

func diffCommand(p *plugincmd.Plugin) *cobra.Command {
	cmd := &cobra.Command{Example: "  kubectl broker diff -f vars.yml --log-level debug"}
	return p.DiffCommand(cmd, addInstallerFlags(p, cmd))
}
