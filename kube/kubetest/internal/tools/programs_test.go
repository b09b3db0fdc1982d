package tools

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// A mirror serves releases as their makers lay them out. Each program's content is its name.
type mirror struct {
	hosts
	files    map[string]string
	requests atomic.Int32
}

func newMirror(t *testing.T) *mirror {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	t.Setenv("PATH", t.TempDir()) // no micromamba
	m := &mirror{files: map[string]string{}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		m.requests.Add(1)
		if content, ok := m.files["http://"+r.Host+r.URL.Path]; ok {
			fmt.Fprint(w, content)
			return
		}
		http.NotFound(w, r)
	}))
	t.Cleanup(server.Close)
	m.hosts = hosts{server.URL + "/kubernetes", server.URL + "/etcd", server.URL + "/helm"}
	for _, r := range m.releases("1.34.3") {
		m.files[r.url] = r.program
		m.files[r.digestURL] = fmt.Sprintf("%x", sha256.Sum256([]byte(r.program)))
		if strings.HasSuffix(r.url, ".tar.gz") {
			archive := archiveOf(t, r.program)
			m.files[r.url] = string(archive)
			m.files[r.digestURL] = fmt.Sprintf("%064d  other.zip\n%x  %s\n", 0, sha256.Sum256(archive), path.Base(r.url))
		}
	}
	return m
}

func archiveOf(t *testing.T, program string) []byte {
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	files := tar.NewWriter(zipped)
	for _, name := range []string{"README.md", program} {
		if err := files.WriteHeader(&tar.Header{Name: "linux/" + name, Size: int64(len(name))}); err != nil {
			t.Fatal(err)
		}
		fmt.Fprint(files, name)
	}
	files.Close()
	zipped.Close()
	return archive.Bytes()
}

func TestReleasesAreDownloadedOnce(t *testing.T) {
	m := newMirror(t)
	var callers sync.WaitGroup
	for range 3 {
		callers.Go(func() {
			bin, err := programs(t.Context(), "1.34", m.hosts)
			if err != nil {
				t.Error(err)
				return
			}
			for _, program := range []string{"etcd", "helm", "kubectl", "kube-apiserver", "kube-controller-manager"} {
				if content, err := os.ReadFile(filepath.Join(bin, program)); string(content) != program {
					t.Errorf("%s holds %q (%v)", program, content, err)
				}
			}
		})
	}
	callers.Wait()
	if got := int(m.requests.Load()); got != len(m.files) {
		t.Errorf("%d requests for %d files", got, len(m.files))
	}
}

func TestABadDownloadIsRefusedAndTriedAgain(t *testing.T) {
	for name, test := range map[string]struct {
		spoil func(files map[string]string, r release)
		want  string
	}{
		"altered":      {func(files map[string]string, r release) { files[r.url] += "x" }, "is published"},
		"empty digest": {func(files map[string]string, r release) { files[r.digestURL] = "" }, "is published"},
		"no digest":    {func(files map[string]string, r release) { delete(files, r.digestURL) }, "reading its digest: 404"},
	} {
		t.Run(name, func(t *testing.T) {
			bad := newMirror(t)
			etcd := bad.releases("1.34.3")[0]
			test.spoil(bad.files, etcd)
			cache := os.Getenv("XDG_CACHE_HOME")
			_, err := programs(t.Context(), "1.34", bad.hosts)
			if err == nil || !strings.Contains(err.Error(), test.want) || !strings.Contains(err.Error(), etcd.url) {
				t.Fatalf("err = %v, want %q and the address", err, test.want)
			}

			good := newMirror(t)
			t.Setenv("XDG_CACHE_HOME", cache)
			bin, err := programs(t.Context(), "1.34", good.hosts)
			if content, _ := os.ReadFile(filepath.Join(bin, "etcd")); err != nil || string(content) != "etcd" {
				t.Errorf("the next try gave %q (%v)", content, err)
			}
		})
	}
}
