package plugincmd

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/clusterkit/clusterkit/cmd/internal/term"
	"github.com/clusterkit/clusterkit/kube"
)

// The exit codes of kubectl diff.
const (
	exitDiffers    = 1
	exitDiffFailed = 2
)

func diffFailure(err error) error {
	if _, coded := errors.AsType[*term.ExitError](err); err == nil || coded {
		return err
	}
	return &term.ExitError{Code: exitDiffFailed, Err: err}
}

// DiffCommand makes cmd the diff command, which prints what a dry run of install would change.
// It exits as kubectl diff does: 0 for no difference, 1 for some, and 2 for an error.
func (p *Plugin) DiffCommand(cmd *cobra.Command, prepare func() (Installer, error)) *cobra.Command {
	cmd.Use, cmd.Short, cmd.ValidArgsFunction = "diff", "Show what install would change", cobra.NoFileCompletions
	cmd.Long = `Show what install, with the same flags, would change. Secrets are masked.

As with kubectl diff, the exit code is 0 for no difference, 1 for some, and 2 for an error.`
	opts := kube.Options{DryRun: true}
	p.SkipCheckFlag(cmd, &opts.SkipChecks)
	cmd.Flags().BoolVar(&opts.Adopt, "adopt", false, "show what install --adopt would change")
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return diffFailure(fmt.Errorf("%w; see '%s --help'", err, cmd.CommandPath()))
	})
	cmd.Args = func(cmd *cobra.Command, args []string) error { return diffFailure(cobra.NoArgs(cmd, args)) }
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return diffFailure(p.diff(cmd.Context(), opts, prepare)) }
	return cmd
}

func (p *Plugin) diff(ctx context.Context, opts kube.Options, prepare func() (Installer, error)) error {
	install, err := p.connected(ctx, prepare)
	if err != nil {
		return err
	}
	changes, err := p.Run(opts, install)
	if err != nil {
		return err
	}
	for _, change := range changes {
		if p.ShowDiff(change) {
			err = &term.ExitError{Code: exitDiffers}
		}
	}
	return err
}

// ShowDiff prints one change as a unified diff, and reports whether there was any.
func (p *Plugin) ShowDiff(change kube.Change) bool {
	text := term.Printable(change.Diff())
	for line := range strings.Lines(text) {
		line = strings.TrimSuffix(line, "\n")
		if strings.HasPrefix(line, "+") {
			line = p.Paint(term.Green, line)
		} else if strings.HasPrefix(line, "-") {
			line = p.Paint(term.Red, line)
		}
		p.Printf("%s\n", line)
	}
	return text != ""
}

// Manifest prints objects as YAML.
func (p *Plugin) Manifest(objects []kube.Object) error {
	text, err := kube.Manifest(objects)
	if err == nil {
		_, err = p.Out.Write(text)
	}
	return err
}

// Checks prints results in an output format, and fails if a fatal check did.
func (p *Plugin) Checks(results []kube.CheckResult, format string) error {
	var failed []string
	width := 0
	for _, result := range results {
		width = max(width, len(result.ID))
		if result.Outcome == kube.Failed && result.Severity != kube.Advisory {
			failed = append(failed, result.ID)
		}
	}
	if format == term.JSON {
		if err := p.JSON(append([]kube.CheckResult{}, results...)); err != nil {
			return err
		}
	} else {
		for _, result := range results {
			p.printCheck(result, width)
		}
	}
	if len(failed) > 0 {
		return fmt.Errorf("failed: %s", strings.Join(failed, ", "))
	}
	return nil
}

func (p *Plugin) printCheck(result kube.CheckResult, width int) {
	verdict, text := p.Paint(term.Green, "ok  "), result.Summary
	switch {
	case result.Outcome == kube.Skipped:
		verdict = "skip"
	case result.Outcome == kube.Failed && result.Severity == kube.Advisory:
		verdict, text = p.Paint(term.Yellow, "warn"), result.Message
	case result.Outcome == kube.Failed:
		verdict, text = p.Paint(term.Red, "FAIL"), result.Message
	}
	if result.Remedy != "" {
		text += "\nremedy: " + result.Remedy
	}
	indent := "\n" + strings.Repeat(" ", len("FAIL  ")+width+len("  "))
	p.Printf("%s  %-*s  %s\n", verdict, width, result.ID, strings.ReplaceAll(term.Printable(text), "\n", indent))
}
