package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/clusterkit/clusterkit/cmd/internal/plugincmd"
	"github.com/clusterkit/clusterkit/cmd/internal/term"
	"github.com/clusterkit/clusterkit/kube"
	"github.com/clusterkit/clusterkit/plugins/broker"
)

// target is the flags that say which broker a command talks to, and how it answers.
type target struct {
	*plugincmd.Plugin
	address broker.Address
	output  *term.Choice
}

func addTargetFlags(p *plugincmd.Plugin, cmd *cobra.Command) *target {
	t, flags := &target{Plugin: p, output: term.OutputFlag(cmd)}, cmd.Flags()
	flags.StringVar(&t.address.Namespace, "broker-namespace", "", "the installed broker's namespace (default: found in the cluster)")
	flags.StringVar(&t.address.URL, "url", "", "talk to the broker at this address, which is never sent the cluster's credentials")
	flags.StringVar(&t.address.TokenFile, "token-file", "", "with --url: a `file` that holds a bearer token")
	flags.StringVar(&t.address.BasicAuthFile, "basic-auth-file", "", "with --url: a `file` that holds USER:PASSWORD")
	flags.StringVar(&t.address.CAFile, "ca-file", "", "with --url: a PEM `file` of the CAs to trust (default: the system's)")
	cmd.MarkFlagsMutuallyExclusive("broker-namespace", "url")
	term.Complete(cmd, "broker-namespace", cobra.NoFileCompletions)
	term.Complete(cmd, "url", cobra.NoFileCompletions)
	return t
}

// connect checks the flags, adds any problems with other input, and only then
// reaches the cluster. It also returns the namespace that kubectl would use.
func (t *target) connect(ctx context.Context, inputErr error) (*broker.Client, string, error) {
	client, err := broker.NewClient(t.address)
	if err := errors.Join(inputErr, err); err != nil {
		return nil, "", err
	}
	c, err := t.Connect(ctx)
	if err != nil {
		return nil, "", err
	}
	return t.on(ctx, client, c)
}

func (t *target) on(ctx context.Context, client *broker.Client, c *kube.Cluster) (*broker.Client, string, error) {
	namespace, err := t.ContextNamespace()
	if err == nil {
		client, err = client.On(ctx, c)
	}
	return client, namespace, err
}

// report prints a command's result: as JSON, or else as a sentence.
func (t *target) report(result any, format string, args ...any) error {
	if t.output.String() == term.JSON {
		return t.JSON(result)
	}
	t.Printf("%s\n", term.Printable(fmt.Sprintf(format, args...)))
	return nil
}

// removal is the result of unbind and deprovision.
type removal struct {
	// Deleted is false if there was nothing to delete.
	Deleted bool `json:"deleted"`
}

// addParameterFlags adds the flags that carry a plan's parameters. The result reads them.
func addParameterFlags(cmd *cobra.Command) func() (broker.Parameters, error) {
	pairs := cmd.Flags().StringArrayP("param", "p", nil, "a parameter, as `NAME=VALUE`; the plan's schema gives it its type (repeatable)")
	file := cmd.Flags().StringP("filename", "f", "", "a YAML or JSON `file` of parameters, the place for passwords; - reads stdin")
	term.Complete(cmd, "param", cobra.NoFileCompletions)
	term.Complete(cmd, "filename", term.YAMLFiles)
	return func() (broker.Parameters, error) { return broker.ReadParameters(*file, *pairs) }
}

// oneInstance accepts the name of an instance as the only argument.
func oneInstance(cmd *cobra.Command, args []string) error {
	if len(args) != 1 {
		return fmt.Errorf("want the name of one instance, as in '%s'", cmd.UseLine())
	}
	return broker.CheckInstanceName(args[0])
}
