package kube

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	permissionsCheck  = "permissions"
	permissionsRemedy = "ask an administrator for these rights, or use another --context"
)

// Permission is a right on a resource, or on a subresource such as "pods/log".
// An empty Namespace means the whole cluster, and an empty Name any object.
type Permission struct{ Verb, Group, Resource, Namespace, Name string }

func (p Permission) String() string { return p.Verb + " " + p.target() }

func (p Permission) target() string {
	text := p.Resource
	if p.Group != "" {
		text += "." + p.Group
	}
	if p.Name != "" {
		text += " " + p.Name
	}
	if p.Namespace != "" {
		text += " in " + p.Namespace
	}
	return text
}

// Denied asks the server which of these rights a user lacks. An empty user is
// the caller; a service account is "system:serviceaccount:NAMESPACE:NAME".
func (c *Cluster) Denied(ctx context.Context, user string, wanted []Permission) ([]Permission, error) {
	var distinct []Permission
	seen := map[Permission]bool{}
	for _, p := range wanted {
		if !seen[p] {
			seen[p], distinct = true, append(distinct, p)
		}
	}
	allowed, err := each(distinct, func(p Permission) (bool, error) { return c.allows(ctx, user, p) })
	if err != nil {
		return nil, fmt.Errorf("reviewing access: %w", err)
	}
	var denied []Permission
	for i, p := range distinct {
		if !allowed[i] {
			denied = append(denied, p)
		}
	}
	return denied, nil
}

func (c *Cluster) allows(ctx context.Context, user string, p Permission) (bool, error) {
	attributes := &authorizationv1.ResourceAttributes{Verb: p.Verb, Group: p.Group, Namespace: p.Namespace, Name: p.Name}
	attributes.Resource, attributes.Subresource, _ = strings.Cut(p.Resource, "/")
	reviews := c.Client.AuthorizationV1()
	if user == "" {
		review, err := reviews.SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
			Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: attributes},
		}, metav1.CreateOptions{})
		return err == nil && review.Status.Allowed, err
	}
	groups := []string{"system:authenticated"}
	if account, ok := strings.CutPrefix(user, "system:serviceaccount:"); ok {
		namespace, _, _ := strings.Cut(account, ":")
		groups = append(groups, "system:serviceaccounts", "system:serviceaccounts:"+namespace)
	}
	review, err := reviews.SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{
		Spec: authorizationv1.SubjectAccessReviewSpec{User: user, Groups: groups, ResourceAttributes: attributes},
	}, metav1.CreateOptions{})
	return err == nil && review.Status.Allowed, err
}

// requireRights fails if the caller lacks any of the rights that list returns.
func (c *Cluster) requireRights(ctx context.Context, list func() ([]Permission, error)) error {
	// One question settles it for an administrator.
	if all, err := c.allows(ctx, "", Permission{Verb: "*", Group: "*", Resource: "*"}); all || err != nil {
		return err
	}
	needs, err := list()
	if err != nil {
		return err
	}
	denied, err := c.Denied(ctx, "", needs)
	if err != nil || len(denied) == 0 {
		return err
	}
	return errors.New("you may not:\n" + describe(denied))
}

func (in *installation) checkPermissions(ctx context.Context) error {
	return in.requireRights(ctx, func() ([]Permission, error) {
		objects, err := in.w.Objects(ctx)
		if err != nil {
			return nil, err
		}
		if in.w.needsInventory() {
			objects = append(objects, in.w.inventoryRef().Object())
		}
		needs, err := each(objects, func(o Object) ([]Permission, error) { return in.needs(ctx, o, objects) })
		return slices.Concat(append(needs, in.w.Needs)...), err
	})
}

