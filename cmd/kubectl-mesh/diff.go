package main

import (
	"github.com/spf13/cobra"

	"github.com/clusterkit/clusterkit/cmd/internal/plugincmd"
)

func diffCommand(p *plugincmd.Plugin) *cobra.Command {
	cmd := &cobra.Command{Example: "  kubectl mesh diff --version 1.32.0"}
	return p.DiffCommand(cmd, addInstallerFlags(p, cmd))
}
