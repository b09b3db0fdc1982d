package main

import (
	"bytes"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"

	"github.com/clusterkit/clusterkit/kube/kubetest"
)

// slimCharts is kubetest.Charts with two of the 15 CRDs, which are most of what an install costs.
func slimCharts(t testing.TB, versions ...string) string {
	t.Helper()
	dir := kubetest.Charts(t, versions...)
	kept, separator := regexp.MustCompile(`(?m)^  name: (peerauthentications|proxyconfigs)\.`), []byte("\n---\n")
	editCharts(t, dir, "base", func(base *chart.Chart) {
		for _, file := range base.Files {
			if file.Name == "files/crd-all.gen.yaml" {
				crds := slices.DeleteFunc(bytes.Split(file.Data, separator), func(crd []byte) bool { return !kept.Match(crd) })
				file.Data = bytes.Join(crds, separator)
			}
		}
	})
	return dir
}

// editCharts changes every version of one chart in a folder.
func editCharts(t testing.TB, dir, name string, edit func(*chart.Chart)) {
	t.Helper()
	archives, err := filepath.Glob(filepath.Join(dir, name+"-*.tgz"))
	if err != nil || len(archives) == 0 {
		t.Fatalf("no %s chart in %s: %v", name, dir, err)
	}
	for _, archive := range archives {
		loaded, err := loader.LoadFile(archive)
		if err != nil {
			t.Fatal(err)
		}
		edit(loaded)
		if _, err := chartutil.Save(loaded, dir); err != nil {
			t.Fatal(err)
		}
	}
}
