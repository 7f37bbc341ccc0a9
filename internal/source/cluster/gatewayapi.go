package cluster

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/kourier/kourier/internal/source"
)

func (s *Source) apiSelections() map[source.Watch]selection {
	custom := func(client rest.Interface, watch source.Watch, example runtime.Object) selection {
		return selection{client: client, resource: string(watch), example: example, mayBeUndefined: true}
	}
	return map[source.Watch]selection{
		source.GatewayClasses:  custom(s.api, source.GatewayClasses, &gatewayv1.GatewayClass{}),
		source.Gateways:        custom(s.api, source.Gateways, &gatewayv1.Gateway{}),
		source.ListenerSets:    custom(s.api, source.ListenerSets, &gatewayv1.ListenerSet{}),
		source.HTTPRoutes:      custom(s.api, source.HTTPRoutes, &gatewayv1.HTTPRoute{}),
		source.GRPCRoutes:      custom(s.api, source.GRPCRoutes, &gatewayv1.GRPCRoute{}),
		source.ReferenceGrants: custom(s.betaAPI, source.ReferenceGrants, &gatewayv1.ReferenceGrant{}),
		source.Namespaces:      {client: s.kube.CoreV1().RESTClient(), resource: "namespaces", example: &corev1.Namespace{}},
	}
}

// newAPIClient returns a client for which a bad object fails nothing. Whichever version it asks for, it decodes into the types of v1.
// ReferenceGrants are asked for in v1beta1, since releases of the API before 1.5 have no other.
func newAPIClient(restConfig *rest.Config, version string) (rest.Interface, error) {
	own := rest.CopyConfig(restConfig)
	own.APIPath, own.GroupVersion = "/apis", &schema.GroupVersion{Group: gatewayv1.GroupName, Version: version}
	own.NegotiatedSerializer = tolerantCodecs{scheme.Codecs.WithoutConversion(), decodeAPIKind}
	return rest.RESTClientFor(own)
}

// decodeAPIKind is a kindDecoder.
func decodeAPIKind(kind string, data []byte) (runtime.Object, error) {
	empty := map[string]runtime.Object{
		"GatewayClass": &gatewayv1.GatewayClass{}, "Gateway": &gatewayv1.Gateway{}, "HTTPRoute": &gatewayv1.HTTPRoute{},
		"GRPCRoute": &gatewayv1.GRPCRoute{}, "ReferenceGrant": &gatewayv1.ReferenceGrant{}, "ListenerSet": &gatewayv1.ListenerSet{},
	}
	item, isList := strings.CutSuffix(kind, "List")
	if empty[item] == nil {
		return nil, errOtherKind
	}
	if !isList {
		return decodeTolerantly(data, empty[item]), nil
	}
	list := &metav1.List{}
	err := utiljson.Unmarshal(data, list)
	for i, each := range list.Items {
		list.Items[i] = runtime.RawExtension{Object: decodeTolerantly(each.Raw, empty[item].DeepCopyObject())}
	}
	return list, err
}

// decodeTolerantly is for the numbers that the CRDs admit and the types refuse, such as a maxAge beyond 32 bits. The decoder
// goes on past those, so a route keeps its matches, and can answer them with 500.
func decodeTolerantly(data []byte, into runtime.Object) runtime.Object {
	if err := utiljson.Unmarshal(data, into); err != nil {
		object := into.(metav1.Object)
		object.SetAnnotations(labels.Merge(object.GetAnnotations(), labels.Set{source.UndecodableAnnotation: fmt.Sprintf("it cannot be decoded: %.500s", err)}))
	}
	return into
}
