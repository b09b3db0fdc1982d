package maistra

import (
	"context"

	"github.com/clusterkit/clusterkit/kube"
)

const projectAPI = "project.openshift.io/v1"

// Install installs the workload. On OpenShift its namespaces start as projects.
func Install(ctx context.Context, c *kube.Cluster, w kube.Workload, opts kube.Options) ([]kube.Change, error) {
	projects, err := missingProjects(ctx, c, w)
	if err != nil {
		return nil, err
	}
	var changes []kube.Change
	if len(projects) > 0 {
		w.Needs = append(w.Needs, kube.Permission{Verb: "create", Group: "project.openshift.io", Resource: "projects"})
		results, err := c.Preflight(ctx, w, opts)
		if err == nil {
			err = kube.Enforce(results, opts)
		}
		if err == nil {
			changes, err = c.Apply(ctx, kube.FieldManager, projects, opts)
		}
		if err != nil {
			return changes, err
		}
	}
	more, err := c.Install(ctx, w, opts)
	return append(changes, more...), err
}

// missingProjects returns a project for each namespace that is yet to be made. A project is a
// view of its namespace, so it stays out of the inventory: the namespace's removal takes it too.
func missingProjects(ctx context.Context, c *kube.Cluster, w kube.Workload) ([]kube.Object, error) {
	if served, err := c.Serves(ctx, projectAPI, "Project"); !served {
		return nil, err
	}
	objects, err := w.Objects(ctx)
	if err != nil {
		return nil, err
	}
	var projects []kube.Object
	for _, o := range objects {
		if o.GetKind() != "Namespace" {
			continue
		}
		live, err := c.Get(ctx, kube.RefOf(o.Unstructured))
		if err != nil {
			return nil, err
		}
		if live == nil {
			project := kube.Ref{APIVersion: projectAPI, Kind: "Project", Name: o.GetName()}.Object()
			project.SetLabels(o.GetLabels()) // our marks, which the namespace inherits
			project.CreateOnly = true
			projects = append(projects, project)
		}
	}
	return projects, nil
}
