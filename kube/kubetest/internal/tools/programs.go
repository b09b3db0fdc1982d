package tools

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"strings"

	"golang.org/x/sync/errgroup"
)

const (
	kubectlVersion = "1.34.3"
	helmVersion    = "4.2.0"
	etcdVersion    = "3.5.21" // conda-forge stops at 3.4, which also serves
)

var serverVersions = map[string]string{"1.34": "1.34.3", "1.21": "1.21.2"}

// hosts are where the makers publish their releases.
type hosts struct{ kubernetes, etcd, helm string }

// Programs returns a folder that holds etcd, kubectl, helm and the servers of a Kubernetes minor version.
func Programs(ctx context.Context, minor string) (string, error) {
	return programs(ctx, minor, hosts{
		kubernetes: "https://dl.k8s.io/release",
		etcd:       "https://github.com/etcd-io/etcd/releases/download",
		helm:       "https://get.helm.sh",
	})
}

func programs(ctx context.Context, minor string, from hosts) (string, error) {
	version, ok := serverVersions[minor]
	if !ok {
		return "", fmt.Errorf("no test control plane for Kubernetes %q: choose 1.34 or 1.21", minor)
	}
	dir, err := once("kubernetes-"+version+"-helm-"+helmVersion, func(dir string) error {
		if _, err := exec.LookPath("micromamba"); err != nil {
			return download(ctx, filepath.Join(dir, "bin"), from.releases(version))
		}
		return run(exec.CommandContext(ctx, "micromamba", "create", "--quiet", "--yes", "--prefix", dir,
			"--override-channels", "--channel", "conda-forge", "etcd",
			"kubernetes-server="+version, "kubernetes-client="+kubectlVersion, "kubernetes-helm="+helmVersion))
	})
	return filepath.Join(dir, "bin"), err
}

// A release is one program, bare or inside a .tar.gz, and the address of its published digest.
type release struct{ program, url, digestURL string }

func (h hosts) releases(version string) []release {
	kubernetes := func(program, version string) release {
		url := fmt.Sprintf("%s/v%s/bin/linux/%s/%s", h.kubernetes, version, runtime.GOARCH, program)
		return release{program, url, url + ".sha256"}
	}
	etcd := h.etcd + "/v" + etcdVersion
	helm := fmt.Sprintf("%s/helm-v%s-linux-%s.tar.gz", h.helm, helmVersion, runtime.GOARCH)
	all := []release{
		{"etcd", fmt.Sprintf("%s/etcd-v%s-linux-%s.tar.gz", etcd, etcdVersion, runtime.GOARCH), etcd + "/SHA256SUMS"},
		{"helm", helm, helm + ".sha256sum"},
		kubernetes("kubectl", kubectlVersion),
	}
	for _, server := range []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "kube-proxy"} {
		all = append(all, kubernetes(server, version))
	}
	return all
}

func download(ctx context.Context, bin string, releases []release) error {
	if runtime.GOOS != "linux" {
		return errors.New("the Kubernetes servers are released for Linux only: put micromamba on PATH to get conda-forge's builds")
	}
	if err := os.MkdirAll(bin, 0o755); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(3)
	for _, r := range releases {
		group.Go(func() error {
			program, err := r.fetch(ctx)
			if err != nil {
				return fmt.Errorf("%s: %w", r.url, err)
			}
			return os.WriteFile(filepath.Join(bin, r.program), program, 0o755)
		})
	}
	return group.Wait()
}

func (r release) fetch(ctx context.Context) ([]byte, error) {
	digests, err := get(ctx, r.digestURL)
	if err != nil {
		return nil, fmt.Errorf("reading its digest: %w", err)
	}
	content, err := get(ctx, r.url)
	if err != nil {
		return nil, err
	}
	want := digestOf(path.Base(r.url), string(digests))
	if got := fmt.Sprintf("%x", sha256.Sum256(content)); got != want {
		return nil, fmt.Errorf("its SHA-256 digest is %s, but %q is published", got, want)
	}
	if strings.HasSuffix(r.url, ".tar.gz") {
		return extract(content, r.program)
	}
	return content, nil
}

// digestOf reads a bare digest, or finds a file's in the output of sha256sum.
func digestOf(file, digests string) string {
	for line := range strings.Lines(digests) {
		fields := strings.Fields(line)
		if len(fields) == 1 || len(fields) == 2 && fields[1] == file {
			return fields[0]
		}
	}
	return ""
}

func get(ctx context.Context, url string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, errors.New(response.Status)
	}
	return io.ReadAll(response.Body)
}

func extract(archive []byte, program string) ([]byte, error) {
	unzipped, err := gzip.NewReader(bytes.NewReader(archive))
	if err != nil {
		return nil, err
	}
	files := tar.NewReader(unzipped)
	for {
		header, err := files.Next()
		if err != nil {
			return nil, fmt.Errorf("looking for %s in it: %w", program, err)
		}
		if header.Typeflag == tar.TypeReg && path.Base(header.Name) == program {
			return io.ReadAll(files)
		}
	}
}
