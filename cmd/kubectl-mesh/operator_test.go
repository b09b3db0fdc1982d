package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

const operatorAccount = "system:serviceaccount:istio-operator:istio-operator"

var (
	istioOperators = schema.GroupVersionResource{Group: "install.istio.io", Version: "v1alpha1", Resource: "istiooperators"}
	controlPlanes  = schema.GroupVersionResource{Group: "istio.openshift.com", Version: "v1alpha3", Resource: "controlplanes"}
	finalizers     = map[string]string{"IstioOperator": "istio-finalizer.install.istio.io", "ControlPlane": "istio-operator-ControlPlane"}
)

// operatorStandIn plays both operators, whose images cannot run in a test. It has only the rights of the
// operator's account, and acts only while an operator pod is ready. Like the real ones, it puts a finalizer on
// each resource, reports a status, and deletes the control plane's workloads along with the resource.
type operatorStandIn struct {
	client  kubernetes.Interface
	dynamic dynamic.Interface
}

func startOperator(config *rest.Config) (stop func()) {
	config = rest.CopyConfig(config)
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	o := operatorStandIn{kubernetes.NewForConfigOrDie(config), dynamic.NewForConfigOrDie(config)}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { wait.UntilWithContext(ctx, o.round, 150*time.Millisecond) })
	return func() { cancel(); running.Wait() }
}

// round ignores errors, as the next one tries again.
func (o operatorStandIn) round(ctx context.Context) {
	pods, _ := o.client.CoreV1().Pods("").List(ctx, metav1.ListOptions{LabelSelector: "name=istio-operator"})
	for _, pod := range pods.Items {
		if !slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue }) {
			continue
		}
		resource := istioOperators
		if slices.Contains(pod.Spec.Containers[0].Command, "istio-operator") {
			resource = controlPlanes
		}
		list, err := o.dynamic.Resource(resource).List(ctx, metav1.ListOptions{})
		if err != nil {
			return
		}
		for _, item := range list.Items {
			if !strings.HasPrefix(item.GetName(), "installed-state") {
				o.reconcile(ctx, o.dynamic.Resource(resource).Namespace(item.GetNamespace()), &item)
			}
		}
	}
}

func (o operatorStandIn) reconcile(ctx context.Context, client dynamic.ResourceInterface, item *unstructured.Unstructured) {
	apps, finalizer := o.client.AppsV1(), finalizers[item.GetKind()]
	held := slices.Contains(item.GetFinalizers(), finalizer)
	owned := metav1.ListOptions{LabelSelector: "istio"}
	reported, _, _ := unstructured.NestedInt64(item.Object, "status", "observedGeneration")
	switch {
	case item.GetDeletionTimestamp() != nil:
		if held && apps.Deployments(item.GetNamespace()).DeleteCollection(ctx, metav1.DeleteOptions{}, owned) == nil &&
			apps.StatefulSets(item.GetNamespace()).DeleteCollection(ctx, metav1.DeleteOptions{}, owned) == nil {
			item.SetFinalizers(slices.DeleteFunc(item.GetFinalizers(), func(f string) bool { return f == finalizer }))
			_, _ = client.Update(ctx, item, metav1.UpdateOptions{})
		}
	case !held:
		item.SetFinalizers(append(item.GetFinalizers(), finalizer))
		_, _ = client.Update(ctx, item, metav1.UpdateOptions{})
	case reported != item.GetGeneration():
		status := map[string]any{"observedGeneration": item.GetGeneration(), "status": "HEALTHY"}
		if profile, _, _ := unstructured.NestedString(item.Object, "spec", "profile"); profile == "unheard-of" {
			status["status"] = "ERROR"
			status["componentStatus"] = map[string]any{"Pilot": map[string]any{"status": "ERROR", "error": fmt.Sprintf("no profile %s", profile)}}
		}
		if item.GetKind() == "ControlPlane" {
			o.makeTracing(ctx, item)
			status["conditions"] = []any{map[string]any{"type": "Installed", "status": "True"}}
		}
		item.Object["status"] = status
		_, _ = client.UpdateStatus(ctx, item, metav1.UpdateOptions{})
	}
}

func (o operatorStandIn) makeTracing(ctx context.Context, item *unstructured.Unstructured) {
	if enabled, given, _ := unstructured.NestedBool(item.Object, "spec", "istio", "tracing", "enabled"); given && !enabled {
		return
	}
	parts := func(name string) (metav1.ObjectMeta, *metav1.LabelSelector, corev1.PodTemplateSpec) {
		labels := map[string]string{"istio": name}
		return metav1.ObjectMeta{Name: name, Labels: labels}, &metav1.LabelSelector{MatchLabels: labels}, corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: labels},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: name, Image: name}}},
		}
	}
	apps := o.client.AppsV1()
	meta, selector, template := parts("elasticsearch")
	_, _ = apps.StatefulSets(item.GetNamespace()).Create(ctx, &appsv1.StatefulSet{
		ObjectMeta: meta, Spec: appsv1.StatefulSetSpec{Selector: selector, Template: template},
	}, metav1.CreateOptions{})
	// Two, where the Ansible role took only one for ready.
	meta, selector, template = parts("jaeger-collector")
	_, _ = apps.Deployments(item.GetNamespace()).Create(ctx, &appsv1.Deployment{
		ObjectMeta: meta, Spec: appsv1.DeploymentSpec{Replicas: new(int32(2)), Selector: selector, Template: template},
	}, metav1.CreateOptions{})
}
