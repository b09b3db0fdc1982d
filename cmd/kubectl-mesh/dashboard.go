package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/clusterkit/clusterkit/cmd/internal/plugincmd"
	"github.com/clusterkit/clusterkit/cmd/internal/term"
	"github.com/clusterkit/clusterkit/plugins/mesh"
)

func dashboardCommand(p *plugincmd.Plugin) *cobra.Command {
	var names []string
	for _, addon := range mesh.Addons() {
		if addon.HasDashboard {
			names = append(names, addon.Name)
		}
	}
	cmd := &cobra.Command{
		Use: "dashboard NAME", Short: "Reach an add-on's web page on a loopback port",
		Long:      "Forward a loopback port to one of " + strings.Join(names, ", ") + ", and say how to log in. It runs until it is interrupted.",
		Example:   "  kubectl mesh dashboard grafana --port 3000",
		ValidArgs: names,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 || !slices.Contains(names, args[0]) {
				return fmt.Errorf("name one dashboard: %s", strings.Join(names, ", "))
			}
			return nil
		},
	}
	port := cmd.Flags().Uint16P("port", "p", 0, "the local `PORT`; any free one by default")
	output := term.OutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, err := p.Connect(cmd.Context())
		if err != nil {
			return err
		}
		dashboard, err := mesh.OpenDashboard(cmd.Context(), c, p.Namespace(mesh.DefaultNamespace), args[0], int(*port))
		if err != nil {
			return err
		}
		defer dashboard.Close()
		if output.String() == term.JSON {
			if err := p.JSON(dashboard); err != nil {
				return err
			}
		} else {
			p.Notef("%s\nPress Ctrl-C to stop.", term.Printable(dashboard.Login))
			p.Printf("%s\n", dashboard.URL)
		}
		return dashboard.Wait()
	}
	return cmd
}
