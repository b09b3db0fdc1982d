package mesh

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/clusterkit/clusterkit/kube"
	"github.com/clusterkit/clusterkit/plugins/mesh/internal/checks"
	"github.com/clusterkit/clusterkit/plugins/mesh/internal/incluster"
	"github.com/clusterkit/clusterkit/plugins/mesh/internal/maistra"
	"github.com/clusterkit/clusterkit/plugins/mesh/internal/operator"
	"github.com/clusterkit/clusterkit/plugins/mesh/internal/release"
	"github.com/clusterkit/clusterkit/plugins/mesh/internal/survey"
)

// The engines. The last two are retired upstream.
const (
	HelmEngine     = "helm"
	OperatorEngine = "operator"
	MaistraEngine  = "maistra"
)

type (
	// OperatorSettings is what [NewOperator] installs.
	OperatorSettings = operator.Settings
	// MaistraSettings is what [NewMaistra] installs.
	MaistraSettings = maistra.Settings
)

// NewOperator is [New] for Istio's in-cluster operator.
func NewOperator(settings OperatorSettings) (*Mesh, error) {
	if err := settings.Validate(); err != nil {
		return nil, err
	}
	return operatorMesh(settings), nil
}

func operatorMesh(settings OperatorSettings) *Mesh {
	return &Mesh{engineName: OperatorEngine, engine: inCluster{
		Operator: operator.Operator,
		workload: func(_ context.Context, _ *kube.Cluster, in *incluster.Installed, _ kube.Options) (kube.Workload, error) {
			return operator.Workload(in, settings)
		},
		install: func(ctx context.Context, c *kube.Cluster, w kube.Workload, opts kube.Options) ([]kube.Change, error) {
			return c.Install(ctx, w, opts)
		},
	}}
}

// NewMaistra is [New] for Maistra 0.10.
func NewMaistra(settings MaistraSettings) (*Mesh, error) {
	if err := settings.Validate(); err != nil {
		return nil, err
	}
	return maistraMesh(settings), nil
}

func maistraMesh(settings MaistraSettings) *Mesh {
	return &Mesh{engineName: MaistraEngine, engine: inCluster{
		Operator: maistra.Operator,
		workload: func(ctx context.Context, c *kube.Cluster, in *incluster.Installed, opts kube.Options) (kube.Workload, error) {
			return maistra.Workload(ctx, c, in, settings, opts)
		},
		install: maistra.Install,
	}}
}

// Detect returns the mesh of a namespace, which may turn out to be empty. An empty
// namespace means DefaultNamespace, and an empty engine the one that is installed.
func Detect(ctx context.Context, c *kube.Cluster, namespace, engine string) (*Mesh, error) {
	var err error
	if engine == "" {
		if engine, err = installedEngine(ctx, c, cmp.Or(namespace, DefaultNamespace)); err != nil {
			return nil, err
		}
	}
	switch engine {
	case HelmEngine:
		return New(Settings{Namespace: namespace})
	case OperatorEngine:
		return operatorMesh(OperatorSettings{}), nil
	case MaistraEngine:
		return maistraMesh(MaistraSettings{}), nil
	}
	return nil, fmt.Errorf("there is no engine named %q", engine)
}

// installedEngine prefers our Helm releases, since an operator beside them is one that is being left.
func installedEngine(ctx context.Context, c *kube.Cluster, namespace string) (string, error) {
	operators := []incluster.Operator{operator.Operator, maistra.Operator}
	present := make([]bool, len(operators))
	var group errgroup.Group
	for i, o := range operators {
		group.Go(func() error {
			in, err := o.Find(ctx, c)
			present[i] = in.Present() && (namespace == DefaultNamespace || in.Concerns(namespace))
			if apierrors.IsForbidden(err) {
				return nil // the engine will say what it may not read
			}
			return err
		})
	}
	if err := group.Wait(); err != nil || !slices.Contains(present, true) {
		return HelmEngine, err
	}
	store, err := release.Open(ctx, c, namespace)
	if err != nil && !apierrors.IsForbidden(err) || len(store.Ours()) > 0 {
		return HelmEngine, err
	}
	return operators[slices.Index(present, true)].Engine, nil
}

// inCluster is an engine whose operator makes the control plane.
type inCluster struct {
	incluster.Operator
	// workload is given no cluster for a manifest.
	workload func(context.Context, *kube.Cluster, *incluster.Installed, kube.Options) (kube.Workload, error)
	install  func(context.Context, *kube.Cluster, kube.Workload, kube.Options) ([]kube.Change, error)
}

func (e inCluster) Manifest(ctx context.Context, opts kube.Options) ([]kube.Object, error) {
	opts.Report(kube.Warning, "retired", e.Retirement)
	w, err := e.workload(ctx, nil, &incluster.Installed{Operator: e.Operator}, opts)
	if err == nil {
		err = kube.Enforce(kube.RunChecks(ctx, w.Checks, opts.SkipChecks), opts)
	}
	if err != nil {
		return nil, err
	}
	return w.Objects(ctx)
}

func (e inCluster) Install(ctx context.Context, c *kube.Cluster, opts kube.Options) ([]kube.Change, error) {
	opts.Report(kube.Warning, "retired", e.Retirement)
	reading, cancel := opts.WithDeadline(ctx)
	defer cancel()
	in, err := e.Find(reading, c)
	if err != nil {
		return nil, err
	}
	w, err := e.workload(reading, c, in, opts)
	if err != nil {
		return nil, err
	}
	return e.install(ctx, c, w, opts)
}

func (e inCluster) Uninstall(ctx context.Context, c *kube.Cluster, removal Removal, opts kube.Options) ([]kube.Change, error) {
	if removal.Revision != "" || removal.Release != "" {
		return nil, errors.New("--revision and --release are for the helm engine, and this mesh's is " + e.Engine)
	}
	if opts.DeleteData {
		opts.Report(kube.Warning, "--purge", "has no effect on this engine, whose CRDs go once they have no objects")
	}
	reading, cancel := opts.WithDeadline(ctx)
	defer cancel()
	in, err := e.Find(reading, c)
	if err != nil {
		return nil, err
	}
	return in.Uninstall(ctx, removal.ClearFinalizers, opts)
}

func (e inCluster) Components(ctx context.Context, c *kube.Cluster) ([]survey.Component, error) {
	in, err := e.Find(ctx, c)
	if err != nil {
		return nil, err
	}
	return in.Components(ctx)
}

func (e inCluster) Checks(ctx context.Context, c *kube.Cluster) ([]kube.Check, error) {
	in, err := e.Find(ctx, c)
	if err != nil {
		return nil, err
	}
	live, err := survey.Read(ctx, c)
	if err != nil {
		return nil, err
	}
	own := in.Checks()
	// Before Istio 1.10 no label on a pod asks for injection, so the probe would fail on a sound mesh.
	probed := !slices.ContainsFunc(live.Planes, func(plane survey.Workload) bool {
		minor, known := survey.Minor(plane.Version())
		return known && minor < 10
	})
	return append(own, slices.DeleteFunc(checks.Health(ctx, c, live), func(check kube.Check) bool {
		return check.ID == "injection" && !probed || slices.ContainsFunc(own, func(o kube.Check) bool { return o.ID == check.ID })
	})...), nil
}
