package kube_test

import (
	"net/http"
	"sync"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/clusterkit/clusterkit/kube"
)

type beforeDryRun struct {
	http.RoundTripper
	act func()
}

func (b beforeDryRun) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Query().Has("dryRun") {
		b.act()
	}
	return b.RoundTripper.RoundTrip(r)
}

func TestAControllersWriteDuringAnApplyIsNoChange(t *testing.T) {
	onBothVersions(t, func(t *testing.T, f *fixture) {
		f.install(small(parse(settingsYAML)...), kube.Options{})
		annotate := sync.OnceFunc(func() { f.patch(settingsRef, "controller", `{"metadata": {"annotations": {"seen": "yes"}}}`) })
		config := rest.CopyConfig(f.server.Config)
		config.Wrap(func(next http.RoundTripper) http.RoundTripper { return beforeDryRun{next, annotate} })
		raced := must(kube.NewCluster(t.Context(), config))(t)
		wantSummary(t, must(raced.Apply(t.Context(), "other", parse(settingsYAML), kube.Options{}))(t), "1 unchanged")
		if f.get(settingsRef).GetAnnotations()["seen"] != "yes" {
			t.Error("the controller never wrote")
		}
	})
}
