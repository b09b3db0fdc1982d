package main

import (
	"io/fs"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/clusterkit/clusterkit/kube/kubetest"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"kubectl-mesh": main})
}

// TestScripts runs every script under testdata on a real API server: an old one for those in a folder named "legacy".
func TestScripts(t *testing.T) {
	scripts := map[kubetest.Version][]string{}
	err := filepath.WalkDir("testdata", func(path string, _ fs.DirEntry, err error) error {
		version := kubetest.Current
		if filepath.Base(filepath.Dir(path)) == "legacy" {
			version = kubetest.Legacy
		}
		if filepath.Ext(path) == ".txtar" && filepath.Base(filepath.Dir(path)) != "addons" {
			scripts[version] = append(scripts[version], path)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	for version, files := range scripts {
		kubetest.RunScripts(t, version, testscript.Params{Files: files, RequireExplicitExec: true})
	}
}
