package plugincmd

import (
	"context"
	"errors"
	"os"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/spf13/cobra"

	"github.com/clusterkit/clusterkit/cmd/internal/term"
	"github.com/clusterkit/clusterkit/kube"
	"github.com/clusterkit/clusterkit/kube/kubetest"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"kubectl-sample": func() {
		s := term.System()
		os.Exit(s.Run(sample(s)))
	}})
}

func TestScripts(t *testing.T) {
	kubetest.RunScripts(t, kubetest.Current, testscript.Params{Dir: "testdata"})
}

func TestWindowsShim(t *testing.T) {
	if name, script := shim("mesh", "windows"); name != "kubectl_complete-mesh.bat" || script != "@kubectl-mesh __complete %*\r\n" {
		t.Errorf("%s holds %q", name, script)
	}
}

// sample is a plugin that installs the objects in objects.yaml.
func sample(s term.Streams) *cobra.Command {
	p := New(s, "sample", "A sample", "")
	type verb func(*kube.Cluster, context.Context, kube.Workload, kube.Options) ([]kube.Change, error)
	action := func(cmd *cobra.Command, do verb) Action {
		return func(opts kube.Options) ([]kube.Change, error) {
			text, readErr := os.ReadFile("objects.yaml")
			objects, parseErr := kube.Parse(text)
			c, err := p.Connect(cmd.Context())
			if err := errors.Join(readErr, parseErr, err); err != nil {
				return nil, err
			}
			return do(c, cmd.Context(), kube.Workload{Name: "sample", Namespace: p.Namespace("default"), Stages: []kube.Stage{{Name: "all", Objects: objects}}}, opts)
		}
	}
	install, uninstall, check := &cobra.Command{Use: "install"}, &cobra.Command{Use: "uninstall"}, &cobra.Command{Use: "check"}
	installFlags, uninstallFlags, output := WriteFlags(install), WriteFlags(uninstall), term.OutputFlag(check)
	yes := uninstall.Flags().Bool("yes", false, "")
	install.RunE = func(cmd *cobra.Command, _ []string) error {
		return p.Write(installFlags, action(cmd, (*kube.Cluster).Install))
	}
	uninstall.RunE = func(cmd *cobra.Command, _ []string) error {
		return p.Remove(cmd.Context(), uninstallFlags, *yes, "Sure?", action(cmd, (*kube.Cluster).Uninstall))
	}
	check.RunE = func(cmd *cobra.Command, args []string) error {
		broken := func(context.Context) error { return errors.New("first\nsecond") }
		return p.Checks(kube.RunChecks(cmd.Context(), []kube.Check{
			{ID: "fine", Severity: kube.Fatal, Summary: "all is well", Run: func(context.Context) error { return nil }},
			{ID: "hint", Severity: kube.Advisory, Run: broken},
			{ID: "serious", Severity: kube.Fatal, Summary: "it works", Remedy: "mend it", Run: broken},
		}, args), output.String())
	}
	p.Root.AddCommand(install, uninstall, check, DiffCommand(&cobra.Command{Use: "diff", Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error {
		return p.Diff(cmd, action(cmd, (*kube.Cluster).Install))
	}}))
	return p.Root
}
