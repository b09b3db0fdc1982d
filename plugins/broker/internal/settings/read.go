package settings

import (
	_ "embed"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/clusterkit/clusterkit/internal/varsfile"
)

const prefix = "ansible_service_broker_"

var (
	//go:embed defaults.yaml
	originDefaults string
	//go:embed enterprise.yaml
	enterpriseDefaults string
)

// RegistryTypes are the kinds of registry that the broker knows.
var RegistryTypes = []string{
	"dockerhub", "rhcc", "quay", "apiv2", "openshift", "partner_rhcc",
	"local_openshift", "helm", "galaxy", "registry_proxy", "mock",
}

// LogLevels are those that the broker knows.
var LogLevels = []string{"debug", "info", "notice", "warning", "warn", "error", "critical", "fatal", "panic"}

// Read returns the settings in vars. Problems and warnings are left in vars.
func Read(vars *varsfile.Set) Settings {
	r := reader{vars}
	vars.Defaults(originDefaults)
	deployment := vars.Get("openshift_deployment_type")
	if !deployment.IsSet() {
		deployment = vars.Get("deployment_type").Or("origin")
	}
	if oneOf(deployment, "origin", "openshift-enterprise", "enterprise") != "origin" {
		vars.Defaults(enterpriseDefaults)
	}
	if v := r.get("remove"); v.Bool() {
		v.Errorf("asks for removal: run 'kubectl broker uninstall', or set it to false")
	}
	if v := r.get("install"); v.IsSet() && !v.Bool() {
		v.Errorf("says not to install the broker: set it to true")
	}

	s := Settings{
		NodeSelector: nodeSelector(r.get("node_selector")),
		Registry:     r.registry(),
		Local: LocalRegistry{
			Namespaces: r.get("local_registry_namespaces").Words(),
			Whitelist:  patterns(r.get("local_registry_whitelist")),
		},
		Behaviour: r.behaviour(),
	}
	if v := r.get("certs_dir"); v.Text() != "" {
		s.CertsDir = v.Path()
	}
	s.Image, s.Release = r.brokerImage()
	s.Storage = r.storage(s.Release)
	vars.ReportUnread(prefix)
	return s
}

type reader struct{ vars *varsfile.Set }

func (r reader) get(name string) varsfile.Value { return r.vars.Get(prefix + name) }

var imageReference = regexp.MustCompile(`^([a-zA-Z0-9.-]+(:\d+)?/)?[a-z0-9][a-z0-9._/-]*(:\w[\w.-]{0,127})?(@sha256:[0-9a-f]{64})?$`)

// image joins NAME_prefix, base and NAME_tag, unless NAME gives the whole. It
// also returns the variable to blame for the tag.
func (r reader) image(name, base string) (string, varsfile.Value) {
	whole, start, tag := r.get(name), r.get(name+"_prefix"), r.get(name+"_tag")
	image, blame := whole.Text(), whole
	if image == "" {
		image, blame = start.Text()+base+":"+tag.Text(), tag
	}
	if !imageReference.MatchString(image) {
		if blame.Given() || !start.Given() {
			blame.Errorf("%q is not an image reference", image)
		} else {
			start.Errorf("%q is not an image reference", image)
		}
	}
	return image, blame
}

func (r reader) brokerImage() (string, Release) {
	image, blame := r.image("image", "ansible-service-broker")
	if v := r.get("version"); v.IsSet() {
		return image, Release(oneOf(v, Releases...))
	}
	release, known := releaseOf(image)
	if !known {
		blame.Warnf("the tag does not tell the broker's version, so %s is assumed, which serves under %s; --broker-version says otherwise", release, release.Prefix())
	}
	return image, release
}

func (r reader) storage(release Release) Storage {
	kind, class, size, program := r.get("storage"), r.get("storage_class"), r.get("storage_size"), r.get("etcd_image_etcd_path")
	s := Storage{Type: oneOf(kind, Etcd, CRD), Class: class.Text(), Size: size.Text(), EtcdPath: program.Text()}
	var blame varsfile.Value
	s.EtcdImage, blame = r.image("etcd_image", "etcd")
	if s.Type == CRD && !release.HasCRDStorage() {
		kind.Errorf("broker %s stores only in etcd; crd needs 1.2 (image tag v3.10) or later", release)
	}
	if s.Type == Etcd && s.lacksV2() {
		blame.Errorf("etcd 3.6 and later lack the v2 API, which the broker uses; choose 3.5 or earlier")
	}
	if s.Class != "" {
		checkName(class)
	}
	if quantity, err := resource.ParseQuantity(s.Size); err != nil || quantity.Sign() <= 0 {
		size.Errorf("%q is not a size such as 1Gi", s.Size)
	}
	if !path.IsAbs(s.EtcdPath) {
		program.Errorf("%q is not an absolute path", s.EtcdPath)
	}
	return s
}

