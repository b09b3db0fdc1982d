package helm

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/clusterkit/clusterkit/kube"
	"github.com/clusterkit/clusterkit/plugins/mesh/internal/charts"
	"github.com/clusterkit/clusterkit/plugins/mesh/internal/release"
	"github.com/clusterkit/clusterkit/plugins/mesh/internal/survey"
	"github.com/clusterkit/clusterkit/plugins/mesh/internal/values"
)

// workloadName is on the namespaces that an install makes, and names their inventory.
const workloadName = "mesh"

// Engine installs one request.
type Engine struct {
	request     *values.Request
	source      *charts.Source
	sourceGiven bool
	// tracingFollows is true if the same command goes on to install the tracing add-on.
	tracingFollows bool
}

// New checks settings, with no network.
func New(settings values.Settings) (*Engine, error) {
	request, requestErr := values.Parse(settings)
	source, sourceErr := charts.Open(settings.Charts)
	if err := errors.Join(requestErr, sourceErr); err != nil {
		return nil, err
	}
	return &Engine{request: request, source: source, sourceGiven: settings.Charts != ""}, nil
}

// Namespace is the control plane's, which an IstioOperator file may have chosen.
func (e *Engine) Namespace() string { return e.request.Namespace }

// Manifest renders a first install, with no cluster.
func (e *Engine) Manifest(ctx context.Context, opts kube.Options) ([]kube.Object, error) {
	ctx, cancel := opts.WithDeadline(ctx)
	defer cancel()
	l := newLayout(e.request, &site{namespace: e.request.Namespace})
	if err := e.resolve(ctx, l, opts); err != nil {
		return nil, err
	}
	objects := l.namespaces()
	var problems []error
	for _, p := range l.parts {
		rendered, err := p.Objects(ctx)
		objects, problems = append(objects, rendered...), append(problems, err)
	}
	if l.MTLS != "" {
		objects = append(objects, policy{l.site, l.MTLS}.object())
	}
	problems = append(problems, kube.Enforce(kube.RunChecks(ctx, l.advice(objects), opts.SkipChecks), opts))
	return objects, errors.Join(problems...)
}

// Install installs or upgrades the mesh.
func (e *Engine) Install(ctx context.Context, c *kube.Cluster, opts kube.Options) ([]kube.Change, error) {
	in, err := e.prepare(ctx, c, opts)
	if err != nil {
		return nil, err
	}
	opts.Report(kube.Note, "", in.describe())
	w := kube.Workload{Name: workloadName, Namespace: in.Namespace, Stages: in.stages(), Checks: in.checks(ctx)}
	changes, err := in.site.install(ctx, w, in.releases, opts)
	in.maskSecrets(changes)
	return changes, err
}

// installation is a layout, compared with the cluster.
type installation struct {
	*layout
	// releases match the layout's parts.
	releases []*release.Release
	opts     kube.Options
}

func (e *Engine) prepare(ctx context.Context, c *kube.Cluster, opts kube.Options) (*installation, error) {
	ctx, cancel := opts.WithDeadline(ctx)
	defer cancel()
	s, err := visit(ctx, c, e.request.Namespace, opts.Adopt)
	if err != nil {
		return nil, err
	}
	in := &installation{layout: newLayout(e.request, s), opts: opts}
	if opts.Adopt {
		err = in.carry(ctx)
	}
	if err == nil {
		err = e.resolve(ctx, in.layout, opts)
	}
	if err == nil {
		err = in.wireTracing(ctx, e.tracingFollows)
	}
	if err == nil {
		in.releases, err = s.plan(ctx, in.specs())
	}
	return in, err
}

