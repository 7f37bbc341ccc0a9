package files

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	networkconfig "knative.dev/networking/pkg/config"
	strictjson "sigs.k8s.io/json"

	"github.com/kourier/kourier/internal/manifest"
	"github.com/kourier/kourier/pkg/config"
)

// kindsWithManifests are read by the commands that look at files. Standalone mode has neither Serving nor the Operator.
var kindsWithManifests = append(slices.Clip(usedKinds),
	usedKind{manifest.ServingGroup, "Service", func() metav1.Object { return &manifest.Service{} }},
	usedKind{manifest.ServingGroup, "Route", func() metav1.Object { return &manifest.Route{} }},
	usedKind{manifest.ServingGroup, "Configuration", func() metav1.Object { return &manifest.Configuration{} }},
	usedKind{manifest.ServingGroup, "DomainMapping", func() metav1.Object { return &manifest.DomainMapping{} }},
	usedKind{manifest.OperatorGroup, "KnativeServing", func() metav1.Object { return &manifest.KnativeServing{} }},
)

// hidesAnnotations picks, of the many fields that a manifest's type leaves out, those that are surely mistakes
// and may hold annotations: any in metadata, and annotations at the wrong depth.
func hidesAnnotations(unknown error) bool {
	path := unknown.(strictjson.FieldError).FieldPath() //nolint:errorlint // UnmarshalStrict returns no other kind.
	return strings.HasPrefix(strings.TrimPrefix(path, "spec.template."), "metadata.") || strings.HasSuffix("."+path, ".annotations")
}

// Operate does what the Knative Operator would: it writes the settings of the first KnativeServing over the ConfigMaps.
// It returns that KnativeServing too, if there is one.
func Operate(objects, manifests []Object, systemNamespace string) (operated []Object, installation *Object, duplicates []Problem) {
	for _, each := range manifests {
		if _, installs := each.Object.(*manifest.KnativeServing); !installs {
			continue
		}
		if installation == nil {
			installation = &each
		} else if each.Place != installation.Place {
			duplicates = append(duplicates, Problem{each.Place, each.String(), "Duplicate", "not used, because " + installation.Place.String() + " has a KnativeServing too"})
		}
	}
	if installation == nil {
		return objects, nil, nil
	}
	for _, name := range []string{config.Name, networkconfig.ConfigMapName} {
		configMap := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: systemNamespace, Name: name}, Data: map[string]string{}}
		merged := Object{configMap, "ConfigMap", installation.Place}
		if i := slices.IndexFunc(objects, func(o Object) bool { return o.Kind == merged.Kind && o.String() == merged.String() }); i >= 0 {
			maps.Copy(configMap.Data, objects[i].Object.(*corev1.ConfigMap).Data)
			merged.Place = objects[i].Place
			objects = slices.Delete(objects, i, i+1)
		}
		maps.Copy(configMap.Data, installation.Object.(*manifest.KnativeServing).Settings(name))
		objects = append(objects, merged)
	}
	return objects, installation, duplicates
}
