// Package records remembers, in the cluster, what was asked of a broker. The
// Open Service Broker API cannot list instances, so one that is not recorded
// is lost.
package records

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

const (
	// Glob matches the name of every record's Secret.
	Glob = "instance.*"

	brokerLabel = "clusterkit/instance-of"
	ownBroker   = "asb"
	format      = "1"
	formatKey   = "format"
	recordKey   = "instance.json"
)

// State is how far an instance or a binding has come.
type State string

// The states. The broker may or may not hold one that is Creating or Deleting.
const (
	Creating State = "creating"
	Ready    State = "ready"
	Failed   State = "failed"
	Deleting State = "deleting"
)

// Request is what an instance and a binding have in common.
type Request struct {
	ID    string `json:"id"`
	State State  `json:"state"`
	// Operation is the broker's token for the work under way.
	Operation string `json:"operation,omitempty"`
	// Message says why it Failed.
	Message string `json:"message,omitempty"`
	// Parameters is a digest, to tell a repeat from another request.
	Parameters string `json:"parameters"`
}

// Instance is one provisioned service.
type Instance struct {
	Request
	Name         string     `json:"name"`
	Namespace    string     `json:"namespace"`
	Service      string     `json:"service"`
	ServiceID    string     `json:"serviceID"`
	Plan         string     `json:"plan"`
	PlanID       string     `json:"planID"`
	DashboardURL string     `json:"dashboardURL,omitempty"`
	Created      time.Time  `json:"created"`
	Bindings     []*Binding `json:"bindings,omitempty"`

	// stored is the Secret as last seen, so that a concurrent change is noticed.
	stored *corev1.Secret
}

// Binding is one set of credentials for an instance.
type Binding struct {
	Request
	Secret string `json:"secret"`
}

// Store holds the records of one broker.
type Store struct {
	client kubernetes.Interface
	broker string
	// home holds all records. If empty, each is in its instance's namespace.
	home string
}

// Own is the store of the broker that is installed in namespace. Its records
// are kept there, so that they outlive an instance's own namespace.
func Own(client kubernetes.Interface, namespace string) Store {
	return Store{client: client, broker: ownBroker, home: namespace}
}

// Remote is the store of the broker at url.
func Remote(client kubernetes.Interface, url string) Store {
	return Store{client: client, broker: fmt.Sprintf("%.8x", sha256.Sum256([]byte(url)))}
}

// Locate returns the namespace and name of an instance's record.
func (s Store) Locate(namespace, name string) (string, string) {
	return cmp.Or(s.home, namespace), "instance." + s.broker + "." + namespace + "." + name
}

// Get returns nil if there is no such instance.
func (s Store) Get(ctx context.Context, namespace, name string) (*Instance, error) {
	home, secretName := s.Locate(namespace, name)
	secret, err := s.client.CoreV1().Secrets(home).Get(ctx, secretName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading the record of %s: %w", name, err)
	}
	return decode(secret)
}

// List returns the instances of a namespace, or of all if it is empty.
func (s Store) List(ctx context.Context, namespace string) ([]*Instance, error) {
	secrets, err := s.client.CoreV1().Secrets(cmp.Or(s.home, namespace)).List(ctx, metav1.ListOptions{LabelSelector: brokerLabel + "=" + s.broker})
	if err != nil {
		return nil, fmt.Errorf("listing the records of instances: %w", err)
	}
	var instances []*Instance
	for i := range secrets.Items {
		instance, err := decode(&secrets.Items[i])
		if err != nil {
			return nil, err
		}
		if namespace == "" || instance.Namespace == namespace {
			instances = append(instances, instance)
		}
	}
	slices.SortFunc(instances, func(a, b *Instance) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return instances, nil
}

func decode(secret *corev1.Secret) (*Instance, error) {
	if found := string(secret.Data[formatKey]); found != format {
		return nil, fmt.Errorf("the record in Secret %s/%s has format %q, and this plugin reads format %s: upgrade the plugin", secret.Namespace, secret.Name, found, format)
	}
	instance := &Instance{stored: secret}
	if err := json.Unmarshal(secret.Data[recordKey], instance); err != nil {
		return nil, fmt.Errorf("the record in Secret %s/%s is damaged: %w", secret.Namespace, secret.Name, err)
	}
	return instance, nil
}

// Save writes a record. It fails if somebody else has since it was read.
func (s Store) Save(ctx context.Context, instance *Instance) error {
	text, err := json.Marshal(instance)
	if err != nil {
		return err
	}
	home, name := s.Locate(instance.Namespace, instance.Name)
	data := map[string][]byte{formatKey: []byte(format), recordKey: text}
	secrets := s.client.CoreV1().Secrets(home)
	var secret *corev1.Secret
	if instance.stored == nil {
		meta := metav1.ObjectMeta{Name: name, Labels: map[string]string{brokerLabel: s.broker}}
		secret, err = secrets.Create(ctx, &corev1.Secret{ObjectMeta: meta, Data: data}, metav1.CreateOptions{})
	} else {
		secret, err = secrets.Update(ctx, &corev1.Secret{ObjectMeta: instance.stored.ObjectMeta, Data: data}, metav1.UpdateOptions{})
	}
	if err != nil {
		return explain(instance, err)
	}
	instance.stored = secret
	return nil
}

// Forget deletes a record, on the same condition.
func (s Store) Forget(ctx context.Context, instance *Instance) error {
	secret := instance.stored
	err := s.client.CoreV1().Secrets(secret.Namespace).Delete(ctx, secret.Name, *metav1.NewRVDeletionPrecondition(secret.ResourceVersion))
	if err != nil && !apierrors.IsNotFound(err) {
		return explain(instance, err)
	}
	return nil
}

func explain(instance *Instance, err error) error {
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("another command is working on instance %s; run this one again", instance.Name)
	}
	return fmt.Errorf("recording instance %s: %w", instance.Name, err)
}