func (r reader) registry() Registry {
	name, address := r.get("registry_name"), r.get("registry_url")
	organization, whitelist := r.get("registry_organization"), r.get("registry_whitelist")
	registry := Registry{
		Type:         oneOf(r.get("registry_type"), RegistryTypes...),
		Name:         checkName(name),
		URL:          address.Text(),
		Organization: organization.Text(),
		Tag:          r.get("registry_tag").Text(),
		Whitelist:    patterns(whitelist),
		Blacklist:    patterns(r.get("registry_blacklist")),
	}
	if registry.Name == "localregistry" {
		name.Errorf("is the name of OpenShift's own registry, and the broker stops at a duplicate")
	}
	if registry.Type == "dockerhub" && registry.Organization == "" {
		organization.Errorf("is needed for a dockerhub registry")
	}
	if registry.Type == "rhcc" && registry.URL == "" {
		address.Errorf("is needed for an rhcc registry")
	}
	if registry.URL != "" {
		checkRegistryURL(address)
	}
	if len(registry.Whitelist) == 0 && len(registry.Blacklist) == 0 {
		whitelist.Warnf("an empty whitelist admits no bundle, so this registry will add nothing to the catalog; try --registry-whitelist '.*-apb$'")
	}
	user, password := r.get("registry_user"), r.get("registry_password")
	if user.IsSet() || password.IsSet() {
		registry.Login = &Login{User: user.Text(), Password: password.Text()}
		if registry.Login.User == "" && registry.Login.Password != "" && registry.Type != "quay" {
			user.Errorf("is needed with a registry password")
		}
	}
	return registry
}

func checkRegistryURL(v varsfile.Value) {
	text := v.Text()
	if !strings.Contains(text, "://") {
		v.Warnf("has no scheme, so the broker will use plain http")
		text = "http://" + text
	}
	// The text is not repeated, since it may hold a password.
	switch address, err := url.Parse(text); {
	case err != nil || address.Hostname() == "" || address.Scheme != "http" && address.Scheme != "https":
		v.Errorf("is not an http or https address")
	case address.User != nil:
		v.Errorf("holds a login, which would be stored in a ConfigMap; use --registry-user and --registry-password-file")
	}
}

func (r reader) behaviour() Behaviour {
	role := r.get("sandbox_role")
	if text := role.Text(); text == "" || strings.ContainsAny(text, "/% \t\n") {
		role.Errorf("%q is not the name of a cluster role", text)
	}
	return Behaviour{
		LogLevel:             oneOf(r.get("log_level"), LogLevels...),
		RefreshInterval:      interval(r.get("refresh_interval")),
		SandboxRole:          role.Text(),
		BundlePullPolicy:     oneOf(r.get("image_pull_policy"), "IfNotPresent", "Always", "Never"),
		AutoEscalate:         r.get("auto_escalate").Bool(),
		BootstrapOnStartup:   r.get("bootstrap_on_startup").Bool(),
		DevBroker:            r.get("dev_broker").Bool(),
		KeepNamespace:        r.get("keep_namespace").Bool(),
		KeepNamespaceOnError: r.get("keep_namespace_on_error").Bool(),
		LaunchAPBOnBind:      r.get("launch_apb_on_bind").Bool(),
		OutputRequest:        r.get("output_request").Bool(),
		Recovery:             r.get("recovery").Bool(),
	}
}

// interval returns text that the broker can parse, which a bare number is not.
func interval(v varsfile.Value) string {
	duration := v.Duration()
	if duration <= 0 {
		v.Errorf("must be a positive duration, such as 600s")
	}
	if _, err := time.ParseDuration(v.Text()); err == nil {
		return v.Text()
	}
	return duration.String()
}

// oneOf returns the choice that v names, in any case.
func oneOf(v varsfile.Value, choices ...string) string {
	text := v.Text()
	if i := slices.IndexFunc(choices, func(choice string) bool { return strings.EqualFold(choice, text) }); i >= 0 {
		return choices[i]
	}
	v.Errorf("%q is not one of %s", text, strings.Join(choices, ", "))
	return choices[0]
}

func checkName(v varsfile.Value) string {
	name := v.Text()
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		v.Errorf("%q must be lower-case letters, digits, '-' and '.'", name)
	}
	return name
}

func patterns(v varsfile.Value) []string {
	// An empty pattern would match every bundle, which nobody means by it.
	list := slices.DeleteFunc(v.Texts(), func(pattern string) bool { return pattern == "" })
	for _, pattern := range list {
		if _, err := regexp.Compile(pattern); err != nil {
			v.Errorf("%q is not a regular expression: %s", pattern, strings.TrimPrefix(err.Error(), "error parsing regexp: "))
		}
	}
	return list
}

func nodeSelector(v varsfile.Value) map[string]string {
	selector := map[string]string{}
	for _, key := range v.Keys() {
		value := v.Field(key).Text()
		if problems := append(validation.IsQualifiedName(key), validation.IsValidLabelValue(value)...); len(problems) > 0 {
			v.Errorf("%s=%s is not a label: %s", key, value, problems[0])
		}
		selector[key] = value
	}
	return selector
}
