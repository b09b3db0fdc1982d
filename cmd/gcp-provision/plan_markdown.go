package main

import (
	"html"
	"slices"
	"strings"

	"github.com/clusterkit/clusterkit/cmd/internal/term"
	"github.com/clusterkit/clusterkit/gcp"
)

func printPlanMarkdown(s term.Streams, plan *gcp.Plan) {
	s.Printf("### gcp-provision plan\n\n%s\n", escapeMarkdown(planSummary(plan)))
	for _, need := range plan.Needs {
		s.Printf("\n> **Needs `%s`:** %s\n", need.Consent, escapeMarkdown(need.Reason))
	}
	changes := slices.Concat(plan.Conflicts, plan.Changes, plan.Left)
	if len(changes) == 0 {
		return
	}
	s.Printf("\n| Action | Resource | Why | Fields |\n|---|---|---|---|\n")
	for _, change := range changes {
		fields := make([]string, len(change.Fields))
		for i, field := range change.Fields {
			value := fieldValue(plan, field.New)
			if !isNew(change) {
				value = fieldValue(plan, field.Old) + " → " + value
			}
			fields[i] = escapeMarkdown(field.Name + ": " + value)
		}
		cell := strings.Join(fields, "<br>")
		if isNew(change) && len(fields) > 0 {
			cell = "<details><summary>new</summary>" + cell + "</details>"
		}
		s.Printf("| %s | %s | %s | %s |\n", change.Action, escapeMarkdown(resourceName(change)), escapeMarkdown(change.Reason), cell)
	}
}

// escapeMarkdown leaves text no way to format, link, mention somebody, or end a table's cell.
func escapeMarkdown(text string) string {
	var out strings.Builder
	for _, r := range term.Printable(text) {
		switch {
		case r == '\n':
			out.WriteByte(' ')
		case r == '<' || r == '>' || r == '&':
			out.WriteString(html.EscapeString(string(r)))
		case r == '@' || r == '#':
			// Mentions are found after escapes are undone; only a character in between stops them.
			out.WriteString(string(r) + "&#8203;")
		case strings.ContainsRune("\\`*_[]|~$!", r):
			out.WriteString(`\` + string(r))
		default:
			out.WriteRune(r)
		}
	}
	return strings.NewReplacer("://", ":&#8203;//", "www.", "www&#8203;.").Replace(out.String())
}
