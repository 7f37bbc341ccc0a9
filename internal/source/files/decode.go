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

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"
	"knative.dev/networking/pkg/apis/networking"
	"knative.dev/networking/pkg/apis/networking/v1alpha1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	strictjson "sigs.k8s.io/json"

	"github.com/kourier/kourier/internal/manifest"
	"github.com/kourier/kourier/internal/typed"
)

// maxProblems is how many of a file's problems are listed. Four bytes are enough to make one.
const maxProblems = 100

// Reading is how files are read.
type Reading struct {
	// SystemNamespace gets the settings, and Namespace the other objects that name none. It defaults to "default".
	SystemNamespace, Namespace string
	// AsKubectl lists the values that kubectl would refuse for want of quotes. They are read as text all the same.
	AsKubectl bool

	kinds []usedKind
}

// decoder collects the objects of one file.
type decoder struct {
	File
	Reading
	budget budget
	// unlisted counts the problems past maxProblems.
	unlisted int
}

type envelope struct {
	APIVersion string      `yaml:"apiVersion"`
	Kind       string      `yaml:"kind"`
	Metadata   yaml.Node   `yaml:"metadata"`
	Items      []yaml.Node `yaml:"items"`
}

// decodeText reads every document in a file, unless the reading of its text has failed. Kinds that are not listed are passed over.
func (r Reading) decodeText(name string, text []byte, err error) File {
	d := &decoder{File: File{Name: name}, Reading: r, budget: newFileBudget()}
	if err == nil {
		text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	}
	switch list, isList := readJSONList(text); {
	case err != nil || (!isList && len(text) > maxFileBytes):
		d.fail(Place{File: name}, "", cmp.Or(err, errSize))
	case isList:
		for _, item := range list.Items {
			d.decodeDocuments(text[item.start:item.end], item.linesBefore, &envelope{APIVersion: list.APIVersion, Kind: list.element()})
		}
	default:
		d.Empty = len(text) == 0
		d.decodeDocuments(text, 0, nil)
	}
	if d.unlisted > 0 {
		d.Problems = append(d.Problems, Problem{Place: Place{File: name}, Reason: "TooManyProblems", Message: fmt.Sprintf("%d more are not listed", d.unlisted)})
	}
	return d.File
}

// decodeDocuments reads a part of the file that starts after so many lines. For inherited, see decode.
func (d *decoder) decodeDocuments(text []byte, linesBefore int, inherited *envelope) {
	for documents := yaml.NewDecoder(bytes.NewReader(text)); !d.budget.isSpent(); {
		var document yaml.Node
		if err := documents.Decode(&document); errors.Is(err, io.EOF) {
			return
		} else if err != nil {
			d.fail(Place{d.Name, linesBefore + min(linesBefore, 1)}, "", err) // The library's own line counts from the part's start.
			return
		}
		root := document.Content[0]
		moveDown(root, linesBefore)
		if err := d.budget.spendOnAliases(root, 0, false); err != nil {
			d.fail(Place{d.Name, root.Line}, "", err)
		} else {
			d.decode(root, inherited)
		}
	}
}

func moveDown(node *yaml.Node, lines int) {
	node.Line += lines
	for _, child := range node.Content {
		moveDown(child, lines)
	}
}

// decode reads an object or a list. For an item of a list, inherited is what the list says of its kind.
func (d *decoder) decode(node *yaml.Node, inherited *envelope) {
	place, h := Place{d.Name, node.Line}, ptr.Deref(inherited, envelope{})
	if node.Tag == "!!null" || d.budget.isSpent() {
		return
	}
	if node.Kind == yaml.SequenceNode && inherited == nil { // As jq prints .items.
		for _, item := range node.Content {
			d.decode(item, &h)
		}
		return
	}
	if node.Kind != yaml.MappingNode {
		d.fail(place, "", errors.New("want a Kubernetes object"))
		return
	}
	err := d.budget.spendOnEnvelope(node)
	if err == nil {
		err = node.Decode(&h)
	}
	if err != nil {
		d.fail(place, "", err)
		return
	}
	if element, isList := strings.CutSuffix(strings.ToLower(h.Kind), "list"); isList {
		if inherited != nil && len(h.Items) > 0 {
			d.fail(place, "", errors.New("a list cannot hold another list"))
			return
		}
		if element != "" && h.Items == nil { // Some kind of object, such as AllowList.
			d.Count++
		}
		d.Empty = len(h.Items) == 0 && d.Count == 0
		for i := range h.Items {
			d.decode(&h.Items[i], &envelope{APIVersion: h.APIVersion, Kind: element})
		}
		return
	}
	if (h.Kind == "" || h.APIVersion == "") && (h.Kind != "" || h.APIVersion != "" || !h.Metadata.IsZero()) {
		d.fail(place, "", errors.New("an object needs both apiVersion and kind"))
		return
	}
	if h.Kind != "" {
		d.Count, d.Empty = d.Count+1, false
	}
	d.decodeKind(node, h, place)
}

// usedKind is a kind that Kourier reads. The group of Kubernetes' own kinds is written as their version.
type usedKind struct {
	group, name string
	empty       func() metav1.Object
}

func (k usedKind) object(place Place) Object {
	switch {
	case k.group == manifest.ServingGroup && k.name == "Service":
		return Object{k.empty(), "Knative Service", place}
	case k.group == networkingv1.GroupName && k.name == "Ingress":
		return Object{k.empty(), KubernetesIngress, place}
	default:
		return Object{k.empty(), k.name, place}
	}
}

