package address

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/kourier/kourier/internal/annotation"
	"github.com/kourier/kourier/internal/gatewayapi"
	"github.com/kourier/kourier/internal/owner"
	"github.com/kourier/kourier/internal/probe"
	"github.com/kourier/kourier/internal/route"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/envoy"
)

const (
	// GatewayAnnotation is on each Service that is made for a Gateway, and has that Gateway's namespace and name.
	GatewayAnnotation = annotation.Prefix + "gateway"
	// contentAnnotation has a hash of all that was written, by which a restart knows that nothing needs writing.
	contentAnnotation = annotation.Prefix + "content"
)

// serviceName has a part for people to read.
func serviceName(gateway types.NamespacedName) string {
	return fmt.Sprintf("gw-%.40s-%s", strings.ReplaceAll(gateway.Name, ".", "-"), gatewayapi.ID(gateway))
}

// GatewayOf returns the owner's name of the Gateway that a Service was made for, and false if it is none's.
func GatewayOf(service *corev1.Service) (types.NamespacedName, bool) {
	var written types.NamespacedName
	written.Namespace, written.Name, _ = strings.Cut(service.Annotations[GatewayAnnotation], "/")
	return owner.Gateway.Name(written.Namespace, written.Name), service.Name == serviceName(written)
}

// SetService takes one of the gateways' namespace, and nil for one that was deleted. It returns the Gateways that this concerns.
func (b *Book) SetService(name string, service *corev1.Service) (affected []types.NamespacedName) {
	if name == config.PublicService {
		b.public = service
		return append(slices.Collect(maps.Keys(b.requests)), owner.Gateway.Name(b.env.GatewayNamespace, gatewayapi.SharedName))
	}
	for gateway, old := range b.services {
		if old.Name == name {
			for _, target := range targetsOf(old) {
				b.released[target] = release{gateway, time.Now()}
			}
			delete(b.services, gateway)
			affected = append(affected, gateway)
		}
	}
	if service != nil {
		if gateway, is := GatewayOf(service); is {
			b.services[gateway], affected = service, append(affected, gateway)
		}
	}
	b.stale = b.stale || len(affected) > 0
	return affected
}

// targetsOf returns none for a nil Service, and leaves out any that we cannot have written.
func targetsOf(service *corev1.Service) map[uint16]uint16 {
	targets := map[uint16]uint16{}
	for _, port := range cmp.Or(service, &corev1.Service{}).Spec.Ports {
		if target := port.TargetPort.IntVal; target >= firstTarget && target < firstTarget+targetCount {
			targets[uint16(port.Port)] = uint16(target)
		}
	}
	return targets
}

// Service returns the one that has been made for a Gateway, or nil.
func (b *Book) Service(gateway types.NamespacedName) *corev1.Service { return b.services[gateway] }

// Gateways returns all that have a Service, whether or not they still exist.
func (b *Book) Gateways() []types.NamespacedName { return slices.Collect(maps.Keys(b.services)) }

// NextService returns what a Gateway's Service must become, or nil if it is to stay as it is. It does while the Gateway
// has no port that can be served, or there is no public Service to follow, since a balancer that is given up loses its address.
func (b *Book) NextService(gateway *gatewayv1.Gateway, class *gatewayv1.GatewayClass) *corev1.Service {
	name, _ := gatewayapi.NameOf(gateway)
	_, written := owner.Split(name)
	ports := b.portsOf(name)
	if ports == nil || b.public == nil {
		return nil
	}
	next := &corev1.Service{Spec: likePublic(b.public.Spec), ObjectMeta: metav1.ObjectMeta{
		Namespace: b.env.GatewayNamespace, Name: serviceName(written), Labels: map[string]string{}, Annotations: map[string]string{},
		// A Gateway cannot own an object in another namespace.
		OwnerReferences: []metav1.OwnerReference{{APIVersion: gatewayv1.GroupVersion.String(), Kind: string(owner.GatewayClass), Name: class.Name, UID: class.UID}},
	}}
	infrastructure := ptr.Deref(gateway.Spec.Infrastructure, gatewayv1.GatewayInfrastructure{})
	for key, value := range infrastructure.Labels {
		next.Labels[string(key)] = string(value)
	}
	for key, value := range infrastructure.Annotations {
		next.Annotations[string(key)] = string(value)
	}
	next.Spec.Ports, next.Annotations[GatewayAnnotation] = ports, written.String()
	stored := b.services[name]
	if stored != nil && stored.Spec.Type == corev1.ServiceTypeLoadBalancer && next.Spec.Type == stored.Spec.Type {
		next.Spec.LoadBalancerClass = stored.Spec.LoadBalancerClass // It cannot be changed, and trying would fail every write.
	}
	content, _ := json.Marshal(next) // A Service can be encoded.
	next.Annotations[contentAnnotation] = route.Digest(string(content), 8)

	switch {
	case stored == nil:
	case hasAllOf(stored, next):
		return nil
	default:
		next.ResourceVersion = stored.ResourceVersion
	}
	return next
}

