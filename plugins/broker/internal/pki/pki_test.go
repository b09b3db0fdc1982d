package pki

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func TestVerify(t *testing.T) {
	now := time.Now()
	serving, err := NewServing("asb.ns.svc", "asb-etcd.ns.svc", now)
	if err != nil {
		t.Fatal(err)
	}
	client, err := NewClient(now)
	if err != nil {
		t.Fatal(err)
	}
	both := Union(client.CA, serving.CA)
	for _, c := range []struct {
		name string
		pair Pair
		ca   []byte
		host string
		at   time.Time
		ok   bool
	}{
		{"the broker", serving.Broker, serving.CA, "asb.ns.svc", now, true},
		{"etcd by its full name", serving.Etcd, both, "asb-etcd.ns.svc.cluster.local", now, true},
		{"a client", client.Broker, both, "", now, true},
		{"a slow clock", client.Broker, client.CA, "", now.Add(-10 * time.Minute), true},
		{"another name", serving.Etcd, serving.CA, "asb.ns.svc", now, false},
		{"another CA", serving.Broker, client.CA, "asb.ns.svc", now, false},
		{"a server as a client", serving.Broker, both, "", now, false},
		{"another key", Pair{serving.Broker.Cert, serving.Etcd.Key}, serving.CA, "asb.ns.svc", now, false},
		{"expired", client.Broker, client.CA, "", now.AddDate(3, 0, 0), false},
	} {
		if _, err := c.pair.Verify(c.ca, c.host, c.at); (err == nil) != c.ok {
			t.Errorf("%s: got %v", c.name, err)
		}
	}
}

func TestReadDirAsPeopleSaveFiles(t *testing.T) {
	client, err := NewClient(time.Now())
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	for name, text := range map[string]string{
		"cert.pem":   string(client.Broker.Key) + string(client.CA),
		"client.pem": "Certificate:\n    Data: as openssl x509 -text prints\n" + strings.TrimSpace(string(client.Broker.Cert)),
		"client.key": "\ufeff" + strings.ReplaceAll(string(client.Broker.Key), "\n", "\r\n"),
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	got, err := ReadDir(dir)
	if diff := cmp.Diff(Set{Client: client}, got); err != nil || diff != "" {
		t.Error(err, diff)
	}

	if err := os.WriteFile(filepath.Join(dir, "asb.pem"), []byte("DER"), 0o600); err != nil {
		t.Fatal(err)
	}
	_, err = ReadDir(dir)
	if err == nil || !strings.Contains(err.Error(), "serving-ca.pem") || !strings.Contains(err.Error(), "asb.pem holds nothing in PEM form") {
		t.Errorf("half a serving chain: got %v", err)
	}
}
