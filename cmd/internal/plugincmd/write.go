package plugincmd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/clusterkit/clusterkit/cmd/internal/term"
	"github.com/clusterkit/clusterkit/kube"
)

// Action is a change to the cluster that honours its options.
type Action = func(kube.Options) ([]kube.Change, error)

// Flags are the flags of a command that changes the cluster.
type Flags struct {
	kube.Options
	output *term.Choice
}

// WriteFlags adds --timeout, --wait, --dry-run, --skip-check and -o.
func WriteFlags(cmd *cobra.Command) *Flags {
	f := &Flags{output: term.OutputFlag(cmd)}
	flags := cmd.Flags()
	flags.DurationVar(&f.Timeout, "timeout", kube.DefaultTimeout, "how long the whole change may take")
	flags.VarPF(negated{&f.NoWait}, "wait", "", "wait for each step to take effect").NoOptDefVal = "true"
	flags.BoolVar(&f.DryRun, "dry-run", false, "show what would change, and change nothing")
	skipCheckFlag(cmd, &f.SkipChecks)
	return f
}

func skipCheckFlag(cmd *cobra.Command, ids *[]string) {
	cmd.Flags().StringSliceVar(ids, "skip-check", nil, "go ahead without the check that has this `ID` (repeatable)")
}

// negated is a boolean flag that stores its opposite.
type negated struct{ opposite *bool }

func (n negated) String() string { return strconv.FormatBool(n.opposite == nil || !*n.opposite) }

func (negated) Type() string { return "bool" }

func (n negated) Set(text string) error {
	value, err := strconv.ParseBool(text)
	*n.opposite = !value
	return err
}

// Progress starts a display of events. Call stop before writing anything else.
func (p *Plugin) Progress() (report func(kube.Event), stop func()) {
	display := p.Streams.Progress()
	return func(event kube.Event) {
		line := event.Message
		if event.Subject != "" {
			line = event.Subject + ": " + line
		}
		switch event.Kind {
		case kube.Working:
			display.Update(event.Subject, event.Message)
		case kube.Done:
			display.Done(event.Subject, event.Message)
		case kube.Warning:
			// A dry run before consent, and each object of a kind, would repeat it.
			if _, repeated := p.warned.LoadOrStore(line, true); !repeated {
				display.Warnf("%s", line)
			}
		case kube.Note:
			display.Notef("%s", term.Printable(line))
		}
	}, display.Close
}

func (p *Plugin) run(opts kube.Options, act Action) ([]kube.Change, error) {
	report, stop := p.Progress()
	defer stop()
	opts.Progress = report
	return act(opts)
}

// Write runs act with a progress display, and prints what it changed, even if it then failed.
func (p *Plugin) Write(f *Flags, act Action) error {
	if f.Timeout <= 0 {
		return fmt.Errorf("--timeout must be positive, not %s", f.Timeout)
	}
	changes, err := p.run(f.Options, act)
	if err != nil && len(changes) == 0 {
		return err
	}
	if f.output.String() == term.JSON {
		return errors.Join(err, p.JSON(struct {
			DryRun  bool          `json:"dryRun"`
			Changes []kube.Change `json:"changes"`
		}{f.DryRun, append([]kube.Change{}, changes...)}))
	}
	for _, line := range describe(changes) {
		p.Printf("%s\n", line)
	}
	switch {
	case err != nil:
	case f.DryRun:
		p.Printf("Dry run: %s. Nothing was changed.\n", kube.Summary(changes))
	default:
		p.Printf("Done: %s.\n", kube.Summary(changes))
	}
	return err
}

// describe gives a line to each change but the unchanged.
func describe(changes []kube.Change) []string {
	var lines []string
	for _, change := range changes {
		line := fmt.Sprintf("%-7s %s", change.Action, change.Ref)
		if change.Note != "" {
			line += ": " + change.Note
		}
		if change.Action != kube.Unchanged {
			lines = append(lines, term.Printable(line))
		}
	}
	return lines
}

// Remove is Write with consent: unless yes is set, it first shows what a dry run of act would do, and asks.
func (p *Plugin) Remove(ctx context.Context, f *Flags, yes bool, question string, act Action) error {
	if yes || f.DryRun {
		return p.Write(f, act)
	}
	preview := f.Options
	preview.DryRun = true
	changes, err := p.run(preview, act)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(changes, func(c kube.Change) bool { return c.Action.Writes() }) {
		p.Notef("These would be:")
		for _, line := range describe(changes) {
			p.Notef("  %s", line)
		}
		if err := p.Confirm(ctx, false, question); err != nil {
			return err
		}
	}
	return p.Write(f, act)
}
