package main

import (
	"context"
	"regexp"
	"strings"
	"testing"
	"time"

	"helm.sh/helm/v4/pkg/chart/common"
	chart "helm.sh/helm/v4/pkg/chart/v2"

	"github.com/clusterkit/clusterkit/kube"
	"github.com/clusterkit/clusterkit/kube/kubetest"
	"github.com/clusterkit/clusterkit/plugins/mesh"
)

func TestAPodThatCannotStartEndsTheInstallWithItsOwnReason(t *testing.T) {
	settings := mesh.Settings{Charts: slimCharts(t)}
	for _, fault := range []struct {
		pods   string
		state  kubetest.PodState
		reason string
	}{
		{"istiod", kubetest.CrashLoop, `pod istiod-\S+, container discovery: CrashLoopBackOff: last exit code 1`},
		{"istiod", kubetest.Unschedulable, `pod istiod-\S+: Unschedulable: 0/1 nodes are available: 1 Insufficient cpu`},
		{"proxyv2", kubetest.ErrImagePull, `pod istio-ingressgateway-\S+, container istio-proxy: ErrImagePull: .*proxyv2:1.31.0`},
	} {
		t.Run(string(fault.state), func(t *testing.T) {
			cluster := kubetest.Shared(t, kubetest.Current)
			cluster.SetPods(fault.pods, fault.state)
			// Only the diagnosis can end this wait.
			changes, err := installMesh(t, cluster.Access, settings, kube.Options{Timeout: time.Hour, Patience: time.Millisecond})
			if err == nil || !regexp.MustCompile(fault.reason).MatchString(err.Error()) {
				t.Errorf("got %v, want %s", err, fault.reason)
			}
			for _, change := range changes {
				if fault.pods == "istiod" && strings.Contains(change.Name, "gateway") && change.Namespace != "" {
					t.Errorf("%s was made without istiod", change.Ref)
				}
			}
		})
	}
}

func TestNoGatewayIsMadeUntilAPodComesBackInjected(t *testing.T) {
	cluster := kubetest.Shared(t, kubetest.Current)
	// istiod is ready, but its injector's address leads nowhere.
	settings := mesh.Settings{Charts: slimCharts(t), Profile: "minimal", Set: []string{"istiod.istiodRemote.injectionPath=/nowhere"}}
	if _, err := installMesh(t, cluster.Access, settings, kube.Options{NoWait: true}); err != nil {
		t.Fatal(err)
	}
	cluster.Kubectl(t, "rollout", "status", "deployment/istiod", "--namespace=istio-system")

	c, err := kube.NewCluster(t.Context(), cluster.Config)
	if err != nil {
		t.Fatal(err)
	}
	m, err := mesh.New(mesh.Settings{Charts: settings.Charts, Gateways: []string{"ingress"}})
	if err != nil {
		t.Fatal(err)
	}
	ctx, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	_, err = m.Install(ctx, c, kube.Options{Progress: func(event kube.Event) {
		if event.Subject == "injection" {
			giveUp()
		}
	}})
	if err == nil || !strings.Contains(err.Error(), "waiting for injection: a dry-run pod was refused") {
		t.Errorf("got %v, want the refusal of the dry-run pod", err)
	}
	if made := cluster.Kubectl(t, "get", "deployments", "--namespace=istio-system", "--output=name"); strings.Contains(made, "gateway") {
		t.Errorf("a gateway was made:\n%s", made)
	}
}

func TestDiffMasksAChartsSecret(t *testing.T) {
	cluster, charts := kubetest.Shared(t, kubetest.Current), slimCharts(t)
	editCharts(t, charts, "istiod", func(istiod *chart.Chart) {
		secret := "{apiVersion: v1, kind: Secret, metadata: {name: extra, namespace: istio-system}, stringData: {phrase: open-sesame}}"
		istiod.Templates = append(istiod.Templates, &common.File{Name: "templates/extra.yaml", Data: []byte(secret)})
	})
	changes, err := installMesh(t, cluster.Access, mesh.Settings{Charts: charts}, kube.Options{DryRun: true})
	if err != nil {
		t.Fatal(err)
	}
	var diff strings.Builder
	for _, change := range changes {
		diff.WriteString(change.Diff())
	}
	if text := diff.String(); !strings.Contains(text, "+  phrase: '***'") || strings.Contains(text, "sesame") {
		t.Errorf("the Secret is not masked in:\n%s", text)
	}
}
