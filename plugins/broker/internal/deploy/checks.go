package deploy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/clusterkit/clusterkit/kube"
	"github.com/clusterkit/clusterkit/plugins/broker/internal/objects"
	"github.com/clusterkit/clusterkit/plugins/broker/internal/settings"
)

var (
	// oldestKubernetes is the first with server-side apply and startup probes on by default.
	oldestKubernetes = version.MajorMinor(1, 18)
	// betaAPIsRemoved is the release that stopped serving what the broker and Service Catalog use.
	betaAPIsRemoved = version.MajorMinor(1, 22)
)

func (r *rollout) checks(register *bool) []kube.Check {
	checks := []kube.Check{
		{
			ID: "kubernetes-version", Severity: kube.Fatal, Run: r.checkVersion,
			Summary: "Kubernetes is " + oldestKubernetes.String() + " or later",
			Remedy:  "upgrade the cluster",
		},
		{
			ID: "bundles", Severity: kube.Advisory, Run: r.checkBundles,
			Summary: "the cluster serves the APIs that the upstream broker uses",
			Remedy:  "use Kubernetes 1.21 or earlier, or an --image built against rbac/v1",
		},
		{
			ID: "storage-change", Severity: kube.Fatal, Run: r.checkStorageChange,
			Summary: "no instance is stranded by a change of storage",
			Remedy:  "deprovision them first, or keep the present --storage",
		},
		{
			ID: "certificates", Severity: kube.Advisory, Run: r.checkCertificates,
			Summary: "no installed certificate is broken or about to expire",
			Remedy:  "install replaces what is broken, and 'kubectl broker rotate-certs' renews everything",
		},
	}
	if r.spec.UsesEtcd() {
		checks = append(checks, kube.Check{
			ID: "storage-class", Severity: kube.Fatal, Run: r.checkStorageClass,
			Summary: "etcd's claim can get a volume",
			Remedy:  "name a class with --storage-class, make a PersistentVolume, or use --storage crd, which needs no volume",
		})
	}
	if register == nil || *register {
		checks = append(checks, r.catalogCheck(register != nil))
	}
	return checks
}

func (r *rollout) checkVersion(context.Context) error {
	if !r.Version.AtLeast(oldestKubernetes) {
		return fmt.Errorf("the cluster runs Kubernetes %s, and the installer needs %s or later", r.Version, oldestKubernetes)
	}
	return nil
}

func (r *rollout) checkBundles(context.Context) error {
	if !r.Version.AtLeast(betaAPIsRemoved) {
		return nil
	}
	consequence := "cannot run bundles"
	if !r.spec.Release.ChecksUserAccess() && !r.spec.Behaviour.AutoEscalate {
		consequence = "cannot run bundles, and broker " + string(r.spec.Release) + " exits at start-up"
	}
	return fmt.Errorf("on Kubernetes %s and later the upstream image %s: it needs rbac.authorization.k8s.io/v1beta1", betaAPIsRemoved, consequence)
}

func (r *rollout) catalogCheck(required bool) kube.Check {
	check := kube.Check{
		ID: "catalog-api", Severity: kube.Advisory,
		Summary: "Service Catalog's API is served",
		Remedy:  "'kubectl broker catalog' and 'provision' work without it, and --register=false stops asking for it",
	}
	// A catalog that is merely down must not cost the broker its registration.
	if required || r.catalogErr != nil && r.registered() {
		check.Severity, check.Remedy = kube.Fatal, "install or repair Service Catalog, or leave out --register"
	}
	check.Run = func(context.Context) error {
		switch {
		case r.catalogErr != nil:
			return fmt.Errorf("the broker is not registered, because %s does not answer: %w", objects.CatalogAPI, r.catalogErr)
		case r.hasCatalog:
			return nil
		case r.Version.AtLeast(betaAPIsRemoved):
			return fmt.Errorf("the broker is not registered, because the cluster does not serve %s (Service Catalog's last release needs Kubernetes 1.21 or earlier)", objects.CatalogAPI)
		default:
			return fmt.Errorf("the broker is not registered, because the cluster does not serve %s", objects.CatalogAPI)
		}
	}
	return check
}

