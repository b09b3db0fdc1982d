package kubetest_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/clusterkit/clusterkit/kube/kubetest"
)

func TestCopiesArePodsOfTheirOwn(t *testing.T) {
	cluster := kubetest.Shared(t, kubetest.Current)
	pods := cluster.Client.CoreV1().Pods(metav1.NamespaceDefault)
	pod, err := pods.Create(t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "first"},
		Spec:       corev1.PodSpec{NodeName: "elsewhere", Containers: []corev1.Container{{Name: "shop", Image: "shop:1"}}},
	}, metav1.CreateOptions{})
	if err != nil {
		t.Fatal(err)
	}
	var names []string
	for n := range 60 {
		names = append(names, fmt.Sprint("copy-", n))
	}
	cluster.CopyPod(t, pod, names)
	list, err := pods.List(t.Context(), metav1.ListOptions{})
	if err != nil {
		t.Fatal(err)
	}
	whole := map[types.UID]bool{}
	for _, found := range list.Items {
		if found.Spec.Containers[0].Image == "shop:1" && len(found.ManagedFields) > 0 {
			whole[found.UID] = true
		}
	}
	if len(whole) != len(names)+1 {
		t.Errorf("%d of %d pods are whole and distinct, want %d", len(whole), len(list.Items), len(names)+1)
	}
}
