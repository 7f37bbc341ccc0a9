package node

import (
	"context"
	"net"
	"net/netip"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	corelisters "k8s.io/client-go/listers/core/v1"
	discoverylisters "k8s.io/client-go/listers/discovery/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"github.com/kourier/kourier/test/rig"
)

// services makes Services reachable from pods and from the API server, by name and by cluster IP.
type services struct {
	node     *Node
	services corelisters.ServiceLister
	slices   discoverylisters.EndpointSliceLister
	// listeners belongs to the goroutine that handles the Services' events.
	listeners map[cache.ObjectName]map[netip.AddrPort]net.Listener
}

func (n *Node) serveServices(watches informers.SharedInformerFactory) error {
	s := &services{
		node: n, services: watches.Core().V1().Services().Lister(), slices: watches.Discovery().V1().EndpointSlices().Lister(),
		listeners: map[cache.ObjectName]map[netip.AddrPort]net.Listener{},
	}
	n.cluster.Delegate(s.resolve)
	return follow(watches.Core().V1().Services().Informer(),
		func(service *corev1.Service) {
			s.listen(service, service.Spec.Ports)
			n.record(service, n.giveAddress(service))
		},
		func(service *corev1.Service) { s.listen(service, nil) })
}

// giveAddress does a cloud's part. After a conflict, the newer version's event comes.
func (n *Node) giveAddress(service *corev1.Service) error {
	if !n.opts.Balancers || service.Spec.Type != corev1.ServiceTypeLoadBalancer || len(service.Status.LoadBalancer.Ingress) > 0 {
		return nil
	}
	service = service.DeepCopy()
	service.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: service.Spec.ClusterIP}}
	_, err := n.cluster.Kube.CoreV1().Services(service.Namespace).UpdateStatus(context.Background(), service, metav1.UpdateOptions{})
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func (s *services) resolve(name string) (address netip.Addr, alias string) {
	// A pod's search domains would complete NAME.NAMESPACE.
	serviceName, namespace, _ := strings.Cut(strings.TrimSuffix(name, ".svc.cluster.local"), ".")
	service, err := s.services.Services(namespace).Get(serviceName)
	if err != nil {
		return netip.Addr{}, ""
	}
	return clusterIP(service), strings.TrimSuffix(service.Spec.ExternalName, ".")
}

// listen keeps a proxy on exactly these ports of a Service's cluster IP. One that stays is not interrupted.
func (s *services) listen(service *corev1.Service, ports []corev1.ServicePort) {
	name, ip := cache.MetaObjectToName(service), clusterIP(service)
	if !ip.IsValid() {
		ports = nil
	}
	previous, current := s.listeners[name], map[netip.AddrPort]net.Listener{}
	for _, port := range ports {
		address := netip.AddrPortFrom(ip, uint16(port.Port))
		if listener, open := previous[address]; open {
			current[address] = listener
			delete(previous, address)
			continue
		}
		listener, err := net.Listen("tcp", address.String())
		if err != nil {
			s.node.record(service, err)
			continue
		}
		current[address] = listener
		rig.ProxyOn(listener, s.node.cluster.DialAs, func() []string { return s.readyEndpoints(name, s.portName(name, port.Port)) })
	}
	for _, listener := range previous {
		_ = listener.Close()
	}
	s.listeners[name] = current
}

// portName is looked up for each connection, because a port can be renamed while its proxy stays.
func (s *services) portName(name cache.ObjectName, number int32) string {
	if service, err := s.services.Services(name.Namespace).Get(name.Name); err == nil {
		for _, port := range service.Spec.Ports {
			if port.Port == number {
				return port.Name
			}
		}
	}
	return ""
}

func (s *services) readyEndpoints(service cache.ObjectName, portName string) (targets []string) {
	// A lister reads from memory, and cannot fail.
	slices, _ := s.slices.EndpointSlices(service.Namespace).List(labels.SelectorFromSet(labels.Set{discoveryv1.LabelServiceName: service.Name}))
	for _, slice := range slices {
		for _, port := range slice.Ports {
			for _, endpoint := range slice.Endpoints {
				if ptr.Deref(port.Name, "") == portName && ptr.Deref(endpoint.Conditions.Ready, true) {
					targets = append(targets, net.JoinHostPort(endpoint.Addresses[0], strconv.Itoa(int(*port.Port))))
				}
			}
		}
	}
	return targets
}

// clusterIP returns the zero address for a headless Service or an ExternalName.
func clusterIP(service *corev1.Service) netip.Addr {
	ip, _ := netip.ParseAddr(service.Spec.ClusterIP)
	return ip
}
