package objects

import (
	"encoding/base64"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterkit/clusterkit/kube"
)

const storageGroup = "automationbroker.io"

// StoredKinds are the custom resources of CRD storage.
var StoredKinds = []string{"Bundle", "BundleInstance", "BundleBinding"}

func plural(kind string) string { return strings.ToLower(kind) + "s" }

// definitions have no schema, because each release of the broker stores other fields.
func definitions() []kube.Object {
	var objects []kube.Object
	for _, kind := range StoredKinds {
		ref := kube.Ref{APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition", Name: plural(kind) + "." + storageGroup}
		objects = append(objects, kept(custom(ref, fields{
			"group": storageGroup,
			"scope": "Namespaced",
			"names": fields{"kind": kind, "plural": plural(kind), "singular": strings.ToLower(kind)},
			"versions": []any{fields{
				"name": "v1alpha1", "served": true, "storage": true,
				"schema": fields{"openAPIV3Schema": fields{"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
			}},
		})))
	}
	return objects
}

func (s Spec) route() kube.Object {
	route := custom(kube.Ref{APIVersion: "route.openshift.io/v1", Kind: "Route", Namespace: s.Namespace, Name: "asb-1338"}, fields{
		"to":   fields{"kind": "Service", "name": Broker},
		"port": fields{"targetPort": int64(BrokerPort)},
		"tls":  fields{"termination": "reencrypt"},
	})
	route.SetLabels(brokerPod.labels())
	route.Ready = kube.Exists
	return route
}

// RegistrationRef is the broker's entry in Service Catalog.
var RegistrationRef = kube.Ref{APIVersion: CatalogAPI, Kind: "ClusterServiceBroker", Name: Registration}

// RegistrationObject tells Service Catalog of the broker.
func (s Spec) RegistrationObject() kube.Object {
	registration := custom(RegistrationRef, fields{
		"url":      s.URL(),
		"caBundle": base64.StdEncoding.EncodeToString(s.Certs.Serving.CA),
		"authInfo": fields{"bearer": fields{"secretRef": fields{"name": Client, "namespace": s.Namespace}}},
	})
	registration.Ready = RegistrationState
	return registration
}

// RegistrationState says whether Service Catalog has fetched the catalog.
func RegistrationState(live *unstructured.Unstructured) kube.State {
	state := kube.State{Message: "Service Catalog has not fetched the catalog; is its controller running?"}
	reconciled, _, _ := unstructured.NestedInt64(live.Object, "status", "reconciledGeneration")
	conditions, _, _ := unstructured.NestedSlice(live.Object, "status", "conditions")
	for _, item := range conditions {
		condition, _ := item.(fields)
		holds, message := condition["status"] == "True", fmt.Sprintf("%v: %v", condition["reason"], condition["message"])
		// Conditions from before the latest change say nothing of it.
		current := reconciled >= live.GetGeneration()
		switch {
		case condition["type"] == "Failed" && holds:
			return kube.State{Failed: current, Message: message}
		case condition["type"] == "Ready" && !holds:
			state.Message = message
		case condition["type"] == "Ready" && current:
			state = kube.State{Ready: true, Message: "Service Catalog has fetched the catalog"}
		}
	}
	return state
}
