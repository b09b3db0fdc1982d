// Command testcluster gives demos and benchmarks what kubetest gives tests.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"

	"github.com/clusterkit/clusterkit/kube/kubetest"
	"github.com/clusterkit/clusterkit/kube/kubetest/internal/tools"
)

const usage = `usage:
  testcluster run [-kubernetes 1.21] -- COMMAND [ARG...]   run a command with a control plane, kubectl and helm
  testcluster tools [-kubernetes 1.21]                     install the programs, and print their folder
  testcluster charts DIR [VERSION...]                      pack Istio's charts`

// commandStatus is how the user's command ended. It has said why itself, unlike a tool that failed.
type commandStatus int

func (s commandStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := dispatch(ctx, os.Args[1:])
	stop()
	if status, ok := errors.AsType[commandStatus](err); ok {
		os.Exit(int(status))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "testcluster:", err)
		os.Exit(1)
	}
}

func dispatch(ctx context.Context, args []string) error {
	if len(args) == 0 {
		return errors.New(usage)
	}
	flags := flag.NewFlagSet("testcluster", flag.ExitOnError)
	version := flags.String("kubernetes", string(kubetest.Current), "the minor `version` of Kubernetes")
	_ = flags.Parse(args[1:])
	switch verb, args := args[0], flags.Args(); {
	case verb == "run" && len(args) > 0:
		return run(ctx, kubetest.Version(*version), args)
	case verb == "tools" && len(args) == 0:
		bin, err := kubetest.Tools(ctx, kubetest.Version(*version))
		if err == nil {
			fmt.Fprintln(os.Stdout, bin)
		}
		return err
	case verb == "charts" && len(args) == 1:
		return tools.Charts(ctx, args[0], kubetest.ChartVersion)
	case verb == "charts" && len(args) > 1:
		return tools.Charts(ctx, args[0], args[1:]...)
	}
	return errors.New(usage)
}

func run(ctx context.Context, version kubetest.Version, command []string) error {
	cluster, err := kubetest.Start(ctx, version)
	if err != nil {
		return err
	}
	defer cluster.Stop()
	// Set here, not on the child, so that the command itself is looked up on the new PATH.
	for _, variable := range cluster.Env() {
		name, value, _ := strings.Cut(variable, "=")
		if err := os.Setenv(name, value); err != nil {
			return err
		}
	}
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	err = cmd.Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return commandStatus(max(exit.ExitCode(), 1))
	}
	return err
}