// describe gives a line to each resource, with all the verbs that it lacks.
func describe(denied []Permission) string {
	const maxLines = 25
	var lines []string
	verbs := map[string][]string{}
	for _, p := range denied {
		if verbs[p.target()] == nil {
			lines = append(lines, p.target())
		}
		verbs[p.target()] = append(verbs[p.target()], p.Verb)
	}
	for i, target := range lines {
		lines[i] = strings.Join(verbs[target], ", ") + " " + target
	}
	if len(lines) > maxLines {
		lines = append(lines[:maxLines], fmt.Sprintf("and %d more", len(lines)-maxLines))
	}
	return strings.Join(lines, "\n")
}

// needs lists the rights it takes to install o.
func (in *installation) needs(ctx context.Context, o Object, all []Object) ([]Permission, error) {
	r, err := in.kinds.find(ctx, o.ref())
	if errors.Is(err, errNotServed) {
		r, err = definedIn(all, o.ref()), nil
	}
	if err != nil || r.Resource == "" {
		return nil, err
	}
	live := in.live[o.ref().identity()]
	verbs := []string{"get"}
	writes := !upToDate(o, live) && !in.borrows(live) && (live == nil || !o.CreateOnly)
	if writes && live == nil {
		verbs = append(verbs, "create")
	}
	if writes {
		verbs = append(verbs, "patch")
	}
	if o.ref().isCRD() || !in.opts.NoWait && o.hasReadiness() {
		verbs = append(verbs, "list", "watch")
	}
	var needs []Permission
	for _, verb := range verbs {
		needs = append(needs, Permission{Verb: verb, Group: r.Group, Resource: r.Resource, Namespace: o.GetNamespace()})
	}
	if !writes || r.Group != rbacv1.GroupName {
		return needs, nil
	}
	granting, err := in.needsToGrant(ctx, o, all)
	return append(needs, granting...), err
}

// definedIn finds ref's resource among CRDs that are yet to be made.
func definedIn(objects []Object, ref Ref) resource {
	for _, o := range objects {
		if o.ref().isCRD() && definedKind(o.Unstructured).identity().GroupKind == ref.identity().GroupKind {
			return resource{GroupVersionResource: ref.gvk().GroupVersion().WithResource(stringAt(o.Unstructured, "spec", "names", "plural"))}
		}
	}
	return resource{}
}

// needsToGrant follows RBAC's rule against escalation: to write a role or a
// binding, one needs a special verb, or else every right that the role gives.
func (in *installation) needsToGrant(ctx context.Context, o Object, all []Object) ([]Permission, error) {
	role, special := o.ref(), Permission{Verb: "escalate", Group: rbacv1.GroupName, Namespace: o.GetNamespace()}
	if kind := stringAt(o.Unstructured, "roleRef", "kind"); kind != "" {
		role.Kind, role.Name, special.Verb = kind, stringAt(o.Unstructured, "roleRef", "name"), "bind"
		if kind == "ClusterRole" {
			role.Namespace = ""
		}
	}
	special.Resource, special.Name = strings.ToLower(role.Kind)+"s", role.Name
	if allowed, err := in.allows(ctx, "", special); allowed || err != nil {
		return nil, err
	}
	source, _ := in.Get(ctx, role) // a role that cannot be read takes the special verb
	if i := slices.IndexFunc(all, func(o Object) bool { return o.ref() == role }); i >= 0 {
		source = all[i].Unstructured
	}
	if source == nil {
		return []Permission{special}, nil
	}
	typed, err := convert[rbacv1.ClusterRole](source)
	if err != nil {
		return nil, err
	}
	denied, err := in.Denied(ctx, "", rightsIn(typed.Rules, o.GetNamespace()))
	if err != nil || len(denied) == 0 {
		return nil, err
	}
	return []Permission{special}, nil
}

func rightsIn(rules []rbacv1.PolicyRule, namespace string) []Permission {
	var rights []Permission
	for _, rule := range rules {
		names := rule.ResourceNames
		if len(names) == 0 {
			names = []string{""}
		}
		for _, group := range rule.APIGroups {
			for _, resource := range rule.Resources {
				for _, verb := range rule.Verbs {
					for _, name := range names {
						rights = append(rights, Permission{verb, group, resource, namespace, name})
					}
				}
			}
		}
	}
	return rights
}
