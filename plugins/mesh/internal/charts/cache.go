package charts

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"os"
	"path/filepath"
	"strings"
)

// cache keeps a remote's archives as SOURCE/NAME-VERSION/DIGEST.tgz. It only
// saves time: an entry that is damaged or cannot be written is downloaded again.
type cache struct {
	backend
	dir string
}

func newCache(location string, remote backend) backend {
	root, err := os.UserCacheDir()
	if err != nil {
		return remote
	}
	return cache{backend: remote, dir: filepath.Join(root, "clusterkit", "charts", "v1", digest([]byte(location))[:16])}
}

func (c cache) archive(ctx context.Context, chart, version string) ([]byte, error) {
	dir := filepath.Join(c.dir, chart+"-"+version)
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if archive, err := os.ReadFile(filepath.Join(dir, entry.Name())); err == nil && entry.Name() == digest(archive)+".tgz" {
			return archive, nil
		}
	}
	archive, err := c.backend.archive(ctx, chart, version)
	if err == nil {
		// A half-written file fails its digest, so no rename is needed.
		_ = errors.Join(os.MkdirAll(dir, 0o700), os.WriteFile(filepath.Join(dir, digest(archive)+".tgz"), archive, 0o600))
	}
	return archive, err
}

// held returns the versions of a chart that have an entry.
func (c cache) held(chart string) []string {
	entries, _ := os.ReadDir(c.dir)
	var versions []string
	for _, entry := range entries {
		if version, ok := strings.CutPrefix(entry.Name(), chart+"-"); ok {
			versions = append(versions, version)
		}
	}
	return versions
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}