// storage is what the broker here has been using, or nothing if there was none.
func (s *site) storage() string {
	switch {
	case s.recorded != nil:
		return s.recorded.Storage.Type
	case s.live[objects.Claim] != nil:
		return settings.Etcd
	default:
		return ""
	}
}

func (r *rollout) checkStorageChange(ctx context.Context) error {
	before := r.storage()
	if before == "" || before == r.spec.Storage.Type {
		return nil
	}
	names, err := r.instances(ctx)
	if err == nil && len(names) > 0 {
		err = fmt.Errorf("the broker would forget the instances that it keeps in %s: %s", before, someOf(names))
	}
	return err
}

func (r *rollout) checkCertificates(context.Context) error {
	if r.storage() == "" {
		return nil
	}
	now, live := time.Now(), r.certs()
	certs := examineServing(r.spec, live.Serving, now)
	// One that has yet to be made is not broken.
	certs = slices.DeleteFunc(append(certs, examineClient(r.spec, live.Client, now)...), func(c Certificate) bool { return r.live[c.Name] == nil })
	if r.onOpenShift() && live.Serving.CA == nil {
		certs = slices.DeleteFunc(certs, func(c Certificate) bool { return c.Name != objects.ClientSecret })
	}
	all := []error{problems(certs), r.caBundleProblem(now)}
	for _, cert := range certs {
		if cert.Problem == "" && cert.Expires.Sub(now) < renewWithin {
			all = append(all, fmt.Errorf("%s expires on %s", cert.Name, cert.Expires.Format(time.DateOnly)))
		}
	}
	return errors.Join(all...)
}

func (r *rollout) checkStorageClass(ctx context.Context) error {
	wanted := r.spec.Storage.Class
	if claim := r.live[objects.Claim]; claim != nil {
		has := text(claim, "spec", "storageClassName")
		bound := text(claim, "status", "phase") == string(corev1.ClaimBound)
		if wanted != "" && wanted != has && (has != "" || bound) {
			return fmt.Errorf("claim %s has class %q, which cannot be changed; 'kubectl broker uninstall --delete-data' deletes it", objects.Claim, has)
		}
		if bound {
			return nil
		}
		if has != "" {
			wanted = has
		}
	}
	classes, err := r.Client.StorageV1().StorageClasses().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	var names []string
	for _, class := range classes.Items {
		if class.Name == wanted || wanted == "" && isDefault(class) {
			return nil
		}
		names = append(names, class.Name)
	}
	if found, err := r.hasVolume(ctx, wanted); found || err != nil {
		return err
	}
	problem := "there is no default storage class and no free volume"
	if wanted != "" {
		problem = fmt.Sprintf("there is no storage class %q and no free volume of that class", wanted)
	}
	if len(names) > 0 {
		problem += " (the classes are " + someOf(names) + ")"
	}
	return errors.New(problem + ", so etcd's claim would stay Pending")
}

func isDefault(class storagev1.StorageClass) bool {
	return class.Annotations["storageclass.kubernetes.io/is-default-class"] == "true" ||
		class.Annotations["storageclass.beta.kubernetes.io/is-default-class"] == "true"
}

// hasVolume looks for one that was made by hand, and that the claim would bind.
func (r *rollout) hasVolume(ctx context.Context, class string) (bool, error) {
	size, err := resource.ParseQuantity(r.spec.Storage.Size)
	if err != nil {
		return false, err
	}
	volumes, err := r.Client.CoreV1().PersistentVolumes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return false, err
	}
	return slices.ContainsFunc(volumes.Items, func(volume corev1.PersistentVolume) bool {
		spec, holder := volume.Spec, volume.Spec.ClaimRef
		free := holder == nil ||
			holder.Namespace == r.namespace && holder.Name == objects.Claim && volume.Status.Phase != corev1.VolumeReleased
		return free && spec.StorageClassName == class && spec.Capacity.Storage().Cmp(size) >= 0 &&
			slices.Contains(spec.AccessModes, corev1.ReadWriteOnce)
	}), nil
}
