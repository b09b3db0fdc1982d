package charts

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"sigs.k8s.io/yaml"
)

// maxDownload is far above Istio's index and charts, and stops an endless reply.
const maxDownload = 64 << 20

// repository is a Helm chart repository: an index.yaml and the archives that it names.
type repository struct {
	address *url.URL

	once  sync.Once
	index struct {
		Entries map[string][]indexEntry `json:"entries"`
	}
	err error
}

type indexEntry struct {
	Version string   `json:"version"`
	Digest  string   `json:"digest"`
	URLs    []string `json:"urls"`
}

func (r *repository) entries(ctx context.Context, chart string) ([]indexEntry, error) {
	r.once.Do(func() {
		var text []byte
		if text, r.err = download(ctx, r.address.JoinPath("index.yaml")); r.err != nil {
			return
		}
		if yaml.Unmarshal(text, &r.index) != nil || r.index.Entries == nil {
			r.err = errors.New("its index.yaml is not the index of a chart repository")
		}
	})
	return r.index.Entries[chart], r.err
}

func (r *repository) versions(ctx context.Context, chart string) ([]string, error) {
	entries, err := r.entries(ctx, chart)
	return versionsOf(entries), err
}

func versionsOf(entries []indexEntry) []string {
	versions := make([]string, len(entries))
	for i, entry := range entries {
		versions[i] = entry.Version
	}
	return versions
}

func (r *repository) archive(ctx context.Context, chart, version string) ([]byte, error) {
	entries, err := r.entries(ctx, chart)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(entries, func(e indexEntry) bool { return e.Version == version })
	if i < 0 {
		return nil, missingVersion(versionsOf(entries))
	}
	entry := entries[i]
	if entry.Digest == "" || len(entry.URLs) == 0 {
		return nil, errors.New("the index lacks its digest or its address, so it cannot be checked")
	}
	// A relative address keeps the repository's login; another host's does not.
	address, err := r.address.JoinPath("index.yaml").Parse(entry.URLs[0])
	if err != nil {
		return nil, err
	}
	if address.Scheme == r.address.Scheme && address.Host == r.address.Host {
		address.User = r.address.User
	}
	archive, err := download(ctx, address)
	if err != nil {
		return nil, err
	}
	if want := strings.TrimPrefix(entry.Digest, "sha256:"); !strings.EqualFold(digest(archive), want) {
		return nil, fmt.Errorf("the download has digest %s, but the index says %s", digest(archive), want)
	}
	return archive, nil
}

func download(ctx context.Context, address *url.URL) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return nil, err
	}
	// Without this, Go unpacks an archive that is served with Content-Encoding: gzip.
	if strings.HasSuffix(address.Path, ".tgz") {
		request.Header.Set("Accept-Encoding", "gzip")
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %s", address.Redacted(), response.Status)
	}
	return io.ReadAll(http.MaxBytesReader(nil, response.Body, maxDownload))
}
