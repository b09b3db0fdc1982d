package standin

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

const revisionLabel = "istio.io/rev"

// asIstiod names the field manager that the real one writes under.
var asIstiod = metav1.UpdateOptions{FieldManager: "pilot-discovery"}

// istiods returns the ready istiod pods.
func (n *Node) istiods() []*corev1.Pod {
	var found []*corev1.Pod
	for _, item := range n.pods.List() {
		pod := item.(*corev1.Pod)
		if pod.Labels["app"] != "istiod" && pod.Labels["istio"] != "pilot" || pod.DeletionTimestamp != nil {
			continue
		}
		if slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
		}) {
			found = append(found, pod)
		}
	}
	return found
}

func revisionOf(istiod *corev1.Pod) string {
	return cmp.Or(istiod.Labels[revisionLabel], "default")
}

// patchWebhooks gives the webhooks of each running revision their CA, and makes validation fail closed.
func (n *Node) patchWebhooks(ctx context.Context, _ string) error {
	running := map[string]bool{}
	for _, pod := range n.istiods() {
		running[revisionOf(pod)] = true
	}
	trust := func(config *registrationv1.WebhookClientConfig) (changed bool) {
		changed = !bytes.Equal(config.CABundle, n.Authority.Cert)
		config.CABundle = n.Authority.Cert
		return changed
	}
	api := n.Client.AdmissionregistrationV1()
	var errs []error
	for _, name := range n.mutating.ListKeys() {
		config, changed := cached[*registrationv1.MutatingWebhookConfiguration](n.mutating, name), false
		if config == nil || !running[config.Labels[revisionLabel]] {
			continue
		}
		for i := range config.Webhooks {
			changed = trust(&config.Webhooks[i].ClientConfig) || changed
		}
		if changed {
			_, err := api.MutatingWebhookConfigurations().Update(ctx, config, asIstiod)
			errs = append(errs, err)
		}
	}
	for _, name := range n.validating.ListKeys() {
		config, changed := cached[*registrationv1.ValidatingWebhookConfiguration](n.validating, name), false
		if config == nil || !running[config.Labels[revisionLabel]] {
			continue
		}
		for i := range config.Webhooks {
			webhook := &config.Webhooks[i]
			changed = trust(&webhook.ClientConfig) || *webhook.FailurePolicy != registrationv1.Fail || changed
			*webhook.FailurePolicy = registrationv1.Fail
		}
		if changed {
			_, err := api.ValidatingWebhookConfigurations().Update(ctx, config, asIstiod)
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// behind finds a ready istiod among the endpoints of the Service with a DNS name.
func (n *Node) behind(ctx context.Context, host string) (*corev1.Pod, error) {
	name, namespace, _ := strings.Cut(strings.TrimSuffix(host, ".svc"), ".")
	service, err := n.Client.CoreV1().Services(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	for _, pod := range n.istiods() {
		if pod.Namespace == namespace && labels.SelectorFromSet(service.Spec.Selector).Matches(labels.Set(pod.Labels)) {
			return pod, nil
		}
	}
	return nil, fmt.Errorf("no endpoints available for service %q", name)
}

// An admit function returns a JSON patch, or the reason for a refusal.
type admit func(ctx context.Context, istiod *corev1.Pod, request *admissionv1.AdmissionRequest) (patch []byte, err error)

func (n *Node) webhook(decide admit) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		istiod, err := n.behind(r.Context(), r.TLS.ServerName)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		var review admissionv1.AdmissionReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil || review.Request == nil {
			http.Error(w, "not an admission review", http.StatusBadRequest)
			return
		}
		patch, err := decide(r.Context(), istiod, review.Request)
		response := &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: err == nil}
		if err != nil {
			response.Result = &metav1.Status{Message: err.Error()}
		} else if patch != nil {
			response.Patch, response.PatchType = patch, new(admissionv1.PatchTypeJSONPatch)
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(admissionv1.AdmissionReview{TypeMeta: review.TypeMeta, Response: response})
	}
}

// validate knows one of istiod's rules: the one that istiod probes its own webhook with.
func validate(_ context.Context, _ *corev1.Pod, request *admissionv1.AdmissionRequest) ([]byte, error) {
	if request.Kind.Kind != "Gateway" {
		return nil, nil
	}
	var gateway struct {
		Spec struct{ Servers []json.RawMessage }
	}
	if err := json.Unmarshal(request.Object.Raw, &gateway); err != nil {
		return nil, err
	}
	if len(gateway.Spec.Servers) == 0 {
		return nil, errors.New("configuration is invalid: gateway must have at least one server")
	}
	return nil, nil
}
