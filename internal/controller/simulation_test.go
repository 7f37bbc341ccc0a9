package controller

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	rbacv3 "github.com/envoyproxy/go-control-plane/envoy/config/rbac/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	jwtv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/jwt_authn/v3"
	rbacfilterv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/rbac/v3"
	"google.golang.org/protobuf/types/known/anypb"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"knative.dev/networking/pkg/apis/networking"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/envoy"
	"github.com/kourier/kourier/test/fixture"
)

// simulation follows requests through the published configuration, the cluster's DNS, another class's gateway and the activator.
// It shares no code with package link. The tests on a real Envoy show that one reads the configuration as this does.
type simulation struct {
	objects map[string]metav1.Object
	hosts   []*routev3.VirtualHost
}

// caller is someone who also sends the activator's headers, to reach the revision in steersTo.
type caller struct {
	address  netip.Addr
	hasToken bool
	steersTo string
}

const otherGateway = "other-gateway"

// send returns the revisions that a request may reach, one for each share of a split.
func (s simulation) send(who caller, role envoy.Role, host, path string, hops int) (reached []string) {
	i := slices.IndexFunc(s.hosts, func(v *routev3.VirtualHost) bool { return slices.Contains(v.GetDomains(), host) })
	if i < 0 || hops == 0 {
		return nil
	}
	j := slices.IndexFunc(s.hosts[i].GetRoutes(), func(r *routev3.Route) bool {
		match := r.GetMatch()
		asksMore := func(h *routev3.HeaderMatcher) bool {
			return h.GetName() != envoy.RoleHeader || !strings.HasPrefix(string(role), h.GetStringMatch().GetPrefix()) || !strings.HasSuffix(string(role), h.GetStringMatch().GetSuffix())
		}
		return strings.HasPrefix(path, match.GetPrefix()+match.GetPathSeparatedPrefix()) && !slices.ContainsFunc(match.GetHeaders(), asksMore)
	})
	if j < 0 || !admits(s.hosts[i], s.hosts[i].GetRoutes()[j], who) {
		return nil
	}
	taken := s.hosts[i].GetRoutes()[j]
	action := taken.GetRoute()
	shares := action.GetWeightedClusters().GetClusters()
	if action.GetCluster() != "" {
		shares = append(shares, &routev3.WeightedCluster_ClusterWeight{Name: action.GetCluster()})
	}
	for _, share := range shares {
		next := who
		for _, set := range slices.Concat(share.GetRequestHeadersToAdd(), taken.GetRequestHeadersToAdd()) {
			if set.GetHeader().GetKey() == "knative-serving-revision" {
				next.steersTo = set.GetHeader().GetValue()
			}
		}
		service := types.NamespacedName{Namespace: string(system), Name: config.LocalService}
		if parts := strings.Split(share.GetName(), "/"); share.GetName() != "gateway" {
			service = types.NamespacedName{Namespace: parts[0], Name: parts[min(1, len(parts)-1)]}
		}
		reached = append(reached, s.dial(next, service, cmp.Or(action.GetHostRewriteLiteral(), host), path, hops-1)...)
	}
	return reached
}

func (s simulation) dial(who caller, name types.NamespacedName, host, path string, hops int) []string {
	service, _ := s.objects[keyOf(fixture.Namespace(name.Namespace).Service(name.Name))].(*corev1.Service)
	switch {
	case name.Name == config.LocalService:
		who.address = netip.MustParseAddr("127.0.0.1")
		return s.send(who, envoy.LocalHTTP, host, path, hops)
	case service == nil || hops == 0:
		return nil
	case name.Name == otherGateway:
		return s.sendElsewhere(who, host, path, hops)
	case service.Spec.ExternalName != "":
		labels := append(strings.Split(service.Spec.ExternalName, "."), string(system))
		return s.dial(who, types.NamespacedName{Namespace: labels[1], Name: labels[0]}, host, path, hops-1)
	case strings.HasSuffix(name.Name, "-private"):
		return []string{strings.TrimSuffix(name.Name, "-private")}
	case name.Name == "plain":
		return []string{"plain"}
	default: // A revision's Service leads to the activator, which goes by the header.
		return []string{who.steersTo}
	}
}

// sendElsewhere is the gateway of the other class, which knows nothing of our annotations.
func (s simulation) sendElsewhere(who caller, host, path string, hops int) []string {
	for _, object := range s.objects {
		if ing, is := object.(*v1alpha1.Ingress); is && ing.Annotations[networking.IngressClassAnnotationKey] == otherGateway &&
			len(ing.Spec.Rules) > 0 && slices.Contains(ing.Spec.Rules[0].Hosts, host) && len(ing.Spec.Rules[0].HTTP.Paths[0].Splits) > 0 {
			who.steersTo = ing.Spec.Rules[0].HTTP.Paths[0].Splits[0].ServiceName
			backend := types.NamespacedName{Namespace: ing.Namespace, Name: who.steersTo}
			if service, _ := s.objects[keyOf(ns.Service(backend.Name))].(*corev1.Service); service != nil && service.Spec.Ports[0].Port == 80 {
				return s.dial(who, backend, host, path, hops-1)
			}
		}
	}
	return nil
}

func admits(host *routev3.VirtualHost, taken *routev3.Route, who caller) bool {
	setting := func(filter string) *anypb.Any {
		return cmp.Or(taken.GetTypedPerFilterConfig()[filter], host.GetTypedPerFilterConfig()[filter])
	}
	var token jwtv3.PerRouteConfig
	if setting("token").UnmarshalTo(&token) == nil && !token.GetDisabled() && !who.hasToken {
		return false
	}
	var ranges rbacfilterv3.RBACPerRoute
	if setting("source_ranges").UnmarshalTo(&ranges) != nil || ranges.GetRbac() == nil {
		return true
	}
	for _, denied := range ranges.GetRbac().GetRules().GetPolicies() {
		if slices.ContainsFunc(denied.GetPrincipals(), who.is) {
			return false
		}
	}
	return true
}

// is takes the caller to be connected directly, with no trusted proxy.
func (c caller) is(p *rbacv3.Principal) bool {
	switch {
	case p.GetOrIds() != nil:
		return slices.ContainsFunc(p.GetOrIds().GetIds(), c.is)
	case p.GetAndIds() != nil:
		return !slices.ContainsFunc(p.GetAndIds().GetIds(), func(each *rbacv3.Principal) bool { return !c.is(each) })
	case p.GetNotId() != nil:
		return !c.is(p.GetNotId())
	case p.GetDirectRemoteIp() != nil:
		cidr := p.GetDirectRemoteIp()
		return netip.PrefixFrom(netip.MustParseAddr(cidr.GetAddressPrefix()), int(cidr.GetPrefixLen().GetValue())).Contains(c.address)
	default:
		return p.GetAny()
	}
}
