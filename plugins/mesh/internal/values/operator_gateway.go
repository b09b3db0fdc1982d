package values

import (
	"slices"
	"strings"
)

// istioctl has gateway charts of its own, with other values than the gateway chart.
var (
	gatewayValueMoves = slices.Concat(
		same("", "", "enabled", "additionalContainers", "env", "labels", "nodeSelector", "podAnnotations", "replicaCount",
			"resources", "tolerations", "serviceAccount.annotations"),
		same("", "service.", "externalTrafficPolicy", "ipFamilies", "ipFamilyPolicy", "loadBalancerIP",
			"loadBalancerSourceRanges", "ports", "type"),
		moves{
			{"serviceAnnotations", "service.annotations"},
			{"autoscaleEnabled", "autoscaling.enabled"},
			{"autoscaleMin", "autoscaling.minReplicas"},
			{"autoscaleMax", "autoscaling.maxReplicas"},
			{"cpu.targetAverageUtilization", gatewayCPU},
			{"memory.targetAverageUtilization", gatewayMemory},
			{"rollingMaxSurge", "strategy.rollingUpdate.maxSurge"},
			{"rollingMaxUnavailable", "strategy.rollingUpdate.maxUnavailable"},
		},
	)
	gatewayComponentMoves = slices.Concat(
		same("", "", "enabled", "namespace"),
		same("k8s.", "", "affinity", "imagePullPolicy", "nodeSelector", "podAnnotations", "podDisruptionBudget",
			"priorityClassName", "readinessProbe", "replicaCount", "resources", "securityContext", "strategy",
			"tolerations", "volumeMounts", "volumes"),
		same("k8s.service.", "service.", "allocateLoadBalancerNodePorts", "clusterIP", "externalIPs", "externalTrafficPolicy",
			"healthCheckNodePort", "internalTrafficPolicy", "ipFamilies", "ipFamilyPolicy", "loadBalancerClass",
			"loadBalancerIP", "loadBalancerSourceRanges", "ports", "type"),
		moves{
			{"label", "labels"},
			{"k8s.serviceAnnotations", "service.annotations"},
			{"k8s.hpaSpec.minReplicas", "autoscaling.minReplicas"},
			{"k8s.hpaSpec.maxReplicas", "autoscaling.maxReplicas"},
			{"k8s.hpaSpec.behavior", "autoscaling.autoscaleBehavior"},
		},
	)
)

const (
	gatewayCPU    = "autoscaling.targetCPUUtilizationPercentage"
	gatewayMemory = "autoscaling.targetMemoryUtilizationPercentage"
)

// translateGateways handles one direction: its list of gateways, and the values that they share.
func translateGateways(spec, out Tree, list, standardName string) {
	shared, old := Tree{}, Get[Tree](spec, "values.gateways."+standardName)
	gatewayValueMoves.apply(old, shared)
	if old["name"] == standardName {
		delete(old, "name")
	}
	// The gateway chart always injects this template.
	if old["injectionTemplate"] == "gateway" {
		delete(old, "injectionTemplate")
	}
	add := func(name string, gateway Tree) {
		out["gateways"] = Merge(Get[Tree](out, "gateways"), Tree{name: Merge(istioctlGateway(name, standardName), shared, gateway)})
	}
	listed := false
	consume(Get[Tree](spec, "components"), list, func(component Tree) {
		name, ok := component["name"].(string)
		if !ok && component["name"] != nil {
			return
		}
		if name == "" {
			name = standardName
		}
		delete(component, "name")
		gateway := translateEnv(Get[Tree](component, "k8s"), true)
		translateMetrics(Get[Tree](component, "k8s.hpaSpec"), gateway, gatewayCPU, gatewayMemory)
		gatewayComponentMoves.apply(component, gateway)
		if name == standardName {
			listed = true
		}
		// Listing a gateway enables it, but for the one that istioctl's profiles turn off.
		if name != Egress {
			Default(gateway, "enabled", true)
		}
		add(name, gateway)
	})
	if !listed && len(shared) > 0 {
		add(standardName, nil)
	}
}

// istioctlGateway holds what istioctl gives a gateway and others rely on: the labels
// that Gateways select, the identity that policies name, and the ports.
func istioctlGateway(name, standardName string) Tree {
	port := func(name string, port, target int64) any {
		return Tree{"name": name, "port": port, "targetPort": target, "protocol": "TCP"}
	}
	service := Tree{"type": "ClusterIP", "ports": []any{port("http2", 80, 8080), port("https", 443, 8443)}}
	if standardName == Ingress {
		service = Tree{"ports": append([]any{port("status-port", 15021, 15021)}, Get[[]any](service, "ports")...)}
	}
	return Tree{
		"labels":         Tree{"app": standardName, "istio": strings.TrimPrefix(standardName, "istio-")},
		"serviceAccount": Tree{"name": name + "-service-account"},
		"service":        service,
	}
}
