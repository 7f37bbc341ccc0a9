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

// mirrors returns one for each selection. The sink is synced only while all of them are in touch.
func (s *Source) mirrors() (ingresses *mirror, others []*mirror) {
	var mu sync.Mutex
	behind := 0
	current := func(inTouch bool) {
		mu.Lock()
		defer mu.Unlock()
		if !inTouch {
			behind++
			s.sink.Lagging()
			return
		}
		behind--
		if behind == 0 {
			s.sink.Synced()
		}
	}
	set := func(object metav1.Object) {
		s.sink.Set(object)
		s.noteDeletion(object)
	}
	of := func(selected selection) *mirror {
		behind++
		return &mirror{selection: selected, set: set, remove: s.sink.Delete, current: current}
	}

	bundles := configMapNamed(s.kube, s.env.SystemNamespace, "")
	bundles.fields, bundles.labels = "", networking.TrustBundleLabelKey
	return of(selection{client: s.ingresses.NetworkingV1alpha1().RESTClient(), resource: "ingresses", example: &v1alpha1.Ingress{}}), []*mirror{
		of(selection{client: s.kube.CoreV1().RESTClient(), resource: "services", example: &corev1.Service{}}),
		of(selection{client: s.kube.DiscoveryV1().RESTClient(), resource: "endpointslices", example: &discoveryv1.EndpointSlice{}}),
		of(configMapNamed(s.kube, s.env.SystemNamespace, config.Name)),
		of(configMapNamed(s.kube, s.env.SystemNamespace, networkconfig.ConfigMapName)),
		of(bundles),
	}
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
