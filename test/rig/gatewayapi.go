package rig

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/kourier/kourier/internal/gatewayapi"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/test/fixture"
)

// RoutesLabel is what the shipped shared Gateway admits namespaces by.
const RoutesLabel = "kourier.knative.dev/routes"

var apiResources = []string{"gatewayclasses", "gateways", "listenersets", "httproutes", "grpcroutes", "referencegrants"}

// DefineGatewayAPI installs the CRDs of the experimental channel, which has retries, unless they are there.
func (c *Cluster) DefineGatewayAPI() error {
	c.definitions.Lock()
	defer c.definitions.Unlock()
	if c.hasGatewayAPI {
		return nil
	}
	c.hasGatewayAPI = true
	return c.DefineChannel("experimental")
}

// DefineChannel installs or replaces the CRDs of the kinds that Kourier reads, and waits until they are served.
func (c *Cluster) DefineChannel(channel string) error {
	for _, resource := range apiResources {
		crd, err := os.ReadFile(filepath.Join(os.Getenv(gatewayAPIVariable), "config", "crd", channel, gatewayv1.GroupName+"_"+resource+".yaml"))
		if err == nil {
			_, err = c.applyManifest(string(crd))
		}
		if err != nil {
			return err
		}
	}
	return c.awaitAPIResources(func(err error) error { return err })
}

