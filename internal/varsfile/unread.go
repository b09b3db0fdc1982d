package varsfile

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// ReportUnread looks at the variables that nothing has read or referred to so far. It warns of
// each that has the prefix and no default, and refuses an inventory that holds some of ours.
func (s *Set) ReportUnread(prefix string) {
	for _, name := range s.root.keys {
		if !s.used[name] {
			s.refuseInventory(s.root.fields[name], name, prefix)
		}
	}
	var known []string
	for _, name := range slices.Concat(slices.Collect(maps.Keys(s.defaults)), slices.Collect(maps.Keys(s.used))) {
		if rest, ok := strings.CutPrefix(name, prefix); ok {
			known = append(known, rest)
		}
	}
	for _, name := range s.root.keys {
		rest, ok := strings.CutPrefix(name, prefix)
		if !ok || s.used[name] || s.defaults[name] != nil {
			continue
		}
		at, text := s.root.fields[name].at, "unknown variable, ignored"
		if at.flag == "" {
			text = name + ": " + text
		}
		if nearest, _ := closest(rest, known); nearest != "" {
			text += "; the nearest is " + prefix + nearest
		}
		s.warnings = append(s.warnings, finding{at: at, text: text})
	}
}

// refuseInventory keeps a YAML inventory from passing for another role's variable. Which of its groups would apply is not ours to guess.
func (s *Set) refuseInventory(group *node, groupName, prefix string) {
	if vars := group.fields["vars"]; vars != nil {
		for _, name := range vars.keys {
			if s.used[name] || strings.HasPrefix(name, prefix) {
				s.fail(vars.fields[name].at, fmt.Sprintf("%s: is under %s.vars, and an inventory cannot be read; move it to a file of variables", name, groupName))
			}
		}
	}
	if children := group.fields["children"]; children != nil {
		for _, name := range children.keys {
			s.refuseInventory(children.fields[name], name, prefix)
		}
	}
}

// Nearest returns the known name that name is likely a slip for, or "".
func Nearest(name string, known []string) string {
	nearest, distance := closest(name, known)
	if distance > max(2, len(name)/2) {
		return ""
	}
	return nearest
}

func closest(name string, known []string) (nearest string, distance int) {
	// Comparing takes time by the product of the lengths.
	fold := func(s string) string { return strings.ToLower(s[:min(len(s), 80)]) }
	name = fold(name)
	for _, candidate := range slices.Sorted(slices.Values(known)) {
		folded := fold(candidate)
		d := levenshtein.ComputeDistance(name, folded)
		if min(len(name), len(folded)) > 3 && (strings.Contains(folded, name) || strings.Contains(name, folded)) {
			d = min(d, 2)
		}
		if nearest == "" || d < distance {
			nearest, distance = candidate, d
		}
	}
	return nearest, distance
}
