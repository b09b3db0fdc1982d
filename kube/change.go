package kube

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/rogpeppe/go-internal/diff"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/yaml"
)

// Action is what was done to an object, or would be in a dry run.
type Action string

// The actions.
const (
	Created   Action = "created"
	Updated   Action = "updated"
	Adopted   Action = "adopted"
	Unchanged Action = "unchanged"
	Deleted   Action = "deleted"
	Kept      Action = "kept"
)

// Writes reports whether the action changes the cluster.
func (a Action) Writes() bool { return a != Unchanged && a != Kept }

// Change is the result for one object.
type Change struct {
	Ref
	Action Action `json:"action"`
	// Note says why, where the action alone does not.
	Note string `json:"note,omitempty"`
	// Yielded names the wanted fields that were left to another manager, and that manager.
	Yielded []string `json:"yielded,omitempty"`
	// Before and After are nil where the object is absent. They may hold secrets.
	Before *unstructured.Unstructured `json:"-"`
	After  *unstructured.Unstructured `json:"-"`

	yielded []fieldpath.Path
	// last marks the deletion that takes the inventory with it.
	last bool
}

// Diff returns the change as a unified diff, with secret values masked.
func (c Change) Diff() string {
	if !c.Action.Writes() {
		return ""
	}
	before, after := essence(c.Before), essence(c.After)
	mask(before, after)
	name := strings.ReplaceAll(c.String(), " ", "/")
	return string(diff.Diff("live/"+name, render(before), "wanted/"+name, render(after)))
}

func render(content map[string]any) []byte {
	if content == nil {
		return nil
	}
	text, err := yaml.Marshal(content)
	if err != nil {
		return fmt.Appendf(nil, "# cannot be shown: %v\n", err)
	}
	return text
}

// essence copies an object without its status and bookkeeping.
func essence(u *unstructured.Unstructured) map[string]any {
	if u == nil {
		return nil
	}
	u = u.DeepCopy()
	foldStringData(u)
	delete(u.Object, "status")
	for _, field := range []string{"managedFields", "resourceVersion", "generation", "uid", "creationTimestamp", "selfLink"} {
		unstructured.RemoveNestedField(u.Object, "metadata", field)
	}
	// Both of these are derived from the content, which in a Secret is secret.
	annotations := u.GetAnnotations()
	delete(annotations, corev1.LastAppliedConfigAnnotation)
	delete(annotations, digestAnnotation)
	if len(annotations) == 0 {
		annotations = nil
	}
	u.SetAnnotations(annotations)
	return u.Object
}

// secretPaths lists the fields of u that hold secrets.
func secretPaths(u map[string]any) [][]string {
	var paths [][]string
	object := &unstructured.Unstructured{Object: u}
	if listed := object.GetAnnotations()[secretsAnnotation]; listed != "" {
		for path := range strings.SplitSeq(listed, ",") {
			paths = append(paths, strings.Split(path, "."))
		}
	}
	if RefOf(object).isSecret() {
		for _, field := range []string{"data", "stringData"} {
			values, _ := u[field].(map[string]any)
			for key := range values {
				paths = append(paths, []string{field, key})
			}
		}
	}
	return paths
}

// mask hides secret values, but still shows which of them differ.
func mask(before, after map[string]any) {
	paths := slices.Concat(secretPaths(before), secretPaths(after))
	slices.SortFunc(paths, slices.Compare)
	for _, path := range slices.CompactFunc(paths, slices.Equal) {
		old, had, _ := unstructured.NestedFieldNoCopy(before, path...)
		wanted, has, _ := unstructured.NestedFieldNoCopy(after, path...)
		oldMask, newMask := "***", "***"
		if had && has && !reflect.DeepEqual(old, wanted) {
			oldMask, newMask = "*** (before)", "*** (after)"
		}
		// Setting a field that has just been read cannot fail.
		if had {
			_ = unstructured.SetNestedField(before, oldMask, path...)
		}
		if has {
			_ = unstructured.SetNestedField(after, newMask, path...)
		}
	}
}

// Summary counts changes by action: "2 created, 1 unchanged".
func Summary(changes []Change) string {
	var parts []string
	for _, action := range []Action{Created, Adopted, Updated, Deleted, Kept, Unchanged} {
		n := 0
		for _, change := range changes {
			if change.Action == action {
				n++
			}
		}
		if n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", n, action))
		}
	}
	if len(parts) == 0 {
		return "nothing to do"
	}
	return strings.Join(parts, ", ")
}

// made drops the gaps that failed objects leave in a list of results.
func made(changes []Change) []Change {
	return slices.DeleteFunc(changes, func(c Change) bool { return c.Action == "" })
}

// someOf joins the first few names, and counts the rest.
func someOf(names []string) string {
	const shown = 5
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}
