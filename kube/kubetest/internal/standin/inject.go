package standin

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const proxyName = "istio-proxy"

// inject adds the proxy to a pod, or gives a gateway's placeholder its image.
func (n *Node) inject(ctx context.Context, istiod *corev1.Pod, request *admissionv1.AdmissionRequest) ([]byte, error) {
	var pod corev1.Pod
	if err := json.Unmarshal(request.Object.Raw, &pod); err != nil {
		return nil, err
	}
	const optOut = "sidecar.istio.io/inject"
	if pod.Spec.HostNetwork || cmp.Or(pod.Labels[optOut], pod.Annotations[optOut]) == "false" {
		return nil, nil
	}
	image, err := n.proxyImage(ctx, istiod)
	if err != nil {
		return nil, err
	}
	status := struct {
		InitContainers []string `json:"initContainers"`
		Containers     []string `json:"containers"`
		Revision       string   `json:"revision"`
	}{Revision: revisionOf(istiod)}

	spec, proxy := &pod.Spec, corev1.Container{Name: proxyName, Image: image}
	isProxy := func(c corev1.Container) bool { return c.Name == proxyName }
	if i := slices.IndexFunc(spec.Containers, isProxy); i >= 0 {
		if spec.Containers[i].Image == "auto" {
			spec.Containers[i].Image = image
		}
		status.Containers = []string{proxyName}
	} else if n.NativeSidecars {
		proxy.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
		spec.InitContainers = append(slices.DeleteFunc(spec.InitContainers, isProxy), proxy)
		status.InitContainers = []string{proxyName}
	} else {
		spec.Containers = append(spec.Containers, proxy)
		status.Containers = []string{proxyName}
	}
	encoded, err := json.Marshal(status)
	if err != nil {
		return nil, err
	}
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, "sidecar.istio.io/status", string(encoded))
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, revisionLabel, status.Revision)
	metav1.SetMetaDataLabel(&pod.ObjectMeta, "service.istio.io/canonical-revision", "latest")
	if status.InitContainers != nil || len(spec.Containers) > 1 {
		metav1.SetMetaDataLabel(&pod.ObjectMeta, "security.istio.io/tlsMode", "istio")
	}

	type operation struct {
		Op    string `json:"op"`
		Path  string `json:"path"`
		Value any    `json:"value"`
	}
	return json.Marshal([]operation{{"add", "/metadata", pod.ObjectMeta}, {"add", "/spec", pod.Spec}})
}

// proxyImage reads the values that the istiod chart leaves for the injector.
func (n *Node) proxyImage(ctx context.Context, istiod *corev1.Pod) (string, error) {
	name := "istio-sidecar-injector"
	if revision := revisionOf(istiod); revision != "default" {
		name += "-" + revision
	}
	config, err := n.Client.CoreV1().ConfigMaps(istiod.Namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	var values struct {
		Global struct {
			Hub, Variant string
			Tag          json.RawMessage // a string or a number
			Proxy        struct{ Image string }
		}
	}
	if err := json.Unmarshal([]byte(config.Data["values"]), &values); err != nil {
		return "", fmt.Errorf("values in ConfigMap %s: %w", name, err)
	}
	global := values.Global
	if strings.Contains(global.Proxy.Image, "/") {
		return global.Proxy.Image, nil
	}
	image := global.Hub + "/" + global.Proxy.Image + ":" + strings.Trim(string(global.Tag), `"`)
	if global.Variant != "" {
		image += "-" + global.Variant
	}
	return image, nil
}
