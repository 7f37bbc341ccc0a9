package rig

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"knative.dev/networking/pkg/apis/networking"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/test/fixture"
)

// Options vary an installation. The zero value is one controller, one scoped gateway, and the shipped manifests.
type Options struct {
	Layout Layout
	// Settings is config-kourier's data at the start.
	Settings map[string]string
	Env      []string
	// GatewayAPI turns that on, with the shipped rights and shared Gateway, which admits the test's namespace.
	GatewayAPI bool
	// Ingresses turns on Kubernetes' own, with the shipped rights and class.
	Ingresses bool
	// Sole takes the usual namespaces and class, which only one installation at a time can have.
	Sole bool
	// Empty starts no controller and no gateway.
	Empty bool
	// Direct leaves out the proxy before xDS, so that gateways can reach only the first controller's host.
	Direct bool
	// HiddenGateways has the proxy before xDS hide the gateways' addresses, as a mesh or masquerading does.
	HiddenGateways bool
	// Binary and Manifests, a file or a folder, replace ours.
	Binary, Manifests string
	// LongestStart replaces the usual limit on the wait for a healthy controller.
	LongestStart time.Duration
}

// Installation is Kourier in a cluster, and a namespace for the test's objects. Its methods fail the test on errors.
type Installation struct {
	*Cluster
	fixture.Namespace
	System, GatewayNamespace fixture.Namespace
	Class                    string
	// Controller and Gateway are those that Install started.
	Controller *Controller
	Gateway    *Gateway
	// XDS is the controller's Service, and PublicIP the address of the gateways'.
	XDS      *Proxy
	PublicIP netip.Addr
	// ExpectRejections allows the rejected updates that otherwise fail the test.
	ExpectRejections bool

	tb        testing.TB
	opts      Options
	xdsIP     netip.Addr
	rename    *strings.Replacer
	manifests map[string]*unstructured.Unstructured

	mu         sync.Mutex
	xdsTargets []string
	ready      []*Gateway
	// listed has the addresses in the slice of kourier-internal, ready or not.
	listed []netip.Addr
}

// Install applies the manifests, in namespaces and with a class of their own.
func (c *Cluster) Install(tb testing.TB, opts Options) *Installation {
	tb.Helper()
	id := fmt.Sprint(c.installations.Add(1))
	in := &Installation{
		Cluster: c, tb: tb, opts: opts, Class: "class" + id, PublicIP: c.NewAddress(),
		Namespace: fixture.Namespace("app" + id), System: fixture.Namespace("system" + id), GatewayNamespace: fixture.Namespace("gateway" + id),
	}
	if opts.Sole {
		in.Class, in.System, in.GatewayNamespace = config.DefaultIngressClass, "knative-serving", "kourier-system"
	}
	in.rename = strings.NewReplacer("knative-serving", string(in.System), "kourier-system", string(in.GatewayNamespace))
	for _, name := range []fixture.Namespace{in.Namespace, in.System} {
		in.Apply(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: string(name)}})
	}
	in.manifests = fixture.Must(c.applyManifest(in.rename.Replace(readManifests(cmp.Or(opts.Manifests, Repository("config"))))))
	if opts.GatewayAPI {
		in.check(c.DefineGatewayAPI())
		in.GrantGatewayAPI()
		in.ShareGateway()
	}
	if opts.Ingresses {
		in.GrantIngresses()
	}
	in.Configure(opts.Settings)
	in.Apply(
		in.System.ConfigMap("config-observability", map[string]string{"metrics-protocol": "prometheus", "runtime-profiling": "enabled"}),
		in.System.ConfigMap("config-leader-election", map[string]string{"lease-duration": "6s", "renew-deadline": "4s", "retry-period": "500ms"}),
		in.System.ConfigMap("config-network", nil),
	)
	in.startServices()
	if !opts.Empty {
		in.Controller = in.StartController()
		in.Gateway = in.StartGateway()
	}
	return in
}

// Switch applies another version's manifests, except for its settings. Controllers and gateways that start later are of that version.
func (in *Installation) Switch(binary, manifests string) {
	in.opts.Binary = binary
	in.manifests = fixture.Must(in.applyManifest(in.rename.Replace(readManifests(manifests, "200-config.yaml"))))
}