// resolve fills in a layout, and says what it is waiting for if the charts are slow to come.
func (e *Engine) resolve(ctx context.Context, l *layout, opts kube.Options) error {
	const subject = "charts"
	resolved := make(chan error, 1)
	go func() { resolved <- l.resolve(ctx, e.source, e.sourceGiven) }()
	var slow <-chan time.Time
	if !e.source.IsFolder() {
		slow = time.After(time.Second)
	}
	select {
	case err := <-resolved:
		return err
	case <-slow:
	}
	opts.Report(kube.Working, subject, "waiting for "+e.source.String())
	err := <-resolved
	if err == nil {
		opts.Report(kube.Done, subject, l.version)
	}
	return err
}

// install runs a workload that holds these releases.
func (s *site) install(ctx context.Context, w kube.Workload, releases []*release.Release, opts kube.Options) ([]kube.Change, error) {
	var namespaces []string
	for _, r := range releases {
		namespaces = append(namespaces, r.Namespace)
	}
	w.Needs = slices.Concat(s.store.Needs(namespaces), survey.Needs)
	if !opts.NoWait {
		w.Needs = append(w.Needs, kube.Permission{Verb: "create", Resource: "pods", Namespace: s.live.ProbeNamespace(s.namespace)})
	}
	w.Checks = append(w.Checks, s.idle(), s.store.Accepted(releases))
	// Releases and the policy do their own adopting. A namespace that was there before is never taken.
	opts.Adopt = false
	return s.store.Change(ctx, opts, func(ctx context.Context) ([]kube.Change, error) { return s.cluster.Install(ctx, w, opts) })
}

// namespaces includes those of releases that this run leaves alone, so that they are not pruned.
func (l *layout) namespaces() []kube.Object {
	names := []string{l.Namespace}
	for _, p := range l.parts {
		names = append(names, p.Namespace)
	}
	for _, i := range l.site.releases {
		names = append(names, i.Namespace)
	}
	var objects []kube.Object
	for i, name := range names {
		if slices.Index(names, name) == i && (name != nodeAgentNamespace || name == l.Namespace) {
			objects = append(objects, kube.Typed(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}))
		}
	}
	return objects
}

// stages come in this order: CRDs, istiod and its proof, the node agents, the policy, and only then gateways.
func (in *installation) stages() []kube.Stage {
	stages := []kube.Stage{{Name: "namespace", Objects: in.namespaces()}}
	if in.opts.NoWait && in.MTLS == "" && !in.opts.Adopt && len(in.site.releases) == 0 {
		return append(stages, in.allAtOnce())
	}
	var gateways []kube.Stage
	for i, r := range in.releases {
		switch in.parts[i].chart {
		case charts.Istiod:
			var proof func(context.Context) error
			if !values.Get[bool](r.Values, noInjector) {
				proof = in.site.proof(in.revision, in.revision, in.opts)
			}
			stages = append(stages, r.Stage(proof))
			if in.opts.Adopt {
				stages = append(stages, in.retireDefaultTag()...)
			}
		case charts.Gateway:
			gateways = append(gateways, r.Stage(nil))
		default:
			stages = append(stages, r.Stage(nil))
		}
	}
	if in.MTLS != "" {
		mtls := policy{in.site, in.MTLS}.stage()
		if in.opts.NoWait && len(in.site.live.Webhooks) == 0 {
			// With no wait for istiod, the only time to write the policy is before the webhook that would ask it.
			definitions := kube.Stage{Name: "CRDs", Release: step{apply: in.releases[0].ApplyDefinitions}}
			stages = slices.Insert(stages, 1, definitions, mtls)
		} else {
			stages = append(stages, mtls)
		}
	}
	return append(stages, gateways...)
}

// allAtOnce is a first install with no waits. Nothing runs yet that could miss
// the CRDs, so the other releases go in while the server works through them.
func (in *installation) allAtOnce() kube.Stage {
	var objects []kube.Object
	var applies []action
	for _, r := range in.releases {
		r.AwaitNothing()
		held, _ := r.Objects(context.Background()) // they are in memory
		objects, applies = append(objects, held...), append(applies, r.Apply)
	}
	return kube.Stage{Name: "releases", Release: step{objects: objects, apply: sideBySide(applies[0], inTurn(applies[1:]...))}}
}
