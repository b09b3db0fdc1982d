package survey

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

func TestTheProbeGoesWhereARealIstiodWouldInjectIt(t *testing.T) {
	for _, test := range []struct{ system, usual, shop, want string }{
		{"", "", "", "istio-system"},
		{"istio-injection=disabled", "", "", "default"},
		{"istio.io/rev=blue", "istio-injection=enabled", "", "shop"},
		{"istio-injection=disabled", "istio.io/rev=blue", "istio-injection=enabled", "shop"},
	} {
		var s Survey
		for _, namespace := range [][2]string{{"default", test.usual}, {"istio-system", test.system}, {"kube-node-lease", ""}, {"shop", test.shop}} {
			set, err := labels.ConvertSelectorToLabelsMap(namespace[1])
			if err != nil {
				t.Fatal(err)
			}
			s.Namespaces = append(s.Namespaces, corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace[0], Labels: set}})
		}
		if got := s.ProbeNamespace("istio-system"); got != test.want {
			t.Errorf("%+v: got %s", test, got)
		}
	}
}
