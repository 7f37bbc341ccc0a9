package cluster

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"knative.dev/networking/pkg/apis/networking"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"
	networkconfig "knative.dev/networking/pkg/config"

	"github.com/kourier/kourier/internal/kube"
	"github.com/kourier/kourier/pkg/config"
)

// selection is the objects that one informer holds.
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

func (s *Source) informers() (ingresses cache.Store, all []cache.Controller) {
	bundles := configMapNamed(s.kube, s.env.SystemNamespace, "")
	bundles.fields, bundles.labels = "", networking.TrustBundleLabelKey
	for _, selected := range []selection{
		{client: s.kube.CoreV1().RESTClient(), resource: "services", example: &corev1.Service{}},
		{client: s.kube.DiscoveryV1().RESTClient(), resource: "endpointslices", example: &discoveryv1.EndpointSlice{}},
		configMapNamed(s.kube, s.env.SystemNamespace, config.Name),
		configMapNamed(s.kube, s.env.SystemNamespace, networkconfig.ConfigMapName),
		bundles,
	} {
		_, informer := selected.inform(s.sink.Set, s.sink.Delete)
		all = append(all, informer)
	}

	selected := selection{client: s.networking.NetworkingV1alpha1().RESTClient(), resource: "ingresses", example: &v1alpha1.Ingress{}}
	ingresses, informer := selected.inform(func(object metav1.Object) {
		s.sink.Set(object)
		s.noteDeletion(object)
	}, s.sink.Delete)
	return ingresses, append(all, informer)
}

func (s *Source) noteDeletion(object metav1.Object) {
	if ing := object.(*v1alpha1.Ingress); ing.DeletionTimestamp != nil && kube.Serves(s.env, ing) {
		s.release(ing)
	}
}

// WatchConfigMap calls changed with each version of one ConfigMap, and with an empty one when it is deleted.
func WatchConfigMap(ctx context.Context, client kubernetes.Interface, namespace, name string, changed func(*corev1.ConfigMap)) {
	_, informer := configMapNamed(client, namespace, name).inform(
		func(object metav1.Object) { changed(object.(*corev1.ConfigMap)) },
		func(metav1.Object) { changed(&corev1.ConfigMap{}) })
	informer.RunWithContext(ctx)
}

func (s selection) inform(set, remove func(metav1.Object)) (cache.Store, cache.Controller) {
	source := cache.NewFilteredListWatchFromClient(s.client, s.resource, s.namespace, func(options *metav1.ListOptions) {
		options.FieldSelector, options.LabelSelector = s.fields, s.labels
	})
	list := source.ListWithContextFunc
	source.ListWithContextFunc = func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		// Version 0 would get every object in one page, which is the peak of the process's memory.
		if options.ResourceVersion == "0" {
			options.ResourceVersion = ""
		}
		page, err := list(ctx, options)
		if err != nil {
			return nil, err
		}
		return page, meta.EachListItem(page, func(object runtime.Object) error { slim(object); return nil })
	}
	return cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: source,
		ObjectType:    s.example,
		Transform:     func(object any) (any, error) { slim(object.(runtime.Object)); return object, nil },
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(object any) { set(object.(metav1.Object)) },
			UpdateFunc: func(_, object any) { set(object.(metav1.Object)) },
			DeleteFunc: func(object any) {
				if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
					object = missed.Obj
				}
				remove(object.(metav1.Object))
			},
		},
	})
}