func readManifests(path string, except ...string) string {
	names := fixture.Must(filepath.Glob(filepath.Join(path, "*.yaml")))
	if len(names) == 0 {
		names = []string{path}
	}
	var documents []string
	for _, name := range names {
		if !slices.Contains(except, filepath.Base(name)) {
			documents = append(documents, string(fixture.Must(os.ReadFile(name))))
		}
	}
	return strings.Join(documents, "\n---\n")
}

func (in *Installation) startServices() {
	xds, local := in.NewAddress(), in.NewAddress()
	in.xdsIP = xds
	in.Name(xds, in.xdsName())
	in.Name(local, in.LocalGateway())
	dial := in.DialAs
	if in.opts.HiddenGateways {
		dial = Masquerade
	}
	in.XDS = NewProxy(in.tb, xds, 18000, dial, func() []string {
		in.mu.Lock()
		defer in.mu.Unlock()
		return slices.Clone(in.xdsTargets)
	})
	for port, target := range map[netip.AddrPort]uint16{
		netip.AddrPortFrom(local, 80): Local, netip.AddrPortFrom(local, 443): LocalTLS,
		netip.AddrPortFrom(in.PublicIP, 80): Public, netip.AddrPortFrom(in.PublicIP, 443): PublicTLS,
	} {
		NewProxy(in.tb, port.Addr(), port.Port(), Masquerade, func() (targets []string) {
			for _, g := range in.ReadyGateways() {
				targets = append(targets, g.At(target))
			}
			return targets
		})
	}
}

// XDSAddress returns where the controller's Service listens.
func (in *Installation) XDSAddress() string { return netip.AddrPortFrom(in.xdsIP, 18000).String() }

func (in *Installation) xdsName() string { return "net-kourier-controller." + string(in.System) }

// LocalGateway returns the DNS name of the Service kourier-internal.
func (in *Installation) LocalGateway() string {
	return in.GatewayNamespace.LocalHost(config.LocalService)
}

// RouteXDS replaces the servers behind the controller's Service. Open connections stay.
func (in *Installation) RouteXDS(targets ...string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.xdsTargets = targets
}

// Container returns the only container of one of the manifests' Deployments.
func (in *Installation) Container(deployment string) corev1.Container {
	var d appsv1.Deployment
	in.check(runtime.DefaultUnstructuredConverter.FromUnstructured(in.manifests["Deployment/"+deployment].Object, &d))
	return d.Spec.Template.Spec.Containers[0]
}

// Configure replaces config-kourier's data.
func (in *Installation) Configure(settings map[string]string) {
	in.tb.Helper()
	if in.opts.GatewayAPI {
		settings = labels.Merge(labels.Set{config.GatewayAPIKey: "true"}, settings)
	}
	if in.opts.Ingresses {
		settings = labels.Merge(labels.Set{config.IngressKey: "true"}, settings)
	}
	in.Apply(in.System.ConfigMap(config.Name, settings))
}

// Apply creates or replaces objects. An Ingress of the usual class gets the installation's.
func (in *Installation) Apply(objects ...runtime.Object) {
	in.tb.Helper()
	for _, object := range objects {
		in.check(in.Put(in.Own(object)))
	}
}

// Own gives an Ingress of the usual class the installation's. For a Gateway or a route, see ownAPIObject.
func (in *Installation) Own(object runtime.Object) runtime.Object {
	if ing, is := object.(*networkingv1.Ingress); is {
		return in.ownKubernetesIngress(ing)
	}
	ing, ok := object.(*v1alpha1.Ingress)
	if !ok || ing.Annotations[networking.IngressClassAnnotationKey] != config.DefaultIngressClass {
		return in.ownAPIObject(object)
	}
	own := *ing
	own.Annotations = maps.Clone(ing.Annotations)
	own.Annotations[networking.IngressClassAnnotationKey] = in.Class
	return &own
}

// Delete deletes objects.
func (in *Installation) Delete(objects ...runtime.Object) {
	in.tb.Helper()
	for _, object := range objects {
		in.check(in.Remove(object))
	}
}

func (in *Installation) check(err error) {
	in.tb.Helper()
	if err != nil {
		in.tb.Fatal(err)
	}
}
