package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const (
	inventoryPrefix = "clusterkit-"
	inventoryLabel  = "clusterkit/inventory"
	inventoryKey    = "inventory.json"
)

// Inventory is what a cluster remembers of a workload.
type Inventory struct {
	Name, Namespace string
	// Record is the workload's Record at its last install.
	Record map[string]string
	// Objects are its plain objects, in the order they are installed.
	Objects []Ref
	// Uninstalled is true when only its kept data remains.
	Uninstalled bool
}

// ledger is an inventory as it is stored. An object is listed before it is
// made and until it is deleted, so an interrupted run orphans nothing.
type ledger struct {
	Stages      []ledgerStage     `json:"stages"`
	Record      map[string]string `json:"record,omitempty"`
	Uninstalled bool              `json:"uninstalled,omitempty"`
}

type ledgerStage struct {
	Name    string  `json:"name"`
	Objects []entry `json:"objects,omitempty"`
}

type entry struct {
	Ref
	Keep bool `json:"keep,omitempty"`
}

func (w Workload) ledger() ledger {
	l := ledger{Record: w.Record}
	for _, stage := range w.Stages {
		listed := ledgerStage{Name: stage.Name}
		for _, o := range stage.Objects {
			listed.Objects = append(listed.Objects, entry{o.ref(), o.Keep})
		}
		l.Stages = append(l.Stages, listed)
	}
	return l
}

func (l ledger) entries() []entry {
	var all []entry
	for _, stage := range l.Stages {
		all = append(all, stage.Objects...)
	}
	return all
}

// filter keeps every stage, but only the entries that pass.
func (l ledger) filter(pass func(entry) bool) ledger {
	l.Stages = slices.Clone(l.Stages)
	for i := range l.Stages {
		l.Stages[i].Objects, _ = partition(l.Stages[i].Objects, pass)
	}
	return l
}

// minus drops the entries that other has.
func (l ledger) minus(other ledger) ledger {
	listed := map[identity]bool{}
	for _, e := range other.entries() {
		listed[e.identity()] = true
	}
	return l.filter(func(e entry) bool { return !listed[e.identity()] })
}

// plus adds the entries that only old has, in the order that old gives their stages.
func (l ledger) plus(old ledger) ledger {
	l.Stages = slices.Clone(l.Stages)
	next := 0
	for _, stage := range old.minus(l).Stages {
		if i := slices.IndexFunc(l.Stages, func(s ledgerStage) bool { return s.Name == stage.Name }); i >= 0 {
			l.Stages[i].Objects = slices.Concat(l.Stages[i].Objects, stage.Objects)
			next = i + 1
		} else if len(stage.Objects) > 0 {
			l.Stages = slices.Insert(l.Stages, next, stage)
			next++
		}
	}
	return l
}

// listsSameAs ignores stages with no plain objects, which come and go with a command's flags.
func (l ledger) listsSameAs(other ledger) bool {
	empty := func(s ledgerStage) bool { return len(s.Objects) == 0 }
	same := func(a, b ledgerStage) bool { return a.Name == b.Name && slices.Equal(a.Objects, b.Objects) }
	return l.Uninstalled == other.Uninstalled && maps.Equal(l.Record, other.Record) &&
		slices.EqualFunc(slices.DeleteFunc(slices.Clone(l.Stages), empty), slices.DeleteFunc(slices.Clone(other.Stages), empty), same)
}

func (w Workload) inventoryRef() Ref {
	return Ref{APIVersion: "v1", Kind: "ConfigMap", Namespace: w.Namespace, Name: inventoryPrefix + w.Name}
}

// readLedger reads an inventory's ConfigMap, which is nil before the first install.
func (w Workload) readLedger(live *unstructured.Unstructured) (ledger, error) {
	var l ledger
	if live == nil {
		return l, nil
	}
	if !w.Owns(live) {
		return l, fmt.Errorf("%s has the name of our inventory, but not its labels", RefOf(live))
	}
	if err := checkFormat(live); err != nil {
		return l, err
	}
	if err := json.Unmarshal([]byte(stringAt(live, "data", inventoryKey)), &l); err != nil {
		return l, fmt.Errorf("the inventory in %s is damaged (%w); delete it and install again to rebuild it", RefOf(live), err)
	}
	return l, nil
}

// writeLedger stores l unless live already holds it, and returns the new live state.
func (c *Cluster) writeLedger(ctx context.Context, w Workload, l ledger, live *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	text, err := json.Marshal(l)
	if stored, damage := w.readLedger(live); err != nil || live != nil && damage == nil && stored.listsSameAs(l) {
		return live, err
	}
	ref := w.inventoryRef()
	wanted := Typed(&corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: ref.Name, Namespace: ref.Namespace, Labels: merged(w.marks(), map[string]string{inventoryLabel: "true"})},
		Data:       map[string]string{inventoryKey: string(text)},
	})
	client, err := c.Resource(ctx, ref)
	if err == nil {
		live, err = client.Apply(ctx, ref.Name, wanted.Unstructured, metav1.ApplyOptions{FieldManager: FieldManager, Force: true})
	}
	if err != nil {
		return nil, fmt.Errorf("writing the inventory, %s: %w", ref, err)
	}
	return live, nil
}

// Inventory returns a workload's inventory, or nil if it has none.
func (c *Cluster) Inventory(ctx context.Context, namespace, name string) (*Inventory, error) {
	w := Workload{Name: name, Namespace: namespace}
	live, err := c.Get(ctx, w.inventoryRef())
	if err != nil || live == nil {
		return nil, err
	}
	inventory, err := w.inventory(live)
	if err != nil {
		return nil, err
	}
	return &inventory, nil
}

// Inventories returns the inventories of the workloads that have these names, in any namespace, or with no name of all.
func (c *Cluster) Inventories(ctx context.Context, names ...string) ([]Inventory, error) {
	selector := inventoryLabel
	if len(names) > 0 {
		selector += fmt.Sprintf(",%s in (%s)", workloadLabel, strings.Join(names, ","))
	}
	found, err := c.List(ctx, "v1", "ConfigMap", "", selector)
	if err != nil {
		return nil, err
	}
	var all []Inventory
	for _, live := range found {
		w := Workload{Name: live.GetLabels()[workloadLabel], Namespace: live.GetLabels()[namespaceLabel]}
		if RefOf(live) != w.inventoryRef() {
			continue // somebody's copy
		}
		inventory, err := w.inventory(live)
		if err != nil {
			return nil, err
		}
		all = append(all, inventory)
	}
	return all, nil
}

func (w Workload) inventory(live *unstructured.Unstructured) (Inventory, error) {
	l, err := w.readLedger(live)
	inventory := Inventory{Name: w.Name, Namespace: w.Namespace, Record: l.Record, Uninstalled: l.Uninstalled}
	for _, e := range l.entries() {
		inventory.Objects = append(inventory.Objects, e.Ref)
	}
	return inventory, err
}
