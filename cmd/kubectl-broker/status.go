package main

import (
	"context"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/clusterkit/clusterkit/cmd/internal/plugincmd"
	"github.com/clusterkit/clusterkit/cmd/internal/term"
	"github.com/clusterkit/clusterkit/plugins/broker"
)

func statusCommand(p *plugincmd.Plugin) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show pods, the claim, certificates, registration and services",
		Example: `  kubectl broker status
  kubectl broker status -o json | jq -e '.problems == []'`,
		Args: cobra.NoArgs,
	}
	output := term.OutputFlag(cmd)
	return plugincmd.RunWithTimeout(cmd, func(ctx context.Context, _ []string) error {
		c, err := p.Connect(ctx)
		if err != nil {
			return err
		}
		status, err := broker.Inspect(ctx, c, p.Namespace(""))
		if err != nil {
			return err
		}
		if output.String() == term.JSON {
			return p.JSON(status)
		}
		return printStatus(p.Streams, status)
	})
}

func printStatus(s term.Streams, status broker.Status) error {
	services := "unknown"
	if status.Services != nil {
		services = strconv.Itoa(*status.Services)
	}
	summary := [][]string{
		{"Namespace:", status.Namespace},
		{"Image:", status.Image},
		{"URL:", status.URL},
		{"Storage:", status.Storage},
		{"Registered:", yesNo(status.Registered)},
		{"Services:", services},
		{"Instances:", strconv.Itoa(status.Instances)},
	}
	objects := [][]string{{"OBJECT", "READY", "STATE"}}
	for _, object := range status.Objects {
		state := object.Message
		if !object.Ready {
			state = "see below"
		}
		objects = append(objects, []string{object.Kind + " " + object.Name, yesNo(object.Ready), state})
	}
	pods := [][]string{{"POD", "READY", "PHASE", "RESTARTS"}}
	for _, pod := range status.Pods {
		pods = append(pods, []string{pod.Name, yesNo(pod.Ready), pod.Phase, strconv.Itoa(pod.Restarts)})
	}
	certificates := [][]string{{"CERTIFICATE", "EXPIRES"}}
	for _, cert := range status.Certificates {
		expires := "not valid"
		if cert.Problem == "" {
			expires = cert.Expires.Format(time.DateOnly)
		}
		certificates = append(certificates, []string{cert.Name, expires})
	}
	for _, rows := range [][][]string{summary, objects, pods, certificates} {
		if err := s.Table(rows); err != nil {
			return err
		}
		s.Printf("\n")
	}
	for _, warning := range status.Warnings {
		s.Printf("%s %s\n", s.Paint(term.Yellow, "warning:"), term.Printable(warning))
	}
	for _, problem := range status.Problems {
		s.Printf("%s %s\n", s.Paint(term.Red, "problem:"), term.Printable(problem))
	}
	if len(status.Problems) == 0 {
		s.Printf("The broker is %s.\n", s.Paint(term.Green, "healthy"))
	}
	return nil
}

func yesNo(yes bool) string {
	if yes {
		return "yes"
	}
	return "no"
}
