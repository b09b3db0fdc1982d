package addons

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // so that a zone is judged alike on every machine

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/clusterkit/clusterkit/kube"
)

var kuredImage = imageSetting("kured", "ghcr.io/kubereboot/kured:1.23.0")

// kuredWindow are kured's own flags, behind the prefix "kured-".
var kuredWindow = []Setting{
	{Name: "kured-reboot-days", Usage: "the `DAYS` on which nodes may reboot", Default: "su,mo,tu,we,th,fr,sa", valid: validDays},
	{Name: "kured-start-time", Usage: "the `TIME` of day from which nodes may reboot", Default: "0:00", valid: validTime},
	{Name: "kured-end-time", Usage: "the `TIME` of day until which nodes may reboot", Default: "23:59:59", valid: validTime},
	{Name: "kured-time-zone", Usage: "the `ZONE` of those days and times", Default: "UTC", valid: validZone},
	{Name: "kured-period", Usage: "the `DURATION` between looks for a pending reboot", Default: "1h", valid: validPeriod},
}

var kured = addon{
	name: "kured", summary: "reboots nodes that have been patched, one at a time", system: true,
	settings: append([]Setting{kuredImage}, kuredWindow...),
	workload: func(_ context.Context, s site) (kube.Workload, error) {
		const name = "kured"
		// The lock that lets one node reboot at a time is an annotation on the DaemonSet.
		lock := rule("apps", []string{"daemonsets"}, "update")
		lock.ResourceNames = []string{name}
		objects := append(grant(name, name, s.account(name),
			rule("", []string{"nodes"}, "get", "patch"),
			rule("", []string{"pods"}, "list", "delete", "get"),
			rule("", []string{"pods/eviction"}, "create"),
			rule("apps", []string{"daemonsets"}, "get")),
			&corev1.ServiceAccount{ObjectMeta: s.meta(name)},
			&rbacv1.Role{ObjectMeta: s.meta(name), Rules: []rbacv1.PolicyRule{lock}},
			&rbacv1.RoleBinding{
				ObjectMeta: s.meta(name), Subjects: []rbacv1.Subject{s.account(name)},
				RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: name},
			},
			kuredDaemon(s, name))
		w := kube.Workload{Stages: stages(name, objects...)}
		if s.opts.Adopt {
			w.Stages[1].Before = func(ctx context.Context) error { return s.unmountTokenSecret(ctx, name) }
		}
		return w, nil
	},
}

// unmountTokenSecret frees a DaemonSet that Terraform made from its account's token Secret,
// which Kubernetes 1.24 and later do not make again. Applying leaves such additions in place.
func (s site) unmountTokenSecret(ctx context.Context, name string) error {
	daemons := s.Client.AppsV1().DaemonSets(s.namespace)
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		live, err := daemons.Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return nil
		}
		if err != nil {
			return err
		}
		pod := &live.Spec.Template.Spec
		i := slices.IndexFunc(pod.Volumes, func(v corev1.Volume) bool {
			return v.Secret != nil && strings.HasPrefix(v.Secret.SecretName, name+"-token-")
		})
		if i < 0 {
			return nil
		}
		for n, container := range pod.Containers {
			pod.Containers[n].VolumeMounts = slices.DeleteFunc(container.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == pod.Volumes[i].Name })
		}
		pod.Volumes = slices.Delete(pod.Volumes, i, i+1)
		_, err = daemons.Update(ctx, live, metav1.UpdateOptions{FieldManager: kube.FieldManager})
		return err
	})
}

func kuredDaemon(s site, name string) *appsv1.DaemonSet {
	args := []string{"--reboot-sentinel=/sentinel/reboot-required"}
	for _, setting := range kuredWindow {
		args = append(args, "--"+strings.TrimPrefix(setting.Name, "kured-")+"="+s.value(setting))
	}
	labels := map[string]string{"name": name} // upstream's selector, so that its DaemonSet can be adopted
	return &appsv1.DaemonSet{ObjectMeta: s.meta(name), Spec: appsv1.DaemonSetSpec{
		Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{
			ServiceAccountName: name, HostPID: true, NodeSelector: linuxOnly(),
			Tolerations: []corev1.Toleration{
				{Key: "node-role.kubernetes.io/control-plane", Effect: corev1.TaintEffectNoSchedule},
				{Key: "node-role.kubernetes.io/master", Effect: corev1.TaintEffectNoSchedule},
				{Key: "CriticalAddonsOnly", Operator: corev1.TolerationOpExists}, // AKS's system node pools
			},
			Volumes: []corev1.Volume{{Name: "sentinel", VolumeSource: corev1.VolumeSource{
				HostPath: &corev1.HostPathVolumeSource{Path: "/var/run", Type: new(corev1.HostPathDirectory)},
			}}},
			Containers: []corev1.Container{{
				Name: name, Image: s.value(kuredImage), Command: []string{"/usr/bin/kured"}, Args: args,
				Env: []corev1.EnvVar{{Name: "KURED_NODE_ID", ValueFrom: &corev1.EnvVarSource{
					FieldRef: &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: "spec.nodeName"},
				}}},
				Ports:           []corev1.ContainerPort{{Name: "metrics", ContainerPort: 8080, Protocol: corev1.ProtocolTCP}},
				VolumeMounts:    []corev1.VolumeMount{{Name: "sentinel", MountPath: "/sentinel", ReadOnly: true}},
				SecurityContext: &corev1.SecurityContext{Privileged: new(true), ReadOnlyRootFilesystem: new(true)},
			}},
		}},
	}}
}

func validDays(value string) error {
	var known []string
	for day := time.Sunday; day <= time.Saturday; day++ {
		name := strings.ToLower(day.String())
		known = append(known, name, name[:3], name[:2], string(rune('0'+day)))
	}
	for day := range strings.SplitSeq(strings.ToLower(value), ",") {
		if !slices.Contains(known, day) {
			return errors.New("want days with commas between them, such as sat,sun")
		}
	}
	return nil
}

func validTime(value string) error {
	for _, layout := range []string{"15:04", "15:04:05", "03:04pm", "15", "03pm", "3pm"} {
		if _, err := time.Parse(layout, value); err == nil {
			return nil
		}
	}
	return errors.New("want a time of day, such as 02:30 or 9pm")
}

func validZone(value string) error {
	if _, err := time.LoadLocation(value); err != nil {
		return errors.New("want a time zone, such as Europe/Paris")
	}
	return nil
}

func validPeriod(value string) error {
	if period, err := time.ParseDuration(value); err != nil || period <= 0 {
		return errors.New("want a positive duration, such as 30m")
	}
	return nil
}
