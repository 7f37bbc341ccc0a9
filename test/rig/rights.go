package rig

import (
	"context"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kourier/kourier/test/fixture"
)

// account names the controller's ServiceAccount, and its ClusterRole.
const account = "net-kourier"

// Right is one verb on one resource.
type Right struct{ Group, Resource, Verb string }

func (r Right) String() string { return r.Verb + " " + r.Resource }

// Rights lists what the manifests allow the controller, on some resources or else on all.
func (in *Installation) Rights(resources ...string) (rights []Right) {
	var role rbacv1.ClusterRole
	in.check(runtime.DefaultUnstructuredConverter.FromUnstructured(in.manifests["ClusterRole/"+account].Object, &role))
	for _, rule := range role.Rules {
		for _, resource := range rule.Resources {
			for _, verb := range rule.Verbs {
				if len(resources) == 0 || slices.Contains(resources, resource) {
					rights = append(rights, Right{rule.APIGroups[0], resource, verb})
				}
			}
		}
	}
	return rights
}

// Revoke leaves the controller all its rights but these, until restore. Both return when the API server enforces the change.
func (in *Installation) Revoke(revoked ...Right) (restore func()) {
	in.tb.Helper()
	in.grantAllBut(revoked)
	in.awaitRights(revoked, false)
	return func() {
		in.grantAllBut(nil)
		in.awaitRights(revoked, true)
	}
}

// grantAllBut moves the account to a role of its own, since all installations share the manifests' role.
func (in *Installation) grantAllBut(revoked []Right) {
	own := metav1.ObjectMeta{Name: "own-" + string(in.System)}
	role := &rbacv1.ClusterRole{ObjectMeta: own}
	for _, r := range in.Rights() {
		if !slices.Contains(revoked, r) {
			role.Rules = append(role.Rules, rbacv1.PolicyRule{APIGroups: []string{r.Group}, Resources: []string{r.Resource}, Verbs: []string{r.Verb}})
		}
	}
	in.Apply(role, &rbacv1.ClusterRoleBinding{
		ObjectMeta: own, RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: own.Name},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: string(in.System), Name: account}},
	})
	in.Delete(&rbacv1.ClusterRoleBinding{ObjectMeta: metav1.ObjectMeta{Name: account + "-" + string(in.System)}})
}

func (in *Installation) awaitRights(rights []Right, allowed bool) {
	for _, r := range rights {
		resource, subresource, _ := strings.Cut(r.Resource, "/")
		question := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User:               "system:serviceaccount:" + string(in.System) + ":" + account,
			ResourceAttributes: &authorizationv1.ResourceAttributes{Group: r.Group, Resource: resource, Subresource: subresource, Verb: r.Verb},
		}}
		fixture.Becomes(in.tb, "the controller may "+r.String(), func() bool {
			answer, err := in.Kube.AuthorizationV1().SubjectAccessReviews().Create(context.Background(), question, metav1.CreateOptions{})
			in.check(err)
			return answer.Status.Allowed
		}, allowed)
	}
}

// GrantSecrets lets the controller get the Secrets with these names in one namespace.
func (in *Installation) GrantSecrets(namespace fixture.Namespace, names ...string) {
	in.tb.Helper()
	meta := metav1.ObjectMeta{Namespace: string(namespace), Name: "secrets"}
	in.Apply(
		&rbacv1.Role{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{"get"}, ResourceNames: names}}},
		&rbacv1.RoleBinding{
			ObjectMeta: meta, RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: meta.Name},
			Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: string(in.System), Name: account}},
		},
	)
}
