package kube

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"
)

// The marks on a workload's objects. formatVersion covers them and the inventory.
const (
	workloadLabel     = "clusterkit/workload"
	namespaceLabel    = "clusterkit/namespace"
	formatLabel       = "clusterkit/format"
	digestAnnotation  = "clusterkit/digest"
	secretsAnnotation = "clusterkit/secret-fields"
	formatVersion     = 1
)

// Workload is a set of objects that are installed and removed together.
type Workload struct {
	// Name and Namespace are its identity. Its inventory is kept in Namespace.
	Name, Namespace string
	Stages          []Stage
	// Checks run before any write.
	Checks []Check
	// Needs are the rights that an install takes, beyond those its objects imply.
	Needs []Permission
	// Record is stored in the inventory for later commands. It must hold no secret.
	Record map[string]string
	// Residue names what the workload's own pods leave behind, which is no
	// reason to keep a namespace. Name may be a glob; an empty Namespace matches any.
	Residue []Ref
}

// Stage is a step of a workload. The next one starts when this one is ready.
type Stage struct {
	Name string
	// Objects are applied together, namespaces and CRDs first.
	Objects []Object
	// Late, if set, rebuilds Objects just before they are applied, in a dry run
	// too, for content that earlier stages produce. It must keep their names.
	Late func(context.Context) ([]Object, error)
	// Release, if set, is applied after Objects.
	Release Release
	// Before runs before the stage is applied, and After once it is ready. A
	// dry run and an uninstall skip both, and NoWait skips After.
	Before, After func(context.Context) error
}

// Release is a stage that keeps its own record of what it made, as a Helm
// release does. It honours Options.DryRun; the waiting is done for it.
type Release interface {
	// Objects returns what Apply would make, with namespaces set.
	Objects(context.Context) ([]Object, error)
	Apply(context.Context, Options) ([]Change, error)
	Remove(context.Context, Options) ([]Change, error)
}

// Objects returns all that the workload would make, in order.
func (w Workload) Objects(ctx context.Context) ([]Object, error) {
	w, err := w.marked()
	if err != nil {
		return nil, err
	}
	var all []Object
	for _, stage := range w.Stages {
		objects, err := stage.objects(ctx)
		if err != nil {
			return nil, err
		}
		definitions, rest := partition(objects, func(o Object) bool { return o.ref().isDefinition() })
		all = append(append(all, definitions...), rest...)
	}
	return all, nil
}

func (s Stage) objects(ctx context.Context) ([]Object, error) {
	if s.Release == nil {
		return s.Objects, nil
	}
	rendered, err := s.Release.Objects(ctx)
	return append(s.Objects[:len(s.Objects):len(s.Objects)], rendered...), err
}

// plain returns the objects that are not part of a release.
func (w Workload) plain() []Object {
	var all []Object
	for _, stage := range w.Stages {
		all = append(all, stage.Objects...)
	}
	return all
}

// Owns reports whether live carries this workload's marks.
func (w Workload) Owns(live *unstructured.Unstructured) bool {
	if live == nil {
		return false
	}
	labels := live.GetLabels()
	return labels[workloadLabel] == w.Name && labels[namespaceLabel] == w.Namespace
}

func (w Workload) marks() map[string]string {
	return map[string]string{workloadLabel: w.Name, namespaceLabel: w.Namespace, formatLabel: strconv.Itoa(formatVersion)}
}

func isMarked(live *unstructured.Unstructured) bool { return live.GetLabels()[workloadLabel] != "" }

// checkFormat refuses an object whose marks may mean something else than we think.
func checkFormat(live *unstructured.Unstructured) error {
	if format := live.GetLabels()[formatLabel]; isMarked(live) && format != strconv.Itoa(formatVersion) {
		return fmt.Errorf("%s has format %q, and this program knows only format %d; upgrade it", RefOf(live), format, formatVersion)
	}
	return nil
}

// marked validates the workload, and returns a copy whose objects carry its marks.
func (w Workload) marked() (Workload, error) {
	var problems []error
	for _, part := range [][2]string{{"name", w.Name}, {"namespace", w.Namespace}} {
		if faults := validation.IsDNS1123Label(part[1]); len(faults) > 0 {
			problems = append(problems, fmt.Errorf("%s %q: %s", part[0], part[1], faults[0]))
		}
	}
	seen := map[identity]bool{}
	stages := make([]Stage, len(w.Stages))
	for i, stage := range w.Stages {
		stages[i] = stage
		stages[i].Objects = nil
		for _, o := range stage.Objects {
			if o.GetName() == "" {
				problems = append(problems, fmt.Errorf("a %s has no name", o.GetKind()))
			} else if seen[o.ref().identity()] {
				problems = append(problems, fmt.Errorf("%s is given twice", o.ref()))
			}
			seen[o.ref().identity()] = true
			o, err := w.mark(o)
			problems = append(problems, err)
			stages[i].Objects = append(stages[i].Objects, o)
		}
	}
	w.Stages = stages
	return w, errors.Join(problems...)
}

// mark copies o, and adds the owner labels and a digest of its content.
func (w Workload) mark(o Object) (Object, error) {
	// Going through JSON also turns a caller's ints and typed slices into JSON's own types.
	content, err := o.MarshalJSON()
	copied := &unstructured.Unstructured{}
	if err == nil {
		err = copied.UnmarshalJSON(content)
	}
	for _, field := range []string{"labels", "annotations"} {
		if err == nil {
			_, _, err = unstructured.NestedNullCoercingStringMap(copied.Object, "metadata", field)
		}
	}
	if err != nil {
		return o, fmt.Errorf("%s: %w", o.ref(), err)
	}
	o.Unstructured = copied
	foldStringData(copied)
	copied.SetLabels(merged(copied.GetLabels(), w.marks()))
	// On the object itself, so that the diff of its deletion is masked too.
	if len(o.SecretFields) > 0 {
		copied.SetAnnotations(merged(copied.GetAnnotations(), map[string]string{secretsAnnotation: strings.Join(o.SecretFields, ",")}))
	}
	if !o.CreateOnly {
		digest := sha256.Sum256(content)
		copied.SetAnnotations(merged(copied.GetAnnotations(), map[string]string{digestAnnotation: hex.EncodeToString(digest[:16])}))
	}
	return o, nil
}

func merged(base, over map[string]string) map[string]string {
	all := map[string]string{}
	maps.Copy(all, base)
	maps.Copy(all, over)
	return all
}