// UndefineGatewayAPI deletes the CRDs, and so all their objects. No other test may be running.
func (c *Cluster) UndefineGatewayAPI() error {
	c.hasGatewayAPI = false
	definitions := c.dynamic.Resource(schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"})
	for _, resource := range apiResources {
		if err := definitions.Delete(context.Background(), resource+"."+gatewayv1.GroupName, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return c.awaitAPIResources(func(err error) error {
		return fixture.Differs("the kind is undefined", apierrors.IsNotFound(err), true)
	})
}

// awaitAPIResources waits until check is content with what comes of listing each.
func (c *Cluster) awaitAPIResources(check func(error) error) error {
	return c.await(func(ctx context.Context) (all error) {
		for _, resource := range apiResources {
			_, err := c.dynamic.Resource(schema.GroupVersion(gatewayv1.GroupVersion).WithResource(resource)).List(ctx, metav1.ListOptions{Limit: 1})
			all = errors.Join(all, check(err))
		}
		return all
	})
}

// GrantGatewayAPI applies the shipped rights.
func (in *Installation) GrantGatewayAPI() {
	fixture.Must(in.applyManifest(in.rename.Replace(readManifests(Repository("gateway-api", "rbac.yaml")))))
}

// RevokeGatewayAPI takes away those for the whole cluster.
func (in *Installation) RevokeGatewayAPI() {
	in.Delete(&rbacv1.ClusterRoleBinding{ObjectMeta: metav1.ObjectMeta{Name: "net-kourier-gateway-api-" + string(in.System)}})
	in.awaitRights([]Right{{gatewayv1.GroupName, "httproutes", "watch"}}, false)
}

// ShareGateway applies the shipped GatewayClass, under the name of the installation's class, and the shared Gateway.
// It labels the test's namespace, and gives the public Service an address.
func (in *Installation) ShareGateway() {
	controller := gatewayapi.Controller(config.Environment{IngressClass: in.Class})
	own := strings.NewReplacer(gatewayapi.DefaultController, string(controller), "gatewayClassName: kourier", "gatewayClassName: "+in.Class,
		"name: kourier\n  labels", "name: "+in.Class+"\n  labels")
	fixture.Must(in.applyManifest(own.Replace(in.rename.Replace(readManifests(Repository("gateway-api", "shared.yaml"))))))
	in.Admit(in.Namespace)
	in.GiveAddress(config.PublicService, in.PublicIP)
}

// Admit makes a namespace, or labels one, for the shared Gateway.
func (in *Installation) Admit(namespace fixture.Namespace) {
	in.Apply(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: string(namespace), Labels: map[string]string{RoutesLabel: "true"}}})
}

// GiveAddress does a cloud's part for a Service in the gateways' namespace.
func (in *Installation) GiveAddress(service string, address netip.Addr) {
	in.tb.Helper()
	patch := fmt.Appendf(nil, `{"status": {"loadBalancer": {"ingress": [{"ip": "%s"}]}}}`, address)
	_, err := in.Kube.CoreV1().Services(string(in.GatewayNamespace)).Patch(context.Background(), service, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	in.check(err)
}

// Shared returns a parentRef of the shared Gateway.
func (in *Installation) Shared() gatewayv1.ParentReference {
	return gatewayv1.ParentReference{Name: gatewayapi.SharedName, Namespace: new(gatewayv1.Namespace(in.GatewayNamespace))}
}

// ownAPIObject gives a route without parents the shared Gateway, and a Gateway without a class the installation's.
func (in *Installation) ownAPIObject(object runtime.Object) runtime.Object {
	if gateway, is := object.(*gatewayv1.Gateway); is && gateway.Spec.GatewayClassName == "" {
		own := *gateway
		own.Spec.GatewayClassName = gatewayv1.ObjectName(in.Class)
		return &own
	}
	if route := gatewayapi.RouteOf(object.(metav1.Object)); route != nil && route.Parents() == nil {
		return route.WithParents([]gatewayv1.ParentReference{in.Shared()}).(runtime.Object)
	}
	return object
}

// Current returns an object as the API server has it now.
func Current[T runtime.Object](in *Installation, object T) T {
	in.tb.Helper()
	wanted, resource := in.untyped(object)
	stored, err := resource.Get(context.Background(), wanted.GetName(), metav1.GetOptions{})
	in.check(err)
	current := reflect.New(reflect.TypeOf(object).Elem()).Interface().(T)
	in.check(runtime.DefaultUnstructuredConverter.FromUnstructured(stored.Object, current))
	return current
}

// AwaitCondition waits until a Gateway, a ListenerSet or the last parent of a route, has a condition for its current generation, and returns its message.
func (in *Installation) AwaitCondition(object runtime.Object, kind string, status metav1.ConditionStatus, reason string) (message string) {
	in.tb.Helper()
	fixture.Eventually(in.tb, func() error {
		stored := Current(in, object).(metav1.Object)
		if set, is := stored.(*gatewayv1.ListenerSet); is {
			stored = gatewayapi.AsGateway(set)
		}
		var all []metav1.Condition
		if gateway, is := stored.(*gatewayv1.Gateway); is {
			all = gateway.Status.Conditions
		} else if parents := gatewayapi.RouteOf(stored).Status.Parents; len(parents) > 0 {
			all = parents[len(parents)-1].Conditions
		}
		c := meta.FindStatusCondition(all, kind)
		if c == nil || c.Status != status || c.Reason != reason || c.ObservedGeneration != stored.GetGeneration() {
			return fmt.Errorf("%s: want %s=%s %s at generation %d, have %+v", stored.GetName(), kind, status, reason, stored.GetGeneration(), all)
		}
		message = c.Message
		return nil
	})
	return message
}

// Attach applies routes, and waits until they are accepted with all their backends, and the gateway has them.
func (in *Installation) Attach(routes ...runtime.Object) {
	in.tb.Helper()
	in.Apply(routes...)
	for _, route := range routes {
		in.AwaitCondition(route, "Accepted", metav1.ConditionTrue, "Accepted")
		in.AwaitCondition(route, "ResolvedRefs", metav1.ConditionTrue, "ResolvedRefs")
	}
	AwaitSync(1, in.Controller)
}

// ServiceOf waits for the Service of a Gateway with an address of its own.
func (in *Installation) ServiceOf(gateway *gatewayv1.Gateway) (service *corev1.Service) {
	in.tb.Helper()
	fixture.Eventually(in.tb, func() error {
		service = in.FindServiceOf(gateway)
		return fixture.Differs("the Gateway has a Service", service != nil, true)
	})
	return service
}

// FindServiceOf returns nil if there is none.
func (in *Installation) FindServiceOf(gateway *gatewayv1.Gateway) *corev1.Service {
	for _, service := range fixture.Must(in.Kube.CoreV1().Services(string(in.GatewayNamespace)).List(context.Background(), metav1.ListOptions{})).Items {
		if service.Annotations["kourier.knative.dev/gateway"] == fixture.NameOf(gateway).String() {
			return &service
		}
	}
	return nil
}

// Open applies a Gateway, gives it an address, and waits until it is programmed. It returns where gateways listen for each of its ports.
func (in *Installation) Open(gateway *gatewayv1.Gateway) map[int32]uint16 {
	in.tb.Helper()
	in.Apply(gateway)
	in.GiveAddress(in.ServiceOf(gateway).Name, in.NewAddress())
	in.AwaitCondition(gateway, "Programmed", metav1.ConditionTrue, "Programmed")
	targets := map[int32]uint16{}
	for _, port := range in.ServiceOf(gateway).Spec.Ports {
		targets[port.Port] = uint16(port.TargetPort.IntVal)
	}
	return targets
}
