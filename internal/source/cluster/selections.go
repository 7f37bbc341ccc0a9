package cluster

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"knative.dev/networking/pkg/apis/networking"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"
	networkconfig "knative.dev/networking/pkg/config"

	"github.com/kourier/kourier/pkg/config"
)

// selection is the objects that one mirror holds.
type selection struct {
	client              rest.Interface
	resource, namespace string
	example             runtime.Object
	fields, labels      string
}

func configMapNamed(client kubernetes.Interface, namespace, name string) selection {
	return selection{
		client: client.CoreV1().RESTClient(), resource: "configmaps", example: &corev1.ConfigMap{},
		namespace: namespace, fields: "metadata.name=" + name,
	}
}

// mirrors returns one for each selection. The first is of the Ingresses.
func (s *Source) mirrors() []*mirror {
	bundles := configMapNamed(s.kube, s.env.SystemNamespace, "")
	bundles.fields, bundles.labels = "", networking.TrustBundleLabelKey
	selections := []selection{
		{client: s.networking.NetworkingV1alpha1().RESTClient(), resource: "ingresses", example: &v1alpha1.Ingress{}},
		{client: s.kube.CoreV1().RESTClient(), resource: "services", example: &corev1.Service{}},
		{client: s.kube.DiscoveryV1().RESTClient(), resource: "endpointslices", example: &discoveryv1.EndpointSlice{}},
		configMapNamed(s.kube, s.env.SystemNamespace, config.Name),
		configMapNamed(s.kube, s.env.SystemNamespace, networkconfig.ConfigMapName),
		bundles,
	}

	var mu sync.Mutex
	behind := len(selections)
	current := func(inTouch bool) {
		mu.Lock()
		defer mu.Unlock()
		if !inTouch {
			behind++
			s.sink.Lagging()
		} else if behind--; behind == 0 {
			s.sink.Synced()
		}
	}
	set := func(object metav1.Object) {
		s.sink.Set(object)
		s.noteDeletion(object)
	}
	var all []*mirror
	for _, selected := range selections {
		all = append(all, &mirror{selection: selected, set: set, remove: s.sink.Delete, current: current})
	}
	return all
}

// WatchConfigMap calls changed with each version of one ConfigMap, and with an empty one when it is deleted.
func WatchConfigMap(ctx context.Context, client kubernetes.Interface, namespace, name string, changed func(*corev1.ConfigMap)) {
	m := &mirror{
		selection: configMapNamed(client, namespace, name),
		set:       func(object metav1.Object) { changed(object.(*corev1.ConfigMap)) },
		remove:    func(metav1.Object) { changed(&corev1.ConfigMap{}) },
		current:   func(bool) {},
	}
	m.run(ctx)
}
