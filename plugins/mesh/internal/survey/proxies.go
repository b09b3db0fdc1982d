package survey

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"

	"github.com/clusterkit/clusterkit/plugins/mesh/internal/values"
)

const (
	proxyContainer   = "istio-proxy"
	statusAnnotation = "sidecar.istio.io/status"
	// placeholderImage is what a gateway has until the injector replaces it.
	placeholderImage = "auto"
	podsPerPage      = 250
)

// Proxies are the pods of one workload that have the same proxy.
type Proxies struct {
	Namespace string `json:"namespace"`
	// Workload is KIND/NAME, as kubectl takes it.
	Workload string `json:"workload"`
	Pods     int    `json:"pods"`
	// Revision injected the pods. It is empty if none has.
	Revision string `json:"revision,omitempty"`
	Image    string `json:"image,omitempty"`
	// Reason says why they need a restart. It is empty if they do not.
	Reason string `json:"reason,omitempty"`
}

func (p Proxies) String() string { return p.Workload + " in " + p.Namespace }

// Uninjected is true of gateway pods that were made while no injector served them.
func (p Proxies) Uninjected() bool { return p.Image == placeholderImage }

// Proxies returns the pods that have a proxy or should have one, by workload.
// It reads whole pods, as a proxy's version is only in its image, but keeps just a page of them at a time.
func (s *Survey) Proxies(ctx context.Context) ([]Proxies, error) {
	namespaces := map[string]map[string]string{}
	for _, namespace := range s.Namespaces {
		namespaces[namespace.Name] = namespace.Labels
	}
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return s.cluster.Client.CoreV1().Pods("").List(ctx, options)
	})
	pages.PageSize, pages.PageBufferSize = podsPerPage, 0
	counts := map[Proxies]int{}
	running := metav1.ListOptions{FieldSelector: "status.phase!=Succeeded,status.phase!=Failed"}
	err := pages.EachListItem(ctx, running, func(item runtime.Object) error {
		pod := item.(*corev1.Pod)
		if proxy := s.judge(pod, namespaces[pod.Namespace]); pod.DeletionTimestamp == nil && (proxy.Image != "" || proxy.Reason != "") {
			counts[proxy]++
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("listing pods: %w", err)
	}
	all := slices.SortedFunc(maps.Keys(counts), func(a, b Proxies) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Workload, b.Workload),
			cmp.Compare(a.Revision, b.Revision), cmp.Compare(a.Image, b.Image), cmp.Compare(a.Reason, b.Reason))
	})
	for i, proxy := range all {
		all[i].Pods = counts[proxy]
	}
	return all, nil
}

// judge compares a pod's proxy with the one that a new pod would get.
func (s *Survey) judge(pod *corev1.Pod, namespace map[string]string) Proxies {
	proxy := Proxies{Namespace: pod.Namespace, Workload: workloadOf(pod), Image: proxyImage(pod)}
	if proxy.Image != "" && !proxy.Uninjected() {
		proxy.Revision = injectedBy(pod)
	}
	selected := Selected(namespace, pod.Labels)
	if pod.Spec.HostNetwork || pod.Annotations[injectLabel] == "false" {
		selected = ""
	}
	// A pod that no label selects was given its proxy by hand or by istiod, and stays with its revision.
	revision := proxy.Revision
	if selected != "" {
		revision = s.Resolve(selected)
	}
	plane, exists := s.Plane(revision)
	have, want := ImageVersion(proxy.Image), ""
	if exists {
		want = ImageVersion(plane.Image())
	}
	switch {
	case proxy.Uninjected():
		proxy.Reason = "was never injected"
	case !exists && proxy.Image != "":
		if _, running := s.Plane(proxy.Revision); !running && len(s.Planes) > 0 {
			proxy.Reason = "its revision, " + proxy.Revision + ", has gone"
		}
	case !exists:
	case proxy.Image == "":
		proxy.Reason = "has no proxy yet"
	case proxy.Revision != plane.Revision():
		proxy.Reason = fmt.Sprintf("uses revision %s, not %s", proxy.Revision, plane.Revision())
	case have != "" && want != "" && have != want:
		proxy.Reason = fmt.Sprintf("runs %s, not %s", have, want)
	}
	return proxy
}

func proxyImage(pod *corev1.Pod) string {
	for _, containers := range [][]corev1.Container{pod.Spec.Containers, pod.Spec.InitContainers} {
		for i := range containers {
			// ztunnel's container has the same name, but it is a component of its own.
			if containers[i].Name == proxyContainer && pod.Labels["app"] != "ztunnel" {
				return containers[i].Image
			}
		}
	}
	return ""
}

func injectedBy(pod *corev1.Pod) string {
	var status struct{ Revision string }
	// Old injectors name no revision here, or write no JSON.
	_ = json.Unmarshal([]byte(pod.Annotations[statusAnnotation]), &status)
	return cmp.Or(status.Revision, pod.Annotations[RevisionLabel], pod.Labels[RevisionLabel], values.DefaultRevision)
}

// workloadOf needs no request: a Deployment names its ReplicaSets after itself and their hash.
func workloadOf(pod *corev1.Pod) string {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil {
		return "pod/" + pod.Name
	}
	if name, ok := strings.CutSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]); ok && owner.Kind == "ReplicaSet" {
		return "deployment/" + name
	}
	return strings.ToLower(owner.Kind) + "/" + owner.Name
}
