package values

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Translate turns an IstioOperator object into values by component. Each field
// is taken out of a copy as it is translated, and the error names all that are left.
func Translate(object Tree) (Tree, error) {
	if kind := object["kind"]; kind != "IstioOperator" {
		return nil, fmt.Errorf("holds a %v; only IstioOperator objects and values by component can be read", kind)
	}
	if version := Get[string](object, "apiVersion"); version != "" && version != "install.istio.io/v1alpha1" {
		return nil, fmt.Errorf("apiVersion is %s, but only install.istio.io/v1alpha1 can be read", version)
	}
	for _, key := range sortedKeys(object) {
		_, isTree := object[key].(Tree)
		if !slices.Contains([]string{"apiVersion", "kind", "metadata", "spec", "status"}, key) || key == "spec" && !isTree && object[key] != nil {
			return nil, fmt.Errorf("%s is out of place: an IstioOperator's settings are keys under spec", key)
		}
	}
	return translateSpec(Get[Tree](object, "spec"), "spec.")
}

// moves maps a field's old path to its new ones, which are separated by spaces.
type moves [][2]string

func (m moves) apply(from, to Tree) {
	for _, move := range m {
		value, _ := Take(from, move[0])
		if value == nil || value == "" {
			continue
		}
		for path := range strings.FieldsSeq(move[1]) {
			merged := clone(value)
			if branch, ok := value.(Tree); ok {
				merged = Merge(Get[Tree](to, path), branch)
			}
			Set(to, path, merged)
		}
	}
}

// same makes moves for fields that keep their names under a new parent.
func same(from, to string, keys ...string) moves {
	var m moves
	for _, key := range keys {
		m = append(m, [2]string{from + key, to + key})
	}
	return m
}

const everyCompatibilityVersion = "istiod.compatibilityVersion cni.compatibilityVersion ztunnel.compatibilityVersion"

// A later move wins, which gives istioctl's precedence: values, then spec, then components.
var specMoves = slices.Concat(
	moves{
		{"values.global", "global"}, {"values.pilot", "istiod"}, {"values.cni", "cni"}, {"values.ztunnel", "ztunnel"},
		{"values.base", "base.base istiod.base"}, {"values.experimental", "base.experimental istiod.experimental"},
		{"values.defaultRevision", "base.defaultRevision"}, {"values.platform", "global.platform"},
		{"values.revision", "revision"}, {"values.profile", "profile"}, {"values.compatibilityVersion", everyCompatibilityVersion},
		{"values.istio_cni.enabled", "istiod.cni.enabled"},
	},
	same("values.", "istiod.", "meshConfig", "sidecarInjectorWebhook", "telemetry", "revisionTags", "istiodRemote",
		"ownerName", "gatewayClasses", "gateways.securityContext", "gateways.seccompProfile"),
	moves{
		{"hub", "global.hub"}, {"tag", "global.tag"}, {"namespace", "namespace"}, {"revision", "revision"}, {"profile", "profile"},
		{"meshConfig", "istiod.meshConfig"}, {"compatibilityVersion", everyCompatibilityVersion},
	},
	same("components.pilot.", "istiod.", "hub", "tag"),
	same("components.pilot.k8s.", "istiod.", "affinity", "nodeSelector", "podAnnotations", "replicaCount", "resources",
		"serviceAnnotations", "tolerations", "volumeMounts", "volumes"),
	same("components.pilot.k8s.podDisruptionBudget.", "istiod.pdb.", "minAvailable", "maxUnavailable", "unhealthyPodEvictionPolicy"),
	moves{
		{"components.pilot.k8s.priorityClassName", "istiod.global.priorityClassName"},
		{"components.pilot.k8s.hpaSpec.minReplicas", "istiod.autoscaleMin"},
		{"components.pilot.k8s.hpaSpec.maxReplicas", "istiod.autoscaleMax"},
		{"components.pilot.k8s.hpaSpec.behavior", "istiod.autoscaleBehavior"},
		{"components.pilot.k8s.strategy.rollingUpdate.maxSurge", "istiod.rollingMaxSurge"},
		{"components.pilot.k8s.strategy.rollingUpdate.maxUnavailable", "istiod.rollingMaxUnavailable"},
		{"components.cni.k8s.imagePullPolicy", "cni.pullPolicy"},
	},
	same("components.cni.", "cni.", "enabled", "namespace", "hub", "tag"),
	same("components.cni.k8s.", "cni.", "affinity", "podAnnotations", "resources", "tolerations"),
	same("components.ztunnel.", "ztunnel.", "enabled", "namespace", "hub", "tag"),
	same("components.ztunnel.k8s.", "ztunnel.", "affinity", "imagePullPolicy", "nodeSelector", "podAnnotations",
		"resources", "tolerations", "volumeMounts", "volumes"),
)

