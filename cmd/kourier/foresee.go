package main

import (
	"context"
	"net/http"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"knative.dev/networking/pkg/apis/networking"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/internal/explain"
	"github.com/kourier/kourier/internal/manifest"
	"github.com/kourier/kourier/internal/source/files"
	"github.com/kourier/kourier/internal/typed"
)

// foresee adds the objects that Serving would make of the manifests.
func (o *offline) foresee(q manifest.Question) (err error) {
	given := make([]metav1.Object, len(o.objects))
	for i, each := range o.objects {
		given[i] = each.Object
	}
	o.forecast, err = manifest.Foresee(manifestsOf(o.manifests), given, q, o.Environment)
	for _, made := range o.forecast.Objects {
		o.objects = append(o.objects, files.Object{Object: made, Kind: reflect.TypeOf(made).Elem().Name()})
	}
	return err
}

func manifestsOf(written []files.Object) []manifest.Object {
	objects := make([]manifest.Object, len(written))
	for i, each := range written {
		objects[i] = each.Object.(manifest.Object)
	}
	return objects
}

// explain says what it has had to assume, if the answer rests on the forecast.
func (o *offline) explain(ctx context.Context, req explain.Request) (explain.Answer, error) {
	if len(o.forecast.Origins) == 0 && !o.hasRoutes {
		return explain.Explain(ctx, o, req)
	}
	foreseen := explain.Foreseen{Origins: map[types.NamespacedName]string{}, Services: o.servicesWithPodsToCome()}
	for _, written := range o.manifests {
		if o.forecast.Origins[manifest.NameOf(written)] == written.Object {
			foreseen.Origins[manifest.NameOf(written)] = written.String() + ", in " + written.Place.String()
		}
	}
	answer, err := foreseen.Explain(ctx, o, req)
	switch {
	case answer.Object != "" || (answer.Route != "" && len(o.forecast.Origins) > 0):
		answer.Assumptions = append(answer.Assumptions, o.forecast.Assumptions...)
		if len(answer.Problems) > 0 {
			answer.Assumptions = append(answer.Assumptions, "what is not in the files does not exist")
		}
	case answer.Ingress+answer.Route == "" && answer.Status == http.StatusNotFound && len(o.forecast.Origins) > 0:
		answer.Outcome += "; Knative's objects in the files would have " + typed.FirstFew(o.foreseenHosts(), 5)
	}
	return answer, err
}

// servicesWithPodsToCome are those of revisions, and those whose slices Kubernetes makes from a selector.
func (o *offline) servicesWithPodsToCome() sets.Set[types.NamespacedName] {
	services, sliced := sets.New[types.NamespacedName](), sets.New[types.NamespacedName]()
	for _, each := range o.objects {
		switch object := each.Object.(type) {
		case *corev1.Service:
			if isForeseen := each.File == ""; isForeseen || len(object.Spec.Selector) > 0 {
				services.Insert(manifest.NameOf(object))
			}
		case *discoveryv1.EndpointSlice:
			sliced.Insert(types.NamespacedName{Namespace: object.Namespace, Name: object.Labels[discoveryv1.LabelServiceName]})
		}
	}
	return services.Difference(sliced)
}

// foreseenHosts has one host of each rule, and the public ones first.
func (o *offline) foreseenHosts() []string {
	var public, local []string
	for _, made := range o.forecast.Objects {
		ing, isIngress := made.(*v1alpha1.Ingress)
		if !isIngress {
			continue
		}
		note := ""
		if class := networking.GetIngressClass(ing.Annotations); class != o.Environment.IngressClass {
			note = " (of the class " + typed.Quote(class) + ", which is not ours)"
		}
		for _, rule := range ing.Spec.Rules {
			if rule.Visibility == v1alpha1.IngressVisibilityExternalIP {
				public = append(public, rule.Hosts[0]+note)
			} else {
				local = append(local, rule.Hosts[0]+note)
			}
		}
	}
	return slices.Concat(public, local)
}

// foreseenIngresses counts those of our class.
func (o *offline) foreseenIngresses() (count int) {
	for _, made := range o.forecast.Objects {
		if ing, is := made.(*v1alpha1.Ingress); is && networking.GetIngressClass(ing.Annotations) == o.Environment.IngressClass {
			count++
		}
	}
	return count
}
