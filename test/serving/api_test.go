package serving

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"knative.dev/networking/pkg/apis/networking"
	"knative.dev/pkg/apis"
	duckv1 "knative.dev/pkg/apis/duck/v1"

	"github.com/kourier/kourier/test/fixture"
	"github.com/kourier/kourier/test/serving/echo"
)

var (
	serviceKind = metav1.TypeMeta{APIVersion: "serving.knative.dev/v1", Kind: "Service"}
	mappingKind = metav1.TypeMeta{APIVersion: "serving.knative.dev/v1beta1", Kind: "DomainMapping"}
)

// object has the fields of both kinds that the tests use. Serving's own types would bring it into the product's go.mod.
type object struct {
	metav1.TypeMeta
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		Template *corev1.PodTemplateSpec `json:"template,omitempty"`
		Traffic  []target                `json:"traffic,omitempty"`
		Ref      *duckv1.KReference      `json:"ref,omitempty"`
		TLS      *secretTLS              `json:"tls,omitempty"`
	} `json:"spec"`
	Status status `json:"status,omitzero"`
}

type secretTLS struct {
	SecretName string `json:"secretName"`
}

type status struct {
	duckv1.Status
	LatestReadyRevisionName string `json:"latestReadyRevisionName"`
}

// newObject returns an object whose Ingress goes to the test's own Kourier.
func (s *serving) newObject(kind metav1.TypeMeta, name string, given annotations) object {
	all := annotations{networking.IngressClassAnnotationKey: s.Class}
	maps.Copy(all, given)
	return object{TypeMeta: kind, Metadata: metav1.ObjectMeta{Namespace: string(s.Namespace), Name: name, Annotations: all}}
}

func (s *serving) serviceObject(svc service) object {
	port := corev1.ContainerPort{Name: "http1", ContainerPort: applicationPort}
	if svc.H2C {
		port.Name = "h2c"
	}
	o := s.newObject(serviceKind, svc.Name, svc.Annotations)
	o.Metadata.Labels, o.Spec.Traffic = svc.Labels, svc.Traffic
	o.Spec.Template = &corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Annotations: svc.Template},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{
			Name: applicationContainer, Image: applicationImage, Ports: []corev1.ContainerPort{port},
			Env: []corev1.EnvVar{{Name: echo.ArrivalsVariable, Value: s.arrivalsFile}},
		}}},
	}
	return o
}

// applyAndAwait returns an object's status once its new generation is Ready.
func (s *serving) applyAndAwait(o object) status {
	s.t.Helper()
	fixture.NoError(s.t, s.applyRequest(o).Do(context.Background()).Error())
	var stored object
	fixture.Eventually(s.t, func() error {
		stored = s.stored(o)
		if stored.Status.ObservedGeneration != stored.Metadata.Generation || !stored.Status.GetCondition(apis.ConditionReady).IsTrue() {
			return fmt.Errorf("%s %s is not Ready at generation %d: %+v", o.Kind, o.Metadata.Name, stored.Metadata.Generation, stored.Status)
		}
		return nil
	})
	return stored.Status
}

func (s *serving) stored(o object) (stored object) {
	s.t.Helper()
	body, err := api().Get().AbsPath(s.pathOfObject(o)).DoRaw(context.Background())
	fixture.NoError(s.t, err)
	fixture.NoError(s.t, json.Unmarshal(body, &stored))
	return stored
}

// applyRequest applies on the server, which keeps the annotations that Serving's webhook adds and forbids removing.
func (s *serving) applyRequest(o object) *rest.Request {
	return api().Patch(types.ApplyPatchType).AbsPath(s.pathOfObject(o)).
		Param("fieldManager", "test").Param("force", "true").Body(fixture.Must(json.Marshal(o)))
}

func (s *serving) deleteAt(path string) {
	s.t.Helper()
	fixture.NoError(s.t, api().Delete().AbsPath(path).Do(context.Background()).Error())
}

// pathOf returns an object's path, or without a name that of all the namespace's objects of the kind.
func (s *serving) pathOf(kind metav1.TypeMeta, name string) string {
	return path.Join("/apis", kind.APIVersion, "namespaces", string(s.Namespace), strings.ToLower(kind.Kind)+"s", name)
}

// pathOfObject is pathOf for an object of any namespace.
func (s *serving) pathOfObject(o object) string {
	return strings.Replace(s.pathOf(o.TypeMeta, o.Metadata.Name), "/"+string(s.Namespace)+"/", "/"+o.Metadata.Namespace+"/", 1)
}

func api() rest.Interface { return cluster.Kube.Discovery().RESTClient() }
