package addons

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/clusterkit/clusterkit/kube"
)

// A run is one install or uninstall.
type run struct {
	*kube.Cluster
	Request
	opts kube.Options
	// withMesh is true if the same command installs the mesh, and so makes its namespace.
	withMesh bool
}

// A site is where, and with which settings, one add-on is built.
type site struct {
	run
	namespace string
	// values are the settings given now or at an earlier install, and earlier those that were recorded then.
	values, earlier map[string]string
}

// Install installs or updates add-ons, once all of them have passed their checks.
func Install(ctx context.Context, c *kube.Cluster, request Request, opts kube.Options) ([]kube.Change, error) {
	ctx, cancel := opts.WithDeadline(ctx)
	defer cancel()
	r := run{Cluster: c, Request: request, opts: opts}
	workloads, err := r.prepare(ctx)
	if err != nil {
		return nil, err
	}
	return r.install(ctx, workloads)
}

// InstallAfter installs a mesh and then add-ons. Both are checked before either is written.
func InstallAfter(ctx context.Context, c *kube.Cluster, request Request, opts kube.Options,
	mesh func(context.Context, *kube.Cluster, kube.Options) ([]kube.Change, error),
) ([]kube.Change, error) {
	ctx, cancel := opts.WithDeadline(ctx)
	defer cancel()
	r := run{Cluster: c, Request: request, opts: opts, withMesh: true}
	workloads, err := r.prepare(ctx)
	if err != nil {
		opts.DryRun = true
		_, meshErr := mesh(ctx, c, opts)
		return nil, errors.Join(err, meshErr)
	}
	changes, err := mesh(ctx, c, opts)
	if err != nil {
		return changes, err
	}
	more, err := r.install(ctx, workloads)
	return append(changes, more...), err
}

// Uninstall removes add-ons, in the reverse of their order.
func Uninstall(ctx context.Context, c *kube.Cluster, request Request, opts kube.Options) ([]kube.Change, error) {
	ctx, cancel := opts.WithDeadline(ctx)
	defer cancel()
	workloads, err := run{Cluster: c, Request: request, opts: opts}.each(ctx, func(a addon, s site) (kube.Workload, error) {
		if a.outside == nil {
			return kube.Workload{}, nil
		}
		return kube.Workload{Stages: a.outside(s)}, nil
	})
	if err != nil {
		return nil, err
	}
	return c.UninstallAll(ctx, workloads, opts)
}

// each builds a workload for every add-on that the request names. One that cannot be built is left out, and is in the error.
func (r run) each(ctx context.Context, build func(addon, site) (kube.Workload, error)) ([]kube.Workload, error) {
	if err := r.Validate(); err != nil {
		return nil, err
	}
	var workloads []kube.Workload
	var problems []error
	for _, a := range catalogue {
		if !slices.Contains(r.Names, a.name) {
			continue
		}
		id := a.identity(r.Namespace)
		s := site{run: r, namespace: id.Namespace}
		inventory, err := r.Inventory(ctx, id.Namespace, id.Name)
		if inventory != nil {
			s.earlier = inventory.Record
		}
		s.values = a.merge(s.earlier, r.Settings)
		var w kube.Workload
		if err == nil {
			w, err = build(a, s)
		}
		if err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", a.name, err))
			continue
		}
		w.Name, w.Namespace, w.Record = id.Name, id.Namespace, s.values
		workloads = append(workloads, w)
	}
	return workloads, errors.Join(problems...)
}

// prepare builds the workloads and makes all their checks.
func (r run) prepare(ctx context.Context) ([]kube.Workload, error) {
	namespace := kube.Typed(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: r.Namespace}})
	live, err := r.Get(ctx, kube.RefOf(namespace.Unstructured))
	if err != nil {
		return nil, err
	}
	// Only the first add-on that lives in a missing namespace makes it.
	missing := live == nil && !r.withMesh
	workloads, err := r.each(ctx, func(a addon, s site) (kube.Workload, error) {
		w, err := a.workload(ctx, s)
		if err == nil && !a.system && (missing || a.identity(r.Namespace).Owns(live)) {
			w.Stages[0].Objects, missing = append(w.Stages[0].Objects, namespace), false
		}
		return w, err
	})
	problems := []error{err}
	var results []kube.CheckResult
	for i, w := range workloads {
		more, err := r.Preflight(ctx, w, r.opts)
		results, problems = append(results, more...), append(problems, err)
		workloads[i].Checks = nil // they are done
	}
	return workloads, errors.Join(append(problems, kube.Enforce(results, r.opts))...)
}

// install runs the workloads side by side, so that their images are pulled together. One's failure stops no other.
func (r run) install(ctx context.Context, workloads []kube.Workload) ([]kube.Change, error) {
	changes, problems := make([][]kube.Change, len(workloads)), make([]error, len(workloads))
	var group sync.WaitGroup
	for i, w := range workloads {
		install := func() { changes[i], problems[i] = r.Install(ctx, w, r.opts) }
		if !slices.ContainsFunc(w.Stages[0].Objects, func(o kube.Object) bool { return o.GetKind() == "Namespace" }) {
			group.Go(install)
		} else if install(); problems[i] != nil {
			break // those that follow need its namespace
		}
	}
	group.Wait()
	return slices.Concat(changes...), errors.Join(problems...)
}
