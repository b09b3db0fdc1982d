package survey

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/clusterkit/clusterkit/kube"
	"github.com/clusterkit/clusterkit/plugins/mesh/internal/values"
)

// uninjectable are the namespaces that istiod passes over, whatever their labels.
var uninjectable = []string{"kube-system", "kube-public", "kube-node-lease", "local-path-storage"}

// ProbeNamespace returns a namespace whose labels leave the choice of revision to
// the pod: preferred, if it is one. Failing that, it takes one that the default revision injects.
func (s *Survey) ProbeNamespace(preferred string) string {
	candidates := []string{preferred, metav1.NamespaceDefault}
	for _, namespace := range s.Namespaces {
		if namespace.DeletionTimestamp == nil && !slices.Contains(uninjectable, namespace.Name) {
			candidates = append(candidates, namespace.Name)
		}
	}
	const anyRevision = "*"
	for _, wanted := range []string{anyRevision, values.DefaultRevision} {
		for _, name := range candidates {
			if Selected(s.Namespace(name), map[string]string{RevisionLabel: anyRevision}) == wanted {
				return name
			}
		}
	}
	return preferred
}

// Probe submits a gateway's pod as a dry run, asking for a tag or revision by
// name, and fails unless it comes back injected by revision.
func Probe(ctx context.Context, c *kube.Cluster, namespace, name, revision string) error {
	// The pod is small and unprivileged, so that quotas and Pod Security let it through.
	little := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("10m"), corev1.ResourceMemory: resource.MustParse("32Mi")}
	pod, err := c.Client.CoreV1().Pods(namespace).Create(ctx, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			GenerateName: "kubectl-mesh-probe-",
			Labels:       map[string]string{injectLabel: "true", RevisionLabel: name},
			Annotations:  map[string]string{"inject.istio.io/templates": "gateway"},
		},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{
			Name: proxyContainer, Image: placeholderImage,
			Resources: corev1.ResourceRequirements{Requests: little, Limits: little},
			SecurityContext: &corev1.SecurityContext{
				RunAsNonRoot: new(true), AllowPrivilegeEscalation: new(false),
				Capabilities:   &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
				SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
			},
		}}},
	}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	switch {
	case err != nil:
		return fmt.Errorf("a dry-run pod was refused: %w", err)
	case proxyImage(pod) == placeholderImage:
		return errors.New("a dry-run pod in " + namespace + " came back with no proxy")
	case injectedBy(pod) != revision:
		return fmt.Errorf("a dry-run pod in %s was injected by revision %s, not %s", namespace, injectedBy(pod), revision)
	}
	return nil
}
