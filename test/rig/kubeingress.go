package rig

import (
	"context"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kourier/kourier/internal/kubeingress"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/test/fixture"
)

// GrantIngresses applies the shipped rights and IngressClass, under the name of the installation's class. It gives the public Service an address.
func (in *Installation) GrantIngresses() {
	own := strings.NewReplacer(kubeingress.DefaultController, in.IngressController(), "name: kourier\n", "name: "+in.Class+"\n")
	fixture.Must(in.applyManifest(own.Replace(in.rename.Replace(readManifests(Repository("ingress"))))))
	in.GiveAddress(config.PublicService, in.PublicIP)
}

// IngressController is what the installation's IngressClasses name.
func (in *Installation) IngressController() string {
	return kubeingress.Controller(config.Environment{IngressClass: in.Class})
}

// ownKubernetesIngress gives one without a class the installation's.
func (in *Installation) ownKubernetesIngress(ing *networkingv1.Ingress) *networkingv1.Ingress {
	own := *ing
	if kubeingress.ClassOf(ing) == "" {
		own.Spec.IngressClassName = &in.Class
	}
	return &own
}

// AddressOf returns the first in a Kubernetes Ingress's status, if there is one.
func (in *Installation) AddressOf(ing *networkingv1.Ingress) string {
	for _, balancer := range Current(in, ing).Status.LoadBalancer.Ingress {
		return balancer.IP + balancer.Hostname
	}
	return ""
}

// Publish applies Kubernetes Ingresses, and waits until they have the public address, and the gateway is up to date.
func (in *Installation) Publish(ingresses ...*networkingv1.Ingress) {
	in.tb.Helper()
	for _, ing := range ingresses {
		in.Apply(ing)
	}
	for _, ing := range ingresses {
		fixture.Becomes(in.tb, "the address of "+ing.Name, func() string { return in.AddressOf(ing) }, in.PublicIP.String())
	}
	AwaitSync(1, in.Controller)
}

// HostLeases returns the namespace that is recorded for each host of Kubernetes' Ingresses.
func (in *Installation) HostLeases() map[string]string {
	all := map[string]string{}
	for _, lease := range fixture.Must(in.Kube.CoordinationV1().Leases(string(in.GatewayNamespace)).List(context.Background(), metav1.ListOptions{})).Items {
		all[lease.Annotations[kubeingress.HostKey]] = *lease.Spec.HolderIdentity
	}
	return all
}
