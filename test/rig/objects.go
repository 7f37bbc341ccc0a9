package rig

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"reflect"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/util/retry"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/kourier/kourier/test/fixture"
)

// Put creates an object, or replaces all but the status of the one with its name.
func (c *Cluster) Put(object runtime.Object) error {
	wanted, resource := c.untyped(object)
	ctx := context.Background()
	wanted.SetResourceVersion("")
	if _, err := resource.Create(ctx, wanted, metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
		return err
	}
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		stored, err := resource.Get(ctx, wanted.GetName(), metav1.GetOptions{})
		if err == nil {
			wanted.SetResourceVersion(stored.GetResourceVersion())
			_, err = resource.Update(ctx, wanted, metav1.UpdateOptions{})
		}
		return err
	})
}

// Remove deletes the object of the same kind and name, if there is one.
func (c *Cluster) Remove(object runtime.Object) error {
	unwanted, resource := c.untyped(object)
	if err := resource.Delete(context.Background(), unwanted.GetName(), metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}

// WithKind returns a copy of an object with its apiVersion and kind filled in.
func WithKind(object runtime.Object) runtime.Object {
	object = object.DeepCopyObject()
	if kinds, _, err := scheme.Scheme.ObjectKinds(object); err == nil {
		object.GetObjectKind().SetGroupVersionKind(kinds[0])
	} else if kind := reflect.TypeOf(object).Elem().Name(); kind == "Ingress" {
		object.GetObjectKind().SetGroupVersionKind(v1alpha1.SchemeGroupVersion.WithKind(kind))
	} else {
		object.GetObjectKind().SetGroupVersionKind(schema.GroupVersion(gatewayv1.GroupVersion).WithKind(kind))
	}
	return object
}

// Documents returns objects as a file of YAML. JSON is YAML too.
func Documents(objects ...runtime.Object) (text string) {
	for _, object := range objects {
		text += "---\n" + string(fixture.Must(json.Marshal(WithKind(object)))) + "\n"
	}
	return text
}

func (c *Cluster) untyped(object runtime.Object) (*unstructured.Unstructured, dynamic.ResourceInterface) {
	u := &unstructured.Unstructured{Object: fixture.Must(runtime.DefaultUnstructuredConverter.ToUnstructured(WithKind(object)))}
	resource, _ := meta.UnsafeGuessKindToResource(u.GroupVersionKind())
	resource.Resource = strings.Replace(resource.Resource, "gatewaies", "gateways", 1)
	return u, c.dynamic.Resource(resource).Namespace(u.GetNamespace())
}

// applyManifest puts each document in some YAML, and returns them by kind and name.
func (c *Cluster) applyManifest(text string) (map[string]*unstructured.Unstructured, error) {
	objects := map[string]*unstructured.Unstructured{}
	documents := yaml.NewYAMLToJSONDecoder(strings.NewReader(text))
	for {
		object := &unstructured.Unstructured{}
		if err := documents.Decode(&object.Object); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, err
		}
		if len(object.Object) == 0 {
			continue
		}
		objects[object.GetKind()+"/"+object.GetName()] = object
		if object.GetKind() == "ClusterRoleBinding" { // Installations share the cluster, and each needs its own.
			subjects, _, _ := unstructured.NestedSlice(object.Object, "subjects")
			object.SetName(object.GetName() + "-" + subjects[0].(map[string]any)["namespace"].(string))
		}
		if err := c.Put(object); err != nil {
			return nil, err
		}
	}
}
