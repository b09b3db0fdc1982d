package services

import (
	"context"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/clusterkit/clusterkit/kube"
	"github.com/clusterkit/clusterkit/plugins/broker/internal/osb"
	"github.com/clusterkit/clusterkit/plugins/broker/internal/records"
)

// Instance is a provisioned service, as our records have it.
type Instance struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	ID        string `json:"id"`
	Service   string `json:"service"`
	Plan      string `json:"plan"`
	// State is creating, ready, failed or deleting.
	State        string    `json:"state"`
	Message      string    `json:"message,omitempty"`
	DashboardURL string    `json:"dashboardURL,omitempty"`
	Created      time.Time `json:"created"`
	Bindings     []Binding `json:"bindings"`
}

// Binding is one set of credentials for an Instance.
type Binding struct {
	// Secret holds them, in the instance's namespace.
	Secret string `json:"secret"`
	ID     string `json:"id"`
	State  string `json:"state"`
}

func publish(record *records.Instance) Instance {
	instance := Instance{
		Name: record.Name, Namespace: record.Namespace, ID: record.ID, Service: record.Service, Plan: record.Plan,
		State: string(record.State), Message: record.Message, DashboardURL: record.DashboardURL, Created: record.Created,
		Bindings: []Binding{},
	}
	for _, binding := range record.Bindings {
		instance.Bindings = append(instance.Bindings, publishBinding(binding))
	}
	return instance
}

func publishBinding(binding *records.Binding) Binding {
	return Binding{Secret: binding.Secret, ID: binding.ID, State: string(binding.State)}
}

// Instances lists those of a namespace, or of all if it is empty. It works with the broker down.
func (b *Broker) Instances(ctx context.Context, namespace string) ([]Instance, error) {
	recorded, err := b.store().List(ctx, namespace)
	instances := []Instance{}
	for _, record := range recorded {
		instances = append(instances, publish(record))
	}
	return instances, err
}

// Instance returns nil if there is none of that name.
func (b *Broker) Instance(ctx context.Context, namespace, name string) (*Instance, error) {
	record, err := b.find(ctx, namespace, name)
	if record == nil {
		return nil, err
	}
	return new(publish(record)), nil
}

// Order is a request for an instance.
type Order struct {
	Namespace, Name string
	// Service and Plan are names or ids. A service's only plan need not be named.
	Service, Plan string
	Parameters    Parameters
}

// Provision makes an instance and waits for it. A repeat of the same order
// writes nothing, or finishes one that was cut short.
func (b *Broker) Provision(ctx context.Context, order Order, progress Progress) (Instance, error) {
	record, err := b.provision(ctx, order, progress)
	if err != nil {
		return Instance{}, fmt.Errorf("provisioning %s: %w", order.Name, err)
	}
	return publish(record), nil
}

func (b *Broker) provision(ctx context.Context, order Order, progress Progress) (*records.Instance, error) {
	record, err := b.find(ctx, order.Namespace, order.Name)
	if err != nil {
		return nil, err
	}
	namespace, err := b.cluster.Client.CoreV1().Namespaces().Get(ctx, order.Namespace, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	client, err := b.session(ctx)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	service, plan, err := lookUp(ctx, client, order.Service, order.Plan)
	if err != nil {
		return nil, err
	}
	parameters, err := plan.InstanceSchema().Encode(order.Parameters)
	if err != nil {
		return nil, err
	}

	first := record == nil
	if first {
		record = &records.Instance{
			Request: newRequest(parameters), Name: order.Name, Namespace: order.Namespace,
			Service: service.Name, ServiceID: service.ID, Plan: plan.Name, PlanID: plan.ID,
			Created: time.Now().UTC().Truncate(time.Second),
		}
	}
	if record.ServiceID != service.ID || record.PlanID != plan.ID {
		return nil, fmt.Errorf("it exists as plan %s of %s; choose another name", record.Plan, record.Service)
	}
	if err := resumable(record.Request, parameters, "deprovision"); err != nil || record.State == records.Ready {
		return record, err
	}
	j := b.instanceJob(client, record, progress)
	place := osb.Place{Namespace: order.Namespace, NamespaceUID: string(namespace.UID), InstanceName: order.Name}
	if _, err := j.create(ctx, place, parameters, first); err != nil {
		return nil, err
	}
	j.report(kube.Done, "provisioned")
	return record, j.save(ctx, records.Ready, "", "")
}

// Deprovision deletes an instance that has no bindings, and never another that has since taken its name.
func (b *Broker) Deprovision(ctx context.Context, instance Instance, progress Progress) error {
	record, err := b.find(ctx, instance.Namespace, instance.Name)
	if err == nil && record != nil && record.ID == instance.ID {
		err = b.deprovision(ctx, record, progress)
	}
	if err != nil {
		return fmt.Errorf("deprovisioning %s: %w", instance.Name, err)
	}
	return nil
}

func (b *Broker) deprovision(ctx context.Context, record *records.Instance, progress Progress) error {
	if len(record.Bindings) > 0 {
		return fmt.Errorf("it is still bound to Secret %s; unbind it first", secretNames(record))
	}
	client, err := b.session(ctx)
	if err != nil {
		return err
	}
	defer client.Close()
	j := b.instanceJob(client, record, progress)
	if err := j.delete(ctx); err != nil {
		return err
	}
	j.report(kube.Done, "deprovisioned")
	return j.forget(ctx)
}

func (b *Broker) instanceJob(client *osb.Client, record *records.Instance, progress Progress) job {
	return job{
		client: client, store: b.store(), instance: record, request: &record.Request,
		forget:  func(ctx context.Context) error { return b.store().Forget(ctx, record) },
		subject: "instance " + record.Name, progress: progress,
	}
}

// find returns nil if there is no such instance.
func (b *Broker) find(ctx context.Context, namespace, name string) (*records.Instance, error) {
	if err := CheckName(name); err != nil {
		return nil, err
	}
	return b.store().Get(ctx, namespace, name)
}

// CheckName says why an instance cannot have this name.
func CheckName(name string) error {
	if len(validation.IsDNS1123Label(name)) > 0 {
		return fmt.Errorf("the instance's name %q must be at most 63 lower-case letters, digits and '-'", name)
	}
	return nil
}

func lookUp(ctx context.Context, client *osb.Client, serviceName, planName string) (osb.Service, osb.Plan, error) {
	catalog, err := client.Catalog(ctx)
	if err != nil {
		return osb.Service{}, osb.Plan{}, err
	}
	service, err := osb.FindService(catalog, serviceName)
	if err != nil {
		return service, osb.Plan{}, err
	}
	plan, err := service.FindPlan(planName)
	return service, plan, err
}

func secretNames(record *records.Instance) string {
	var names []string
	for _, binding := range record.Bindings {
		names = append(names, binding.Secret)
	}
	return strings.Join(names, ", ")
}