// hasAllOf reports whether a stored Service has all that we write. Someone may have edited what keeps it private. What others add is theirs.
func hasAllOf(stored, ours *corev1.Service) bool {
	has, want := stored.Spec, ours.Spec
	lacksPort := func(port corev1.ServicePort) bool {
		return !slices.ContainsFunc(has.Ports, func(other corev1.ServicePort) bool {
			return other.Port == port.Port && other.TargetPort == port.TargetPort
		})
	}
	return maps.Equal(labels.Merge(stored.Labels, ours.Labels), stored.Labels) && maps.Equal(labels.Merge(stored.Annotations, ours.Annotations), stored.Annotations) &&
		maps.Equal(has.Selector, want.Selector) && !slices.ContainsFunc(want.Ports, lacksPort) && has.Type == want.Type &&
		(want.ExternalTrafficPolicy == "" || has.ExternalTrafficPolicy == want.ExternalTrafficPolicy) &&
		(len(want.LoadBalancerSourceRanges) == 0 || slices.Equal(has.LoadBalancerSourceRanges, want.LoadBalancerSourceRanges))
}

func (b *Book) portsOf(gateway types.NamespacedName) (ports []corev1.ServicePort) {
	a := b.assignments[gateway]
	for _, port := range b.requests[gateway].ports {
		if target := cmp.Or(a.Targets[port.Number], a.Planned[port.Number]); target != 0 {
			ports = append(ports, corev1.ServicePort{
				Name: fmt.Sprint(port.Scheme(), "-", port.Number), Protocol: corev1.ProtocolTCP, Port: int32(port.Number), TargetPort: intstr.FromInt32(int32(target)),
			})
		}
	}
	return ports
}

// likePublic copies how clients reach the public ports, and who may. It leaves out all that names one address.
func likePublic(public corev1.ServiceSpec) corev1.ServiceSpec {
	spec := corev1.ServiceSpec{
		Type: corev1.ServiceTypeClusterIP, Selector: map[string]string{config.GatewayLabel: config.GatewayApp},
		IPFamilyPolicy: public.IPFamilyPolicy, IPFamilies: public.IPFamilies,
	}
	if public.Type == corev1.ServiceTypeLoadBalancer || public.Type == corev1.ServiceTypeNodePort {
		spec.Type, spec.ExternalTrafficPolicy = public.Type, public.ExternalTrafficPolicy
		spec.LoadBalancerClass, spec.LoadBalancerSourceRanges = public.LoadBalancerClass, public.LoadBalancerSourceRanges
	}
	return spec
}

// IngressAddresses returns those of the public ports, for the status of a Kubernetes Ingress.
func (b *Book) IngressAddresses(cfg *config.Config) (all []networkingv1.IngressLoadBalancerIngress) {
	for _, each := range b.addressesOf(b.public, cfg) {
		if *each.Type == gatewayv1.IPAddressType {
			all = append(all, networkingv1.IngressLoadBalancerIngress{IP: each.Value})
		} else {
			all = append(all, networkingv1.IngressLoadBalancerIngress{Hostname: each.Value})
		}
	}
	return all
}

// Addresses returns where clients reach a Gateway: at its balancer or, if it is to have none, at its cluster IP.
func (b *Book) Addresses(g *gatewayapi.Gateway, cfg *config.Config) []gatewayv1.GatewayStatusAddress {
	if g.Space == envoy.SharedSpace {
		return b.addressesOf(b.public, cfg)
	}
	return b.addressesOf(b.services[cmp.Or(g.Parent, g.Name)], cfg)
}

func (b *Book) addressesOf(service *corev1.Service, cfg *config.Config) (all []gatewayv1.GatewayStatusAddress) {
	const most = 16 // That is the API's limit.
	add := func(kind gatewayv1.AddressType, values ...string) {
		for _, value := range values {
			if value != "" && value != corev1.ClusterIPNone && len(all) < most {
				all = append(all, gatewayv1.GatewayStatusAddress{Type: &kind, Value: value})
			}
		}
	}
	switch {
	case b.env.Standalone:
		add(gatewayv1.IPAddressType, probe.OwnAddress(cfg.ListenAddresses).String())
	case service == nil:
	case service.Spec.Type == corev1.ServiceTypeLoadBalancer:
		for _, balancer := range service.Status.LoadBalancer.Ingress {
			add(gatewayv1.IPAddressType, balancer.IP)
			add(gatewayv1.HostnameAddressType, balancer.Hostname)
		}
	case len(service.Spec.ExternalIPs) > 0:
		add(gatewayv1.IPAddressType, service.Spec.ExternalIPs...)
	default:
		add(gatewayv1.IPAddressType, service.Spec.ClusterIPs...)
	}
	return all
}
