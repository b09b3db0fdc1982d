package main

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/clusterkit/clusterkit/cmd/internal/term"
	"github.com/clusterkit/clusterkit/gcp"
)

var actionStyles = map[string]struct {
	sign   string
	colour term.Colour
}{
	"create": {"+", term.Green}, "update": {"~", term.Yellow}, "replace": {"±", term.Red}, "delete": {"-", term.Red},
	"leave": {"=", term.Yellow}, "conflict": {"!", term.Red},
}

func printPlan(s term.Streams, plan *gcp.Plan) {
	for _, change := range slices.Concat(plan.Changes, plan.Left, plan.Conflicts) {
		style := actionStyles[change.Action]
		heading := resourceName(change)
		if change.Reason != "" {
			heading += ": " + change.Reason
		}
		s.Printf("%s %s\n", s.Paint(style.colour, style.sign+" "+change.Action), term.Printable(heading))
		for _, field := range change.Fields {
			value := fieldValue(plan, field.New)
			if !isNew(change) {
				value = fieldValue(plan, field.Old) + " -> " + value
			}
			s.Printf("    %s: %s\n", term.Printable(field.Name), value)
		}
	}
	if len(plan.Changes)+len(plan.Left)+len(plan.Conflicts) > 0 {
		s.Printf("\n")
	}
	s.Printf("%s\n", term.Printable(planSummary(plan)))
}

func printNeeds(s term.Streams, plan *gcp.Plan) {
	for _, need := range plan.Needs {
		s.Printf("Needs %s: %s\n", s.Paint(term.Yellow, string(need.Consent)), need.Reason)
	}
}

// isNew reports whether there are no old values to show. One that takes another's place has a reason.
func isNew(change gcp.Change) bool {
	return change.Action == "create" && change.Reason == ""
}

func resourceName(change gcp.Change) string {
	if change.Location == "global" {
		return change.Kind + " " + change.Name
	}
	return change.Kind + " " + change.Name + " in " + change.Location
}

// fieldValue shortens references within the project, and keeps any value to one line.
func fieldValue(plan *gcp.Plan, value string) string {
	if strings.ContainsFunc(value, unicode.IsControl) {
		return strconv.Quote(value)
	}
	if project := "projects/" + plan.Cluster.Project + "/"; strings.HasPrefix(value, project) {
		value = strings.ReplaceAll(value, project, "")
	}
	return cmp.Or(value, "(none)")
}

func planSummary(plan *gcp.Plan) string {
	sum := plan.Summary
	text := fmt.Sprintf("Plan for cluster %s: %d to create, %d to update, %d to replace, %d to delete", plan.Cluster, sum.Create, sum.Update, sum.Replace, sum.Delete)
	switch {
	case len(plan.Changes)+len(plan.Conflicts) > 0:
	case plan.Destroy:
		text = fmt.Sprintf("No changes. Cluster %s has nothing to destroy", plan.Cluster)
	default:
		text = fmt.Sprintf("No changes. Cluster %s has %d resources as configured", plan.Cluster, sum.Unchanged)
	}
	if len(plan.Left) > 0 {
		text += fmt.Sprintf(", %d left alone", len(plan.Left))
	}
	if len(plan.Conflicts) > 0 {
		text += fmt.Sprintf(", %d in conflict", len(plan.Conflicts))
	}
	if sum.Unmarked > 0 {
		text += fmt.Sprintf(". Without an owner mark, so that destroy would leave them: %d", sum.Unmarked)
	}
	return text + "."
}
