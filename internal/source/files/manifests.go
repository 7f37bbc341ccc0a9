package files

import (
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	networkconfig "knative.dev/networking/pkg/config"

	"github.com/kourier/kourier/internal/annotation"
	"github.com/kourier/kourier/internal/manifest"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/typed"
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

// settingsNames are the ConfigMaps of the system namespace that are read. The last two are for manifest.Foresee.
var settingsNames = []string{config.Name, networkconfig.ConfigMapName, manifest.DomainConfig, manifest.FeaturesConfig}

func isManifest(object Object) bool {
	_, is := object.Object.(manifest.Object)
	return is
}

// keepManifest takes what came of decoding one. Its name is not checked, since it may be a placeholder or be generated.
// Nor are unknown fields, of which its type leaves out many.
func (d *decoder) keepManifest(node *yaml.Node, object Object, err error) {
	faults := annotationFaults(node, nil)
	for _, fault := range faults {
		d.list(Problem{Place{d.Name, fault.line}, object.String(), string(fault.Reason), fault.Message})
	}
	switch {
	case err == nil:
		d.Manifests = append(d.Manifests, object)
	case len(faults) == 0: // Otherwise they say the same, more plainly.
		d.refuse(object, object.String(), err)
	}
}

type annotationFault struct {
	problem.Problem
	line int
}

// annotationFaults finds the annotations that decoding would lose, or refuse without naming them. The path leads to the node.
func annotationFaults(node *yaml.Node, path []string) (faults []annotationFault) {
	node = target(node)
	if node.Kind != yaml.MappingNode {
		for _, item := range node.Content {
			faults = append(faults, annotationFaults(item, path)...)
		}
		return faults
	}
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := pair[0], target(pair[1])
		report := func(reason problem.Reason, cause string) {
			faults = append(faults, annotationFault{problem.Problem{Reason: reason, Message: "annotation " + typed.Quote(key.Value) + " " + cause}, key.Line})
		}
		switch {
		case key.Tag == "!!merge":
			faults = append(faults, annotationFaults(value, path)...)
		case holdsAnnotations(path) && value.Kind != yaml.ScalarNode:
			report(problem.InvalidAnnotation, "must be text, not a list or a map")
		case !holdsAnnotations(path) && strings.HasPrefix(strings.ToLower(key.Value), annotation.Prefix):
			report(problem.AnnotationIgnored, "does nothing in "+typed.Quote(strings.Join(path, "."))+"; move it to metadata.annotations")
		default:
			faults = append(faults, annotationFaults(value, append(path, key.Value))...)
		}
	}
	return faults
}

func holdsAnnotations(path []string) bool {
	return slices.Equal(path, []string{"metadata", "annotations"}) || slices.Equal(path, []string{"spec", "template", "metadata", "annotations"})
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
	for _, name := range settingsNames {
		if name != config.Name && installation.Object.(*manifest.KnativeServing).Settings(name) == nil {
			continue
		}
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
