package main

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/clusterkit/clusterkit/cmd/internal/plugincmd"
	"github.com/clusterkit/clusterkit/cmd/internal/term"
	"github.com/clusterkit/clusterkit/plugins/broker"
)

func instancesCommand(p *plugincmd.Plugin) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "instances",
		Short:   "List the instances that were provisioned, even with the broker down",
		Example: "  kubectl broker instances -A",
		Args:    cobra.NoArgs,
	}
	t := addTargetFlags(p, cmd)
	everywhere := cmd.Flags().BoolP("all-namespaces", "A", false, "list those of every namespace")
	return plugincmd.RunWithTimeout(cmd, func(ctx context.Context, _ []string) error {
		client, namespace, err := t.connect(ctx, nil)
		if err != nil {
			return err
		}
		if *everywhere {
			namespace = ""
		}
		instances, err := client.Instances(ctx, namespace)
		switch {
		case err != nil:
			return err
		case t.output.String() == term.JSON:
			return p.JSON(instances)
		case len(instances) > 0:
			return p.Table(instanceRows(instances))
		case *everywhere:
			p.Notef("There are no instances.")
		default:
			p.Notef("There are no instances in namespace %s.", namespace)
		}
		return nil
	})
}

func instanceRows(instances []broker.Instance) [][]string {
	rows := [][]string{{"NAMESPACE", "NAME", "SERVICE", "PLAN", "STATE", "SECRETS", "AGE"}}
	for _, i := range instances {
		secrets := cmp.Or(strings.Join(boundSecrets(i), ","), "-")
		rows = append(rows, []string{i.Namespace, i.Name, i.Service, i.Plan, i.State, secrets, duration.HumanDuration(time.Since(i.Created))})
	}
	return rows
}

func boundSecrets(instance broker.Instance) []string {
	var names []string
	for _, binding := range instance.Bindings {
		names = append(names, binding.Secret)
	}
	return names
}
