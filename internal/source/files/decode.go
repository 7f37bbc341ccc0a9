// Package files reads Kubernetes objects from YAML and JSON files, and feeds a controller from a folder of them.
package files

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"knative.dev/networking/pkg/apis/networking"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"
	networkconfig "knative.dev/networking/pkg/config"
	strictjson "sigs.k8s.io/json"

	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/pkg/config"
)

// decoder collects the objects of one file.
type decoder struct {
	File
	systemNamespace string
}

type header struct {
	APIVersion string      `yaml:"apiVersion"`
	Kind       string      `yaml:"kind"`
	Metadata   yaml.Node   `yaml:"metadata"`
	Items      []yaml.Node `yaml:"items"`
}

// Decode reads every document in a file. Kinds that Kourier does not use are passed over.
func Decode(name string, text []byte, systemNamespace string) File {
	d := &decoder{File: File{Name: name}, systemNamespace: systemNamespace}
	documents := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var document yaml.Node
		if err := documents.Decode(&document); errors.Is(err, io.EOF) {
			return d.File
		} else if err != nil {
			d.fail(Place{File: name}, "", err)
			return d.File
		}
		d.decode(document.Content[0], header{})
	}
}

// decode reads an object or a list. The items of a typed list take their kind from it.
func (d *decoder) decode(node *yaml.Node, h header) {
	place := Place{d.Name, node.Line}
	if node.Tag == "!!null" {
		return
	}
	if node.Kind != yaml.MappingNode {
		d.fail(place, "", errors.New("want a Kubernetes object"))
		return
	}
	if err := node.Decode(&h); err != nil {
		d.fail(place, "", err)
		return
	}
	if element, isList := strings.CutSuffix(strings.ToLower(h.Kind), "list"); isList {
		for i := range h.Items {
			d.decode(&h.Items[i], header{APIVersion: h.APIVersion, Kind: element})
		}
		return
	}
	if (h.Kind == "" || h.APIVersion == "") && (h.Kind != "" || h.APIVersion != "" || !h.Metadata.IsZero()) {
		d.fail(place, "", errors.New("an object needs both apiVersion and kind"))
		return
	}
	if kind, object := newObject(h); object != nil {
		d.decodeObject(node, Object{Object: object, Kind: kind, Place: place})
	}
}

func newObject(h header) (string, metav1.Object) {
	group, _, _ := strings.Cut(strings.ToLower(h.APIVersion), "/")
	switch group + " " + strings.ToLower(h.Kind) {
	case networking.GroupName + " ingress":
		return "Ingress", &v1alpha1.Ingress{}
	case discoveryv1.GroupName + " endpointslice":
		return "EndpointSlice", &discoveryv1.EndpointSlice{}
	case "v1 service":
		return "Service", &corev1.Service{}
	case "v1 secret":
		return "Secret", &corev1.Secret{}
	case "v1 configmap":
		return "ConfigMap", &corev1.ConfigMap{}
	}
	return "", nil
}

func (d *decoder) decodeObject(node *yaml.Node, object Object) {
	keepText(node, false)
	var tree any // Only on the way to JSON, which is what Kubernetes types decode from.
	if err := node.Decode(&tree); err != nil {
		d.fail(object.Place, object.Kind, err)
		return
	}
	encoded, err := json.Marshal(tree)
	var unknown []error
	if err == nil {
		unknown, err = strictjson.UnmarshalStrict(encoded, object.Object)
	}
	d.applyDefaults(object.Object)
	if err == nil && len(validation.IsDNS1123Subdomain(object.GetName()))+len(validation.IsDNS1123Label(object.GetNamespace())) > 0 {
		err = fmt.Errorf("metadata: %s is not a namespace and name that Kubernetes allows", typed.Quote(object.GetNamespace()+"/"+object.GetName()))
		object.SetName("")
	}
	if err != nil {
		d.fail(object.Place, object.String(), err)
		return
	}
	for _, field := range unknown {
		d.Problems = append(d.Problems, Problem{object.Place, object.String(), "UnknownField", field.Error()})
	}
	d.Objects = append(d.Objects, object)
}

// textFields hold only strings, so an unquoted true, 010 or 1.10 under them means just those characters.
var textFields = []string{"data", "stringData", "annotations", "labels", "appendHeaders", "exact", "hosts", "name", "namespace", "value"}

func keepText(node *yaml.Node, isText bool) {
	if isText && node.Kind == yaml.ScalarNode && node.Tag != "!!null" && node.Tag != "!!merge" {
		node.Tag = "!!str"
	}
	for i, child := range node.Content {
		isValue := node.Kind == yaml.MappingNode && i%2 == 1
		keepText(child, isText || (isValue && slices.Contains(textFields, node.Content[i-1].Value)))
	}
}

// applyDefaults does what the API server and kubectl would.
func (d *decoder) applyDefaults(object metav1.Object) {
	switch o := object.(type) {
	case *corev1.ConfigMap:
		// There is one installation here, whichever namespace the settings were copied from.
		if o.Namespace == "" || o.Name == config.Name || o.Name == networkconfig.ConfigMapName {
			o.Namespace = d.systemNamespace
		}
	case *corev1.Secret:
		if o.Data == nil {
			o.Data = map[string][]byte{}
		}
		for key, value := range o.StringData {
			o.Data[key] = []byte(value)
		}
	}
	object.SetNamespace(cmp.Or(object.GetNamespace(), metav1.NamespaceDefault))
}

func (d *decoder) fail(place Place, object string, err error) {
	d.Broken = true
	d.Problems = append(d.Problems, Problem{place, object, "InvalidFile", strings.Join(strings.Fields(strings.TrimPrefix(err.Error(), "yaml: ")), " ")})
}
