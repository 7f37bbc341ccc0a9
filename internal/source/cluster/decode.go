package cluster

import (
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/rest"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"
	"knative.dev/networking/pkg/client/clientset/versioned/scheme"

	"github.com/kourier/kourier/internal/source"
)

// The Ingress's CRD admits values that its Go type refuses, such as a port beyond 32 bits, and the generated client
// then fails the whole list or watch. The built-in kinds have no such gap: the API server encodes them from the types
// that we decode into.

// newIngressClient returns a client for which a bad Ingress fails nothing.
func newIngressClient(restConfig *rest.Config) (rest.Interface, error) {
	own := rest.CopyConfig(restConfig)
	own.APIPath, own.GroupVersion, own.NegotiatedSerializer = "/apis", &v1alpha1.SchemeGroupVersion, tolerantCodecs{scheme.Codecs.WithoutConversion(), decodeIngressKind}
	return rest.RESTClientFor(own)
}

// kindDecoder returns errOtherKind for what the usual decoder is to read, such as a Status.
type kindDecoder func(kind string, data []byte) (runtime.Object, error)

var errOtherKind = errors.New("another kind")

type tolerantCodecs struct {
	runtime.NegotiatedSerializer
	decode kindDecoder
}

func (c tolerantCodecs) DecoderToVersion(decoder runtime.Decoder, version runtime.GroupVersioner) runtime.Decoder {
	return tolerantDecoder{c.NegotiatedSerializer.DecoderToVersion(decoder, version), c.decode}
}

type tolerantDecoder struct {
	usual  runtime.Decoder
	decode kindDecoder
}

func (d tolerantDecoder) Decode(data []byte, defaults *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	var header metav1.TypeMeta
	_ = json.Unmarshal(data, &header, anyText) // The usual decoder says what is wrong.
	object, err := d.decode(header.Kind, data)
	if errors.Is(err, errOtherKind) {
		return d.usual.Decode(data, defaults, into)
	}
	return object, new(header.GroupVersionKind()), err
}

// decodeIngressKind uses json/v2, which takes a third of the usual decoder's time.
func decodeIngressKind(kind string, data []byte) (runtime.Object, error) {
	switch kind {
	case "IngressList":
		list := &v1alpha1.IngressList{}
		return list, json.Unmarshal(data, list, anyText, eachIngress)
	case "Ingress":
		ing := &v1alpha1.Ingress{}
		return ing, decodeIngress(data, ing)
	default:
		return nil, errOtherKind
	}
}

var (
	// anyText accepts all that the usual decoder does, so that nothing in one Ingress can fail its list.
	anyText     = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	eachIngress = json.WithUnmarshalers(json.UnmarshalFunc(decodeIngress))
)

// decodeIngress keeps all that it safely can. After a fault in some splits the Ingress still holds its hosts and serves
// its other paths. After any other fault in the spec it has no rules, so its hosts are free for others to claim.
// It fails only on the metadata, which the API server has checked.
func decodeIngress(data []byte, ing *v1alpha1.Ingress) error {
	if json.Unmarshal(data, ing, anyText) == nil {
		return nil
	}
	var parts struct {
		metav1.TypeMeta
		Metadata metav1.ObjectMeta `json:"metadata"`
		Spec     jsontext.Value    `json:"spec"`
		Status   jsontext.Value    `json:"status"`
	}
	if err := utiljson.Unmarshal(data, &parts); err != nil {
		return err
	}
	spec, err := decodeSpec(parts.Spec)
	*ing = v1alpha1.Ingress{TypeMeta: parts.TypeMeta, ObjectMeta: parts.Metadata, Spec: spec, Status: decodeStatus(parts.Status)}
	if err != nil {
		metav1.SetMetaDataAnnotation(&ing.ObjectMeta, source.UndecodableAnnotation, fmt.Sprintf("%.500s", err))
	}
	return nil
}

// decodeSpec leaves a path without splits if they are at fault, so that it answers 503. After any other fault the
// spec is empty, since leaving out a field such as the visibility could expose what was meant to be private.
func decodeSpec(data jsontext.Value) (v1alpha1.IngressSpec, error) {
	if len(data) == 0 {
		return v1alpha1.IngressSpec{}, nil
	}
	var loose struct {
		v1alpha1.IngressSpec
		Rules []struct {
			v1alpha1.IngressRule
			HTTP struct {
				Paths []struct {
					v1alpha1.HTTPIngressPath
					Splits jsontext.Value `json:"splits"`
				} `json:"paths"`
			} `json:"http"`
		} `json:"rules"`
	}
	if err := utiljson.Unmarshal(data, &loose); err != nil {
		return v1alpha1.IngressSpec{}, fmt.Errorf("the spec cannot be decoded: %w", err)
	}
	spec := loose.IngressSpec
	var fault error
	for i, rule := range loose.Rules {
		if rule.HTTP.Paths != nil {
			rule.IngressRule.HTTP = &v1alpha1.HTTPIngressRuleValue{}
		}
		for j, path := range rule.HTTP.Paths {
			var splits []v1alpha1.IngressBackendSplit
			if err := utiljson.Unmarshal(path.Splits, &splits); err == nil {
				path.HTTPIngressPath.Splits = splits
			} else if fault == nil && len(path.Splits) > 0 {
				fault = fmt.Errorf("rules[%d].paths[%d].splits cannot be decoded: %w", i, j, err)
			}
			rule.IngressRule.HTTP.Paths = append(rule.IngressRule.HTTP.Paths, path.HTTPIngressPath)
		}
		spec.Rules = append(spec.Rules, rule.IngressRule)
	}
	return spec, fault
}

// decodeStatus drops conditions that are at fault. The controller then writes new ones.
func decodeStatus(data jsontext.Value) v1alpha1.IngressStatus {
	var loose struct {
		v1alpha1.IngressStatus
		Conditions jsontext.Value `json:"conditions"`
	}
	status := &loose.IngressStatus
	if utiljson.Unmarshal(data, &loose) != nil || utiljson.Unmarshal(loose.Conditions, &status.Conditions) != nil {
		status.Conditions = nil
	}
	return *status
}
