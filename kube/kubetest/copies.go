package kubetest

import (
	"bytes"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/kubernetes/scheme"
)

// CopyPod fills the cluster with copies of a pod that the API server has returned, under other names.
// It writes to etcd in the server's own encoding, which spares thousands of admissions.
func (c *Cluster) CopyPod(t testing.TB, pod *corev1.Pod, names []string) {
	t.Helper()
	encoder := scheme.Codecs.EncoderForVersion(protobuf.NewSerializer(scheme.Scheme, scheme.Scheme), corev1.SchemeGroupVersion)
	pod = pod.DeepCopy()
	// A larger burst would overrun the watchers' buffers.
	for batch := range slices.Chunk(names, 50) {
		var puts []operation
		for _, name := range batch {
			pod.Name, pod.UID, pod.ResourceVersion = name, uuid.NewUUID(), ""
			var stored bytes.Buffer
			check(t, encoder.Encode(pod, &stored))
			puts = append(puts, operation{Put: &entry{Key: []byte("/registry/pods/" + pod.Namespace + "/" + name), Value: stored.Bytes()}})
		}
		_, err := c.storage.commit(t.Context(), puts)
		check(t, err)
	}
}
