package deploy

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/clusterkit/clusterkit/kube"
	"github.com/clusterkit/clusterkit/plugins/broker/internal/objects"
)

// serviceCAGrace is how long an install that is told not to wait still gives the service CA.
const serviceCAGrace = 5 * time.Second

// awaitServiceCA takes the serving chain from OpenShift. Certificates from a
// CA that it has since replaced are signed again.
func (r *rollout) awaitServiceCA(ctx context.Context) error {
	if problems(examineServing(r.spec, r.spec.Certs.Serving, time.Now())) == nil {
		return nil
	}
	opts := r.opts
	if opts.NoWait {
		opts.Timeout = serviceCAGrace
	}
	err := r.readServiceCA(ctx, opts)
	if err != nil && opts.NoWait && ctx.Err() == nil {
		opts.Report(kube.Warning, "service CA", "it has not signed yet, so the pods cannot start and a registration lacks its caBundle; run install again")
		return nil
	}
	if err != nil || problems(examineServing(r.spec, r.spec.Certs.Serving, time.Now())) == nil {
		return err
	}
	return r.signAgain(ctx)
}

// signAgain deletes the service CA's Secrets, which is how one asks it for new ones.
func (r *rollout) signAgain(ctx context.Context) error {
	var signed []kube.Ref
	for _, ref := range r.servingRefs()[1:] {
		if live := r.live[ref.Name]; live != nil && serviceAnnotation(live, "originating-service-name") != "" {
			signed = append(signed, ref)
		}
	}
	opts := r.opts
	opts.NoWait = false
	changes, err := r.Delete(ctx, signed, opts)
	for _, change := range changes {
		r.replaced = append(r.replaced, kube.Change{Ref: change.Ref, Action: kube.Updated, Note: "signed again by the service CA"})
	}
	if err != nil || opts.DryRun {
		return err
	}
	if err := r.readServiceCA(ctx, opts); err != nil {
		return err
	}
	if err := problems(examineServing(r.spec, r.spec.Certs.Serving, time.Now())); err != nil {
		return fmt.Errorf("the service CA does not vouch for these Secrets; delete them, and it will sign new ones:\n%w", err)
	}
	return nil
}

func (r *rollout) readServiceCA(ctx context.Context, opts kube.Options) error {
	refs := r.servingRefs()
	if !r.spec.UsesEtcd() {
		refs = refs[:2]
	}
	var awaited []kube.Object
	for _, ref := range refs {
		object := ref.Object()
		object.Ready = func(live *unstructured.Unstructured) kube.State {
			filled := len(objects.Data(live, objects.ServingCAKey))+len(objects.Data(live, corev1.TLSCertKey)) > 0
			return kube.State{Ready: filled, Message: "the service CA has not filled it"}
		}
		awaited = append(awaited, object)
	}
	if err := r.Wait(ctx, awaited, opts); err != nil {
		return fmt.Errorf("waiting for OpenShift's service CA%s: %w", r.signingError(ctx), err)
	}
	err := r.read(ctx, refs...)
	r.spec.Certs.Serving = r.certs().Serving
	return err
}

// signingError is what the service CA has written on the broker's Service, if anything.
func (r *rollout) signingError(ctx context.Context) string {
	// The wait has probably used up the deadline.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	service, _ := r.Get(ctx, r.ref("v1", "Service", objects.Broker))
	if cause := serviceAnnotation(service, "serving-cert-generation-error"); cause != "" {
		return " (it says: " + cause + ")"
	}
	return ""
}

func serviceAnnotation(live *unstructured.Unstructured, name string) string {
	if value := text(live, "metadata", "annotations", "service.beta.openshift.io/"+name); value != "" {
		return value
	}
	return text(live, "metadata", "annotations", "service.alpha.openshift.io/"+name)
}

func (s *site) deploymentConfig(name string) kube.Ref {
	return s.ref("apps.openshift.io/v1", "DeploymentConfig", name)
}

// deploymentConfigs names those that the role left, the broker's first.
func (s *site) deploymentConfigs() []string {
	return slices.DeleteFunc([]string{objects.Broker, objects.Etcd}, func(name string) bool {
		return text(s.live[name], "metadata", "labels", "service") != name
	})
}

// madeByRole reports whether the Ansible role installed here, and we have not
// yet taken over all that it made. The registration is the last that we take.
func (s *site) madeByRole() bool {
	ours := kube.Workload{Name: workloadName, Namespace: s.namespace}
	config, registration := s.live[objects.Config], s.live[objects.Registration]
	return len(s.deploymentConfigs()) > 0 ||
		!ours.Owns(config) && text(config, "metadata", "labels", "app") == objects.App ||
		!ours.Owns(registration) && s.pointsHere(registration)
}

func (s *site) pointsHere(registration *unstructured.Unstructured) bool {
	return strings.HasPrefix(text(registration, "spec", "url"), "https://"+objects.Host(objects.Broker, s.namespace)+":")
}

// replaceDeploymentConfigs removes the role's workloads and waits for their
// pods even with NoWait, since two etcds must never share the volume.
func (r *rollout) replaceDeploymentConfigs(ctx context.Context) error {
	opts := r.opts
	opts.NoWait = false
	for _, name := range r.deploymentConfigs() {
		changes, err := r.Delete(ctx, []kube.Ref{r.deploymentConfig(name)}, opts)
		if r.replaced = append(r.replaced, changes...); err != nil {
			return err
		}
		for _, dependents := range [][2]string{
			{"ReplicationController", "openshift.io/deployment-config.name=" + name},
			{"Pod", "deploymentconfig=" + name},
		} {
			found, err := r.List(ctx, "v1", dependents[0], r.namespace, dependents[1])
			if err != nil {
				return err
			}
			var refs []kube.Ref
			for _, live := range found {
				refs = append(refs, kube.RefOf(live))
			}
			if _, err := r.Delete(ctx, refs, opts); err != nil {
				return err
			}
		}
	}
	return nil
}

// roleNeeds are the rights that replaceDeploymentConfigs takes.
func (s *site) roleNeeds() []kube.Permission {
	if len(s.deploymentConfigs()) == 0 {
		return nil
	}
	var needs []kube.Permission
	for _, verb := range []string{"get", "list", "watch", "delete"} {
		needs = append(needs,
			kube.Permission{Verb: verb, Group: "apps.openshift.io", Resource: "deploymentconfigs", Namespace: s.namespace},
			kube.Permission{Verb: verb, Resource: "replicationcontrollers", Namespace: s.namespace},
			kube.Permission{Verb: verb, Resource: "pods", Namespace: s.namespace},
		)
	}
	return needs
}
