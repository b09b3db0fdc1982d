package kubetest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// Access is one user's way into a cluster.
type Access struct {
	// Kubeconfig is the path of a file whose only context is "kubetest".
	Kubeconfig string
	Config     *rest.Config
	Client     kubernetes.Interface
	Dynamic    dynamic.Interface

	bin, dir string
}

func (c *Cluster) login(server, user string, groups ...string) (Access, error) {
	pair, err := c.authority.User(user, groups...)
	if err != nil {
		return Access{}, err
	}
	return c.connect(
		&clientcmdapi.Cluster{Server: server, CertificateAuthorityData: c.authority.Cert},
		&clientcmdapi.AuthInfo{ClientCertificateData: pair.Cert, ClientKeyData: pair.Key})
}

// connect returns another way into the same cluster.
func (a Access) connect(server *clientcmdapi.Cluster, user *clientcmdapi.AuthInfo) (Access, error) {
	const name = "kubetest"
	dir, err := os.MkdirTemp(a.dir, "access-")
	if err != nil {
		return Access{}, err
	}
	a.Kubeconfig = filepath.Join(dir, "kubeconfig")
	config := clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: server},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: user},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}
	if err := clientcmd.WriteToFile(config, a.Kubeconfig); err != nil {
		return Access{}, err
	}
	if a.Config, err = clientcmd.NewDefaultClientConfig(config, nil).ClientConfig(); err != nil {
		return Access{}, err
	}
	a.Config.QPS, a.Config.WarningHandler = -1, rest.NoWarnings{}
	if a.Client, err = kubernetes.NewForConfig(a.Config); err != nil {
		return Access{}, err
	}
	a.Dynamic, err = dynamic.NewForConfig(a.Config)
	return a, err
}

// Env returns the variables that give a program this access and the real kubectl and helm,
// and keep those two out of the user's own folders.
func (a Access) Env() []string {
	home := filepath.Dir(a.Kubeconfig)
	return []string{
		"KUBECONFIG=" + a.Kubeconfig,
		"PATH=" + a.bin + string(os.PathListSeparator) + os.Getenv("PATH"),
		"KUBECACHEDIR=" + filepath.Join(home, "cache"),
		"HELM_CACHE_HOME=" + filepath.Join(home, "helm"),
		"HELM_CONFIG_HOME=" + filepath.Join(home, "helm"),
		"HELM_DATA_HOME=" + filepath.Join(home, "helm"),
	}
}

// Kubectl runs the real kubectl and returns its standard output. It fails the test if kubectl fails.
func (a Access) Kubectl(t testing.TB, args ...string) string {
	t.Helper()
	out, err := a.run(t.Context(), "", "kubectl", args...)
	check(t, err)
	return out
}

// Helm is like Kubectl, for the real helm.
func (a Access) Helm(t testing.TB, args ...string) string {
	t.Helper()
	out, err := a.run(t.Context(), "", "helm", args...)
	check(t, err)
	return out
}

// Apply applies YAML documents on the server as the field manager "kubetest", and waits for the CRDs among them.
func (a Access) Apply(t testing.TB, manifest string) {
	t.Helper()
	applied, err := a.run(t.Context(), manifest, "kubectl", "apply", "--server-side", "--force-conflicts",
		"--field-manager=kubetest", "--validate=false", "--output=name", "--filename=-")
	check(t, err)
	for name := range strings.FieldsSeq(applied) {
		if crd, ok := strings.CutPrefix(name, "customresourcedefinition.apiextensions.k8s.io/"); ok {
			check(t, poll(t.Context(), "CRD "+crd, func(context.Context) error { return a.serves(crd) }))
		}
	}
}

func (a Access) serves(crd string) error {
	plural, group, _ := strings.Cut(crd, ".")
	_, lists, err := a.Client.Discovery().ServerGroupsAndResources()
	for _, list := range lists {
		for _, resource := range list.APIResources {
			if resource.Name == plural && strings.HasPrefix(list.GroupVersion, group+"/") {
				return nil
			}
		}
	}
	return errors.Join(err, errors.New("discovery does not list it"))
}

func (a Access) run(ctx context.Context, stdin, program string, args ...string) (string, error) {
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(ctx, filepath.Join(a.bin, program), args...)
	cmd.Env = append(os.Environ(), a.Env()...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	if err := cmd.Run(); err != nil {
		return "", fmt.Errorf("%s %s: %w\n%s%s", program, strings.Join(args, " "), err, &stdout, &stderr)
	}
	return stdout.String(), nil
}

// User returns the access of a user who has the given rights in every namespace, and no others.
func (c *Cluster) User(t testing.TB, name string, rules ...rbacv1.PolicyRule) Access {
	t.Helper()
	access, err := c.login(c.Config.Host, name)
	check(t, err)
	if len(rules) == 0 {
		return access
	}
	// The authorizer learns of roles a moment late. This extra right shows when it has.
	meta := metav1.ObjectMeta{Name: "kubetest:" + name}
	sentinel := rbacv1.PolicyRule{APIGroups: []string{"kubetest"}, Resources: []string{"sentinels"}, Verbs: []string{"get"}}
	role := &rbacv1.ClusterRole{ObjectMeta: meta, Rules: append([]rbacv1.PolicyRule{sentinel}, rules...)}
	_, err = c.Client.RbacV1().ClusterRoles().Create(t.Context(), role, metav1.CreateOptions{})
	check(t, err)
	_, err = c.Client.RbacV1().ClusterRoleBindings().Create(t.Context(), &rbacv1.ClusterRoleBinding{
		ObjectMeta: meta,
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: meta.Name},
		Subjects:   []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: name}},
	}, metav1.CreateOptions{})
	check(t, err)
	Eventually(t, "the rights of "+name, func() bool {
		return c.Allowed(t, name, authorizationv1.ResourceAttributes{Group: "kubetest", Resource: "sentinels", Verb: "get"})
	})
	return access
}

// Allowed asks the API server whether a user, such as system:serviceaccount:NAMESPACE:NAME, may do something.
func (c *Cluster) Allowed(t testing.TB, user string, action authorizationv1.ResourceAttributes) bool {
	t.Helper()
	review, err := c.Client.AuthorizationV1().SubjectAccessReviews().Create(t.Context(), &authorizationv1.SubjectAccessReview{
		Spec: authorizationv1.SubjectAccessReviewSpec{User: user, Groups: []string{"system:authenticated"}, ResourceAttributes: &action},
	}, metav1.CreateOptions{})
	check(t, err)
	return review.Status.Allowed
}
