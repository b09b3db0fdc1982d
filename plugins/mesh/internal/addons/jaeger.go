package addons

import (
	"context"
	_ "embed"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/clusterkit/clusterkit/kube"
	"github.com/clusterkit/clusterkit/plugins/mesh/internal/helm"
	"github.com/clusterkit/clusterkit/plugins/mesh/internal/tracing"
)

// Tracing names the one add-on that the mesh itself must be told of.
const Tracing = "tracing"

const (
	jaegerPagePort  = 16686
	jaegerQueryPort = 16685
	otlpHTTPPort    = 4318
	zipkinPort      = 9411
)

var (
	//go:embed config/jaeger.yaml
	jaegerConfig string
	jaegerImage  = imageSetting("tracing", "docker.io/jaegertracing/jaeger:2.17.0")
)

var jaeger = addon{
	name: Tracing, summary: "collects the mesh's traces in Jaeger",
	settings:  []Setting{jaegerImage},
	dashboard: &dashboard{port: 80},
	outside:   providerStage,
	workload: func(_ context.Context, s site) (kube.Workload, error) {
		const name = "jaeger"
		anyPod := networkingv1.NetworkPolicyPeer{NamespaceSelector: &metav1.LabelSelector{}}
		objects := append(s.server(server{
			name: name, user: 10001, memory: "128Mi", probePath: "/", probePort: jaegerPagePort,
			files:     map[string]string{"config.yaml": jaegerConfig},
			container: corev1.Container{Image: s.value(jaegerImage), Args: []string{"--config=" + configFolder + "/config.yaml"}},
		}),
			s.service("tracing", name, port("http-query", 80, jaegerPagePort), port("grpc-query", jaegerQueryPort, jaegerQueryPort)),
			s.service(tracing.Service, name, port("grpc-otlp", tracing.Port, tracing.Port), port("http-otlp", otlpHTTPPort, otlpHTTPPort)),
			s.service("zipkin", name, port("http-zipkin", zipkinPort, zipkinPort)), // where older meshes send spans
			s.networkPolicy(name,
				allow(neighbours("grafana", "kiali"), jaegerPagePort, jaegerQueryPort),
				allow(anyPod, tracing.Port, otlpHTTPPort, zipkinPort)))
		return kube.Workload{Stages: append(stages("tracing", objects...), providerStage(s)...), Checks: []kube.Check{{
			ID: "tracing-provider", Severity: kube.Fatal, Run: provider{s}.check,
			Summary: "the mesh's releases can be changed",
		}}}, nil
	},
}

func providerStage(s site) []kube.Stage {
	return []kube.Stage{{Name: "tracing provider", Release: provider{s}}}
}

// A provider is the add-on's entry in the values of each istiod release. Proxies send spans nowhere without it.
type provider struct{ site }

func (provider) Objects(context.Context) ([]kube.Object, error) { return nil, nil }

func (p provider) Apply(ctx context.Context, opts kube.Options) ([]kube.Change, error) {
	if p.withMesh && opts.DryRun {
		return nil, nil // the mesh's own dry run has shown it
	}
	return p.set(ctx, true, opts)
}

func (p provider) Remove(ctx context.Context, opts kube.Options) ([]kube.Change, error) {
	return p.set(ctx, false, opts)
}

func (p provider) set(ctx context.Context, enabled bool, opts kube.Options) ([]kube.Change, error) {
	changes, err := helm.SetTracing(ctx, p.Cluster, p.namespace, enabled, opts)
	return slices.DeleteFunc(changes, func(c kube.Change) bool { return c.Action == kube.Unchanged }), err
}

func (p provider) check(ctx context.Context) error {
	_, err := p.Apply(ctx, kube.Options{DryRun: true, NoWait: p.opts.NoWait, SkipChecks: p.opts.SkipChecks})
	refusal, ok := errors.AsType[*kube.CheckError](err)
	if !ok {
		return err
	}
	var problems []error
	for _, failed := range refusal.Failed {
		problems = append(problems, errors.New(failed.Message))
	}
	return errors.Join(problems...)
}
