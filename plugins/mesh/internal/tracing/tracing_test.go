package tracing

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"helm.sh/helm/v4/pkg/chart/common"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"sigs.k8s.io/yaml"

	"github.com/clusterkit/clusterkit/plugins/mesh/internal/values"
)

func TestDisableUndoesEnable(t *testing.T) {
	istiod := &chart.Chart{Files: []*common.File{{Name: "files/profile-demo.yaml", Data: []byte("meshConfig: {extensionProviders: [{name: otel, port: 1}]}")}}}
	const ours = "{name: clusterkit-jaeger, opentelemetry: {service: jaeger-collector.mesh.svc.cluster.local, port: 4317}}"
	const byDefault = "defaultProviders: {metrics: [prometheus], tracing: [clusterkit-jaeger]}"
	parse := func(text string) (tree values.Tree) {
		if err := yaml.Unmarshal([]byte(text), &tree); err != nil {
			t.Fatal(err)
		}
		return values.Merge(tree)
	}
	for before, after := range map[string]string{
		"{}":              "meshConfig: {extensionProviders: [" + ours + "], " + byDefault + "}",
		"{profile: demo}": "{profile: demo, meshConfig: {extensionProviders: [{name: otel, port: 1}, " + ours + "], " + byDefault + "}}",
		"meshConfig: {extensionProviders: [{name: mine}], defaultProviders: {tracing: [mine]}}": "meshConfig: {extensionProviders: [{name: mine}, " + ours + "], defaultProviders: {tracing: [mine]}}",
		"telemetry: {v2: {enabled: false}}":                                                     "{telemetry: {v2: {enabled: false}}, meshConfig: {extensionProviders: [" + ours + "], defaultProviders: {tracing: [clusterkit-jaeger]}}}",
		"meshConfig: {defaultProviders: {accessLogging: [envoy]}}":                              "meshConfig: {extensionProviders: [" + ours + "], defaultProviders: {accessLogging: [envoy], tracing: [clusterkit-jaeger]}}",
	} {
		enabled := Enable(istiod, Enable(istiod, parse(before), "mesh"), "mesh")
		if diff := cmp.Diff(parse(after), enabled); diff != "" {
			t.Errorf("enabling in %s:\n%s", before, diff)
		}
		if diff := cmp.Diff(parse(before), Disable(istiod, enabled)); diff != "" {
			t.Errorf("disabling in %s:\n%s", after, diff)
		}
	}
}