func translateSpec(given Tree, prefix string) (Tree, error) {
	// Checked before the copy, which would turn the number 1.0 into 1.
	if err := checkTypes(Tree{"tag": given["tag"], "revision": given["revision"], "global": Get[Tree](given, "values.global")}); err != nil {
		return nil, err
	}
	spec, out := Merge(given), Tree{}
	if unvalidated, ok := spec["unvalidatedValues"].(Tree); ok {
		delete(spec, "unvalidatedValues")
		spec["values"] = Merge(unvalidated, Get[Tree](spec, "values"))
	}
	specMoves.apply(spec, out)
	translateProfile(out)
	for component, section := range map[string]string{"pilot": "istiod", "cni": "cni", "ztunnel": "ztunnel"} {
		if env := translateEnv(Get[Tree](spec, "components."+component+".k8s"), section == "istiod"); len(env) > 0 {
			out[section] = Merge(Get[Tree](out, section), env)
		}
	}
	translateMetrics(Get[Tree](spec, "components.pilot.k8s.hpaSpec"), out, "istiod.cpu.targetAverageUtilization", "istiod.memory.targetAverageUtilization")
	translateGateways(spec, out, "ingressGateways", Ingress)
	translateGateways(spec, out, "egressGateways", Egress)

	// These say what is so anyway.
	namespace := cmp.Or(Get[string](out, "namespace"), Get[string](out, "global.istioNamespace"), DefaultNamespace)
	for path, implied := range map[string]any{
		"components.base.enabled": true, "components.pilot.enabled": true, "components.istiodRemote.enabled": false,
		"components.pilot.namespace": namespace, "components.pilot.k8s.strategy.type": "RollingUpdate",
	} {
		if Get[any](spec, path) == implied {
			Take(spec, path)
		}
	}
	problems := []error{checkTypes(out)}
	if left := leaves(strings.TrimSuffix(prefix, "."), spec); len(left) > 0 {
		problems = append(problems, fmt.Errorf("these fields cannot be translated to Helm values; remove them, or set the charts' own values instead:\n  %s", strings.Join(left, "\n  ")))
	}
	return out, errors.Join(problems...)
}

// translateProfile splits istioctl's OpenShift profiles into a platform and a profile.
func translateProfile(out Tree) {
	if profile, ok := map[string]string{"openshift": "default", "openshift-ambient": "ambient"}[Get[string](out, "profile")]; ok {
		out["profile"] = profile
		Set(out, "global.platform", "openshift")
	}
}

// translateEnv turns a list of variables into the charts' env map and, where the chart has one, envVarFrom list.
func translateEnv(k8s Tree, hasEnvVarFrom bool) Tree {
	out := Tree{}
	consume(k8s, "env", func(variable Tree) {
		name, named := variable["name"].(string)
		_, indirect := variable["valueFrom"]
		switch {
		case !named || indirect && !hasEnvVarFrom:
			return
		case indirect:
			out["envVarFrom"] = append(Get[[]any](out, "envVarFrom"), Merge(variable))
		default:
			value := variable["value"]
			if value == nil {
				value = ""
			}
			out["env"] = Merge(Get[Tree](out, "env"), Tree{name: value})
		}
		delete(variable, "name")
		delete(variable, "value")
		delete(variable, "valueFrom")
	})
	return out
}

// translateMetrics keeps an autoscaler's CPU and memory targets, which are all that the charts offer.
func translateMetrics(hpa, out Tree, cpuPath, memoryPath string) {
	// The charts point the autoscaler at its own Deployment.
	delete(hpa, "scaleTargetRef")
	consume(hpa, "metrics", func(metric Tree) {
		path := map[string]string{"cpu": cpuPath, "memory": memoryPath}[Get[string](metric, "resource.name")]
		target := Get[int64](metric, "resource.target.averageUtilization") + Get[int64](metric, "resource.targetAverageUtilization")
		if path == "" || target == 0 {
			return
		}
		Set(out, path, target)
		clear(metric)
	})
}

// consume offers each item of a list to translate, which takes out what it uses.
func consume(parent Tree, key string, translate func(item Tree)) {
	for _, item := range Get[[]any](parent, key) {
		if tree, ok := item.(Tree); ok {
			translate(tree)
		}
	}
}

// leaves returns the path of everything in value that says something.
func leaves(path string, value any) []string {
	var paths []string
	switch value := value.(type) {
	case nil:
	case Tree:
		for _, key := range sortedKeys(value) {
			if overlays, _ := value[key].([]any); key == "overlays" && len(overlays) > 0 {
				paths = append(paths, path+".overlays")
				continue
			}
			paths = append(paths, leaves(strings.TrimPrefix(path+"."+key, "."), value[key])...)
		}
	case []any:
		for i, item := range value {
			paths = append(paths, leaves(fmt.Sprintf("%s[%d]", path, i), item)...)
		}
	default:
		paths = append(paths, path)
	}
	return paths
}
