// Command charts packs Istio's charts for tests, stamped as a release would stamp them.
//
//	charts DIR VERSION
package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"strings"

	"istio.io/istio/manifests"
)

// folders maps a chart's published name to its place in Istio's tree.
var folders = map[string]string{
	"base":    "charts/base",
	"istiod":  "charts/istio-control/istio-discovery",
	"gateway": "charts/gateway",
	"cni":     "charts/istio-cni",
	"ztunnel": "charts/ztunnel",
}

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: charts DIR VERSION")
	}
	dir, version := os.Args[1], os.Args[2]
	for name := range folders {
		archive, err := pack(name, version)
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, name+"-"+version+".tgz"), archive, 0o644)
		}
		if err != nil {
			log.Fatalf("packing %s: %v", name, err)
		}
	}
}

func pack(name, version string) ([]byte, error) {
	chart, err := fs.Sub(manifests.FS, folders[name])
	if err != nil {
		return nil, err
	}
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	files := tar.NewWriter(zipped)
	err = fs.WalkDir(chart, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(chart, path)
		if err != nil {
			return err
		}
		text := stamp(path, string(content), version)
		if path == "Chart.yaml" && !strings.Contains(text, "\nversion: "+version+"\n") {
			return fmt.Errorf("%s has no placeholder version", path)
		}
		if err := files.WriteHeader(&tar.Header{Name: name + "/" + path, Mode: 0o644, Size: int64(len(text))}); err != nil {
			return err
		}
		_, err = files.Write([]byte(text))
		return err
	})
	err = errors.Join(err, files.Close(), zipped.Close())
	return archive.Bytes(), err
}

// stamp replaces the placeholders that Istio's tree holds until it is released.
func stamp(path, text, version string) string {
	switch path {
	case "Chart.yaml":
		return strings.ReplaceAll(text, "ersion: 1.0.0\n", "ersion: "+version+"\n")
	case "values.yaml":
		return strings.NewReplacer(
			"hub: registry.istio.io/testing\n", "hub: docker.io/istio\n",
			"tag: latest\n", "tag: "+version+"\n",
		).Replace(text)
	}
	return text
}