var usedKinds = slices.Concat([]usedKind{
	{networking.GroupName, "Ingress", func() metav1.Object { return &v1alpha1.Ingress{} }},
	{discoveryv1.GroupName, "EndpointSlice", func() metav1.Object { return &discoveryv1.EndpointSlice{} }},
	{"v1", "Service", func() metav1.Object { return &corev1.Service{} }},
	{"v1", "Secret", func() metav1.Object { return &corev1.Secret{} }},
	{"v1", "ConfigMap", func() metav1.Object { return &corev1.ConfigMap{} }},
}, apiKinds, ingressKinds)

// decodeKind passes over other kinds, unless one is so near to a used kind that it must be a slip.
func (d *decoder) decodeKind(node *yaml.Node, h envelope, place Place) {
	const slip = 2
	group, _, _ := strings.Cut(h.APIVersion, "/")
	written := strings.ToLower(group + " " + h.Kind)
	if strings.EqualFold(group, gatewayv1.GroupName) && slices.Contains(otherAPIKinds, strings.ToLower(h.Kind)) {
		return
	}
	for _, kind := range d.kinds {
		switch edits := levenshtein.ComputeDistance(written[:min(len(written), 64)], strings.ToLower(kind.group+" "+kind.name)); {
		case edits == 0:
			d.decodeObject(node, kind.object(place))
			return
		case edits <= slip:
			d.refuse(kind.object(place), "", fmt.Errorf("kind %s of %s is unknown; the nearest known one is %s of %s",
				typed.Quote(h.Kind), typed.Quote(group), kind.name, kind.group))
			return
		}
	}
}

func (d *decoder) decodeObject(node *yaml.Node, object Object) {
	unquoted := keepText(node, "", "")
	var tree any // Only on the way to JSON, which is what Kubernetes types decode from.
	err := d.budget.spendOnMaps(node)
	if err == nil {
		err = node.Decode(&tree)
	}
	if err != nil {
		d.refuse(object, object.Kind, err)
		return
	}
	encoded, err := json.Marshal(tree)
	var unknown []error
	if err == nil {
		unknown, err = strictjson.UnmarshalStrict(encoded, object.Object)
	}
	d.applyDefaults(object.Object)
	if object.Kind == namespaceKind {
		d.Objects = append(d.Objects, object)
		return
	}
	if d.AsKubectl {
		for _, value := range unquoted {
			d.list(Problem{Place{d.Name, value.line}, object.String(), "UnquotedValue", value.advice()})
		}
	}
	if isManifest(object) {
		d.keepManifest(node, object, err)
		return
	}
	if err == nil && len(validation.IsDNS1123Subdomain(object.GetName()))+len(validation.IsDNS1123Label(cmp.Or(object.GetNamespace(), metav1.NamespaceDefault))) > 0 {
		err = fmt.Errorf("metadata: %s is not a namespace and a name of lower-case letters, digits and hyphens", typed.Quote(object.GetNamespace()+"/"+object.GetName()))
		object.SetName("")
	}
	if err != nil {
		d.refuse(object, object.String(), err)
		return
	}
	for _, field := range unknown {
		d.list(Problem{object.Place, object.String(), "UnknownField", field.Error()})
	}
	d.Objects = append(d.Objects, object)
}

// applyDefaults does what the API server and kubectl would.
func (d *decoder) applyDefaults(object metav1.Object) {
	// An edited dump keeps its resourceVersion, which the controller would take to mean that nothing changed.
	object.SetResourceVersion("")
	switch o := object.(type) {
	case *corev1.Namespace, *gatewayv1.GatewayClass, *networkingv1.IngressClass:
		o.SetNamespace("")
		return
	case *corev1.ConfigMap:
		// Written settings are meant for this installation. A dump of a cluster may hold anyone's.
		if o.Namespace == "" || (o.UID == "" && slices.Contains(settingsNames, o.Name)) {
			o.Namespace = d.SystemNamespace
		}
	case *corev1.Secret:
		if o.Data == nil {
			o.Data = map[string][]byte{}
		}
		for key, value := range o.StringData {
			o.Data[key] = []byte(value)
		}
	}
	object.SetNamespace(cmp.Or(object.GetNamespace(), d.Namespace, metav1.NamespaceDefault))
}

// refuse leaves out an object that cannot be read. Nothing is served from a manifest, so the rest of the file is whole without one.
func (d *decoder) refuse(object Object, name string, err error) {
	if isManifest(object) {
		d.list(invalidFile(object.Place, name, err))
	} else if object.Kind != namespaceKind {
		only := isAPIObject(object) && (!d.Broken || d.onlyAPIBroken) && !d.budget.isSpent()
		d.fail(object.Place, name, err)
		d.onlyAPIBroken = only
	}
}

// fail always lists the first fault, since that is why the file is refused.
func (d *decoder) fail(place Place, object string, err error) {
	if d.onlyAPIBroken = false; d.Broken {
		d.list(invalidFile(place, object, err))
		return
	}
	d.Broken = true
	d.Problems = append(d.Problems, invalidFile(place, object, err))
}

func (d *decoder) list(problem Problem) {
	if len(d.Problems) < maxProblems {
		d.Problems = append(d.Problems, problem)
	} else {
		d.unlisted++
	}
}

func invalidFile(place Place, object string, err error) Problem {
	return Problem{place, object, "InvalidFile", strings.Join(strings.Fields(strings.TrimPrefix(err.Error(), "yaml: ")), " ")}
}
