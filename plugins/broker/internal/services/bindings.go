package services

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/clusterkit/clusterkit/kube"
	"github.com/clusterkit/clusterkit/plugins/broker/internal/osb"
	"github.com/clusterkit/clusterkit/plugins/broker/internal/records"
)

// bindingLabel holds the id of the binding that a Secret belongs to.
const bindingLabel = "clusterkit/binding"

// BindingName names a binding by its Secret.
type BindingName struct {
	Namespace, Instance string
	// Secret is INSTANCE-credentials if empty.
	Secret string
}

func (n BindingName) secret() string { return cmp.Or(n.Secret, n.Instance+"-credentials") }

func findBinding(record *records.Instance, secret string) *records.Binding {
	if i := slices.IndexFunc(record.Bindings, func(b *records.Binding) bool { return b.Secret == secret }); i >= 0 {
		return record.Bindings[i]
	}
	return nil
}

// Bind gets credentials for an instance and puts them in a Secret. A repeat
// writes nothing, or restores a Secret that was deleted.
func (b *Broker) Bind(ctx context.Context, name BindingName, parameters Parameters, progress Progress) (Binding, error) {
	binding, err := b.bind(ctx, name, parameters, progress)
	if err != nil {
		return Binding{}, fmt.Errorf("binding %s to Secret %s: %w", name.Instance, name.secret(), err)
	}
	return publishBinding(binding), nil
}

func (b *Broker) bind(ctx context.Context, name BindingName, given Parameters, progress Progress) (*records.Binding, error) {
	record, err := b.find(ctx, name.Namespace, name.Instance)
	switch {
	case err != nil:
		return nil, err
	case record == nil:
		return nil, fmt.Errorf("there is no such instance in namespace %s; see 'kubectl broker instances -A'", name.Namespace)
	case record.State != records.Ready:
		return nil, fmt.Errorf("the instance's state is %s, not ready", record.State)
	}
	binding := findBinding(record, name.secret())
	secret, err := b.secret(ctx, name.Namespace, name.secret())
	if err != nil {
		return nil, err
	}
	if secret != nil && !holds(secret, binding) {
		return nil, errors.New("that Secret exists, and is not this binding's; name another with --secret")
	}
	client, err := b.session(ctx)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	parameters, err := bindingParameters(ctx, client, record, given)
	if err != nil {
		return nil, err
	}

	first := binding == nil
	if first {
		binding = &records.Binding{Request: newRequest(parameters), Secret: name.secret()}
		record.Bindings = append(record.Bindings, binding)
	}
	if err := resumable(binding.Request, parameters, "unbind"); err != nil || binding.State == records.Ready && secret != nil {
		return binding, err
	}
	j := b.bindingJob(client, record, binding, progress)
	if secret == nil {
		if err := b.fetchCredentials(ctx, j, binding, parameters, first); err != nil {
			return nil, err
		}
	}
	j.report(kube.Done, "bound")
	return binding, j.save(ctx, records.Ready, "", "")
}

func bindingParameters(ctx context.Context, client *osb.Client, record *records.Instance, given Parameters) (json.RawMessage, error) {
	service, plan, err := lookUp(ctx, client, record.ServiceID, record.PlanID)
	if err != nil {
		return nil, err
	}
	if !service.CanBind(plan) {
		return nil, fmt.Errorf("plan %s of %s is not bindable", plan.Name, service.Name)
	}
	return plan.BindingSchema().Encode(given)
}

func (b *Broker) fetchCredentials(ctx context.Context, j job, binding *records.Binding, parameters json.RawMessage, first bool) error {
	secrets := b.cluster.Client.CoreV1().Secrets(j.instance.Namespace)
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: binding.Secret, Labels: map[string]string{bindingLabel: binding.ID}}}
	// Credentials that we then could not store would be issued for nothing.
	if _, err := secrets.Create(ctx, secret, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}); err != nil {
		return err
	}
	reply, err := j.create(ctx, osb.Place{Namespace: j.instance.Namespace, InstanceName: j.instance.Name}, parameters, first)
	if err == nil && reply.Pending {
		reply.Credentials, err = j.client.Credentials(ctx, j.target())
	}
	if err != nil {
		return err
	}
	secret.Data = secretData(reply.Credentials, func(warning string) { j.report(kube.Warning, warning) })
	_, err = secrets.Create(ctx, secret, metav1.CreateOptions{})
	return err
}

var notInKey = regexp.MustCompile(`[^-._a-zA-Z0-9]|^\.|^$`)

// secretData keeps strings as they are, and anything else as JSON.
func secretData(credentials osb.Credentials, warn func(string)) map[string][]byte {
	data := map[string][]byte{}
	for _, name := range slices.Sorted(maps.Keys(credentials)) {
		key := name
		if len(validation.IsConfigMapKey(name)) > 0 {
			key = notInKey.ReplaceAllString(name, "_")
			for credentials[key] != nil || data[key] != nil {
				key += "_"
			}
			warn(fmt.Sprintf("a Secret cannot have the key %q, so it is %s", name, key))
		}
		data[key] = credentials[name]
		var text *string
		if json.Unmarshal(credentials[name], &text) == nil && text != nil {
			data[key] = []byte(*text)
		}
	}
	return data
}

// Unbind revokes a binding and deletes its Secret. It reports false if there was none.
func (b *Broker) Unbind(ctx context.Context, name BindingName, progress Progress) (bool, error) {
	record, err := b.find(ctx, name.Namespace, name.Instance)
	if err != nil || record == nil {
		return false, err
	}
	binding := findBinding(record, name.secret())
	if binding == nil && name.Secret == "" && len(record.Bindings) > 0 {
		return false, fmt.Errorf("%s is bound to %s; name the Secret with --secret", name.Instance, secretNames(record))
	}
	if binding == nil {
		return false, nil
	}
	if err := b.unbind(ctx, record, binding, progress); err != nil {
		return false, fmt.Errorf("unbinding %s from Secret %s: %w", name.Instance, binding.Secret, err)
	}
	return true, nil
}

func (b *Broker) unbind(ctx context.Context, record *records.Instance, binding *records.Binding, progress Progress) error {
	client, err := b.session(ctx)
	if err != nil {
		return err
	}
	defer client.Close()
	j := b.bindingJob(client, record, binding, progress)
	if err := j.delete(ctx); err != nil {
		return err
	}
	secret, err := b.secret(ctx, record.Namespace, binding.Secret)
	if err == nil && secret != nil && holds(secret, binding) {
		err = b.cluster.Client.CoreV1().Secrets(record.Namespace).Delete(ctx, secret.Name, *metav1.NewPreconditionDeleteOptions(string(secret.UID)))
	}
	if err != nil {
		return err
	}
	j.report(kube.Done, "unbound")
	return j.forget(ctx)
}

func (b *Broker) bindingJob(client *osb.Client, record *records.Instance, binding *records.Binding, progress Progress) job {
	return job{
		client: client, store: b.store(), instance: record, request: &binding.Request,
		forget: func(ctx context.Context) error {
			record.Bindings = slices.DeleteFunc(record.Bindings, func(other *records.Binding) bool { return other == binding })
			return b.store().Save(ctx, record)
		},
		subject: "binding " + binding.Secret, progress: progress,
	}
}

// secret returns nil if there is none.
func (b *Broker) secret(ctx context.Context, namespace, name string) (*corev1.Secret, error) {
	secret, err := b.cluster.Client.CoreV1().Secrets(namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return secret, err
}

func holds(secret *corev1.Secret, binding *records.Binding) bool {
	return binding != nil && secret.Labels[bindingLabel] == binding.ID
}
