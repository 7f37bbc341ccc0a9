package wire

import (
	rbacv3 "github.com/envoyproxy/go-control-plane/envoy/config/rbac/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	authzv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_authz/v3"
	rbacfilterv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/rbac/v3"
)

// Requirement admits some clients. The others are told that its Rule has refused them.
type Requirement struct {
	Rule Rule
	Who  *rbacv3.Principal
}

// Requiring refuses whoever fails one of the requirements. Each rule is a policy that denies, since only then does Envoy name it.
func Requiring(all ...Requirement) *rbacfilterv3.RBACPerRoute {
	rules := &rbacv3.RBAC{Action: rbacv3.RBAC_DENY, Policies: map[string]*rbacv3.Policy{}}
	for _, each := range all {
		policy := rules.Policies[string(each.Rule)]
		if policy == nil {
			policy = &rbacv3.Policy{Permissions: []*rbacv3.Permission{{Rule: &rbacv3.Permission_Any{Any: true}}}}
			rules.Policies[string(each.Rule)] = policy
		}
		policy.Principals = append(policy.Principals, AllBut(each.Who))
	}
	return &rbacfilterv3.RBACPerRoute{Rbac: &rbacfilterv3.RBAC{Rules: rules}}
}

// Exemption is the setting with which the authorizer is not asked.
func Exemption() *authzv3.ExtAuthzPerRoute {
	return &authzv3.ExtAuthzPerRoute{Override: &authzv3.ExtAuthzPerRoute_Disabled{Disabled: true}}
}

// AllBut is everyone else.
func AllBut(who *rbacv3.Principal) *rbacv3.Principal {
	return &rbacv3.Principal{Identifier: &rbacv3.Principal_NotId{NotId: who}}
}

// AnyOf is whoever is one of these.
func AnyOf(principals ...*rbacv3.Principal) *rbacv3.Principal {
	if len(principals) == 1 { // Each level costs a gateway memory, for every host.
		return principals[0]
	}
	return &rbacv3.Principal{Identifier: &rbacv3.Principal_OrIds{OrIds: &rbacv3.Principal_Set{Ids: principals}}}
}

// AllOf is whoever is all of these.
func AllOf(principals ...*rbacv3.Principal) *rbacv3.Principal {
	return &rbacv3.Principal{Identifier: &rbacv3.Principal_AndIds{AndIds: &rbacv3.Principal_Set{Ids: principals}}}
}

// SentWith is whoever sends such a header.
func SentWith(matcher *routev3.HeaderMatcher) *rbacv3.Principal {
	return &rbacv3.Principal{Identifier: &rbacv3.Principal_Header{Header: matcher}}
}
