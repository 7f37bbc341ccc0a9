package cluster

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"knative.dev/networking/pkg/apis/networking"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"
	networkconfig "knative.dev/networking/pkg/config"

	"github.com/kourier/kourier/internal/source"
	"github.com/kourier/kourier/pkg/config"
)

// selection is the objects that one mirror holds.
type selection struct {
	client              rest.Interface
	resource, namespace string
	example             runtime.Object
	fields, labels      string
	// mayBeUndefined means that the kind counts as empty while its CRD is not installed.
	mayBeUndefined bool
}

func configMapNamed(client kubernetes.Interface, namespace, name string) selection {
	return selection{
		client: client.CoreV1().RESTClient(), resource: "configmaps", example: &corev1.ConfigMap{},
		namespace: namespace, fields: "metadata.name=" + name,
	}
}

// contactOf returns the contact of a watch that has yet to begin.
func contactOf(watch source.Watch, sink Sink) *contact {
	sink.Lagging(watch, nil)
	return &contact{lost: func(cause error) { sink.Lagging(watch, cause) }, regained: func() { sink.CaughtUp(watch) }}
}

// selections are those that are always watched.
func (s *Source) selections() map[source.Watch]selection {
	bundles := configMapNamed(s.kube, s.env.SystemNamespace, "")
	bundles.fields, bundles.labels = "", networking.TrustBundleLabelKey
	return map[source.Watch]selection{
		source.Ingresses:      {client: s.ingresses, resource: "ingresses", example: &v1alpha1.Ingress{}},
		source.Services:       {client: s.kube.CoreV1().RESTClient(), resource: "services", example: &corev1.Service{}},
		source.EndpointSlices: {client: s.kube.DiscoveryV1().RESTClient(), resource: "endpointslices", example: &discoveryv1.EndpointSlice{}},
		source.KourierConfig:  configMapNamed(s.kube, s.env.SystemNamespace, config.Name),
		source.NetworkConfig:  configMapNamed(s.kube, s.env.SystemNamespace, networkconfig.ConfigMapName),
		source.TrustBundles:   bundles,
		source.GatewayPods: {
			client: s.kube.CoreV1().RESTClient(), resource: "pods", example: &corev1.Pod{},
			namespace: s.env.GatewayNamespace, labels: config.GatewayLabel + "=" + config.GatewayApp,
		},
	}
}

func (s *Source) mirrorsOf(selections map[source.Watch]selection) map[source.Watch]*mirror {
	change := func(deleted, set []metav1.Object) {
		s.sink.Change(deleted, set)
		for _, object := range set {
			s.noteDeletion(object)
		}
	}
	mirrors := map[source.Watch]*mirror{}
	for watch, selected := range selections {
		mirrors[watch] = &mirror{selection: selected, contact: contactOf(watch, s.sink), change: change, listing: func() { s.sink.Listing(watch) }}
	}
	return mirrors
}

// WatchConfigMap calls changed with each version of one ConfigMap, and with an empty one when it is deleted.
func WatchConfigMap(ctx context.Context, client kubernetes.Interface, namespace, name string, changed func(*corev1.ConfigMap)) {
	m := &mirror{
		selection: configMapNamed(client, namespace, name),
		// The reflector logs its failures, and nothing that is served depends on these ConfigMaps.
		contact: &contact{lost: func(error) {}, regained: func() {}},
		listing: func() {},
		change: func(deleted, set []metav1.Object) {
			if len(deleted) > 0 {
				changed(&corev1.ConfigMap{})
			}
			for _, object := range set {
				changed(object.(*corev1.ConfigMap))
			}
		},
	}
	m.run(ctx)
}
