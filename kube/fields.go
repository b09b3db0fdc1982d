package kube

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"
	"strings"

	apiresource "k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"
)

// handTools start the names of the field managers that people edit with. What
// they change is drift; what any other manager takes is that manager's business.
var handTools = []string{"kubectl", "oc", "k9s", "helm", "before-first-apply", FieldManager}

func isHandTool(manager string) bool {
	// Flux's helm-controller is no more helm than any other controller is.
	return !strings.HasSuffix(manager, "-controller") && slices.ContainsFunc(handTools, func(tool string) bool {
		return manager == tool || strings.HasPrefix(manager, tool+"-") || manager == tool+".exe"
	})
}

// fieldsOf returns the fields that the chosen entries of u's managedFields hold.
func fieldsOf(u *unstructured.Unstructured, chosen func(metav1.ManagedFieldsEntry) bool) *fieldpath.Set {
	all := fieldpath.NewSet()
	for _, entry := range u.GetManagedFields() {
		if entry.FieldsV1 == nil || !chosen(entry) {
			continue
		}
		set := fieldpath.NewSet()
		if raw, err := entry.FieldsV1.MarshalJSON(); err == nil && set.FromJSON(bytes.NewReader(raw)) == nil {
			all = all.Union(set)
		}
	}
	return all
}

// Intact reports, without a request, that manager has applied every field of
// desired to live and nobody has changed one since. It cannot see fields that
// were dropped from desired, and false means only that the server must be asked.
func Intact(desired, live *unstructured.Unstructured, manager string) bool {
	if live == nil {
		return false
	}
	owned := fieldsOf(live, func(e metav1.ManagedFieldsEntry) bool {
		return e.Manager == manager && e.Operation == metav1.ManagedFieldsOperationApply
	})
	wanted := essence(desired)
	// Nobody owns an object's identity.
	for _, field := range [][]string{{"apiVersion"}, {"kind"}, {"metadata", "name"}, {"metadata", "namespace"}} {
		unstructured.RemoveNestedField(wanted, field...)
	}
	// Values are compared as well, since old servers record no owner for a scale.
	return !owned.Empty() && owns(owned, wanted) && within(wanted, live.Object)
}

// owns reports whether set covers every field of wanted.
func owns(set *fieldpath.Set, wanted any) bool {
	covers := func(element fieldpath.PathElement, item any) bool {
		if children, ok := set.Children.Get(element); ok {
			return owns(children, item)
		}
		return set.Members.Has(element) || isEmpty(item)
	}
	switch wanted := wanted.(type) {
	case map[string]any:
		for name, item := range wanted {
			if !covers(fieldpath.PathElement{FieldName: &name}, item) {
				return false
			}
		}
	case []any:
		for _, item := range wanted {
			found := false
			try := func(element fieldpath.PathElement) { found = found || selects(element, item) && covers(element, item) }
			set.Members.Iterate(try)
			set.Children.Iterate(try)
			if !found {
				return false
			}
		}
	}
	return true
}

// selects reports whether element names this item of a list. A key that the
// item leaves to its default, such as a port's protocol, matches any value.
func selects(element fieldpath.PathElement, item any) bool {
	if element.Value != nil {
		return value.Equals(*element.Value, value.NewValueInterface(item))
	}
	fields, ok := item.(map[string]any)
	if !ok || element.Key == nil {
		return false
	}
	return !slices.ContainsFunc(*element.Key, func(key value.Field) bool {
		own, set := fields[key.Name]
		return set && !value.Equals(key.Value, value.NewValueInterface(own))
	})
}

func isEmpty(item any) bool {
	switch item := item.(type) {
	case map[string]any:
		return len(item) == 0
	case []any:
		return len(item) == 0
	}
	return item == nil
}

// within reports whether live has every value of wanted, allowing for the
// server's defaults, its spelling of quantities and its dropping of zero values.
func within(wanted, live any) bool {
	switch wanted := wanted.(type) {
	case nil:
		return true
	case map[string]any:
		fields, _ := live.(map[string]any)
		for name, item := range wanted {
			if !within(item, fields[name]) {
				return false
			}
		}
		return true
	case []any:
		items, _ := live.([]any)
		for _, item := range wanted {
			i := slices.IndexFunc(items, func(candidate any) bool { return within(item, candidate) })
			if i < 0 {
				return false
			}
			items = items[i+1:]
		}
		return true
	}
	if live == nil {
		return reflect.ValueOf(wanted).IsZero()
	}
	if wanted == live {
		return true
	}
	a, errA := apiresource.ParseQuantity(fmt.Sprint(wanted))
	b, errB := apiresource.ParseQuantity(fmt.Sprint(live))
	return errA == nil && errB == nil && a.Cmp(b) == 0
}

// yield records the fields that a forced apply, with the result forced, would
// take from managers that are not people's tools.
func (c *Change) yield(live, forced *unstructured.Unstructured, manager string) {
	var others []string
	for _, entry := range live.GetManagedFields() {
		if entry.Manager != manager && !isHandTool(entry.Manager) && !slices.Contains(others, entry.Manager) {
			others = append(others, entry.Manager)
		}
	}
	// A field that we still hold was never taken: it is shared with, say, the installer we adopted from.
	mine := func(e metav1.ManagedFieldsEntry) bool { return e.Manager == manager }
	gained := fieldsOf(forced, mine).Difference(fieldsOf(live, mine))
	for _, other := range others {
		theirs := func(e metav1.ManagedFieldsEntry) bool { return e.Manager == other }
		fieldsOf(live, theirs).Difference(fieldsOf(forced, theirs)).Intersection(gained).Leaves().Iterate(func(path fieldpath.Path) {
			c.yielded = append(c.yielded, path.Copy())
			c.Yielded = append(c.Yielded, fmt.Sprintf("%s (%s)", path, other))
		})
	}
}

// Yield returns a copy of desired without the fields that change left to other managers.
func Yield(desired *unstructured.Unstructured, change Change) *unstructured.Unstructured {
	desired = desired.DeepCopy()
	for _, path := range change.yielded {
		without(desired.Object, path)
	}
	return desired
}

// without removes path from node, in place where it can, and returns node.
func without(node any, path fieldpath.Path) any {
	step, last := path[0], len(path) == 1
	switch node := node.(type) {
	case map[string]any:
		if step.FieldName == nil {
			break
		}
		if child, ok := node[*step.FieldName]; ok && !last {
			node[*step.FieldName] = without(child, path[1:])
		} else {
			delete(node, *step.FieldName)
		}
	case []any:
		i := slices.IndexFunc(node, func(item any) bool { return selects(step, item) })
		if i >= 0 && last {
			return slices.Delete(node, i, i+1)
		}
		if i >= 0 {
			node[i] = without(node[i], path[1:])
		}
	}
	return node
}
