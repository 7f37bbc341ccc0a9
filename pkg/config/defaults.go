package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	yamltojson "sigs.k8s.io/yaml"

	"github.com/kourier/kourier/internal/policy"
	"github.com/kourier/kourier/internal/typed"
)

// PolicyDefault is an entry of policy-defaults.
type PolicyDefault struct {
	// Set has annotations by their short names.
	Set map[string]string
	// Namespaces and Selector are nil where they leave nothing out.
	Namespaces []string
	Selector   labels.Selector
	Enforced   bool
	// Fault is why the entry is unusable. The Ingresses that it covers must then refuse their requests.
	Fault string
}

// Covers reports whether the entry is for an Ingress.
func (d PolicyDefault) Covers(ing metav1.Object) bool {
	return (d.Namespaces == nil || slices.Contains(d.Namespaces, ing.GetNamespace())) &&
		(d.Selector == nil || d.Selector.Matches(labels.Set(ing.GetLabels())))
}

// writtenDefault is as much of an entry as could be read.
type writtenDefault struct {
	PolicyDefault
	err error
	// vague means that it may be meant for fewer Ingresses than it covers.
	vague bool
	// harmless means that it certainly says nothing about who may call.
	harmless bool
}

// loadDefaults lets a bad entry cost only itself. Entries keep their places, by which messages name them.
func (l *Loader) loadDefaults(cfg *Config, unreadable error) (problems []Problem) {
	nodes, _ := readList(l.inUse[defaultsKey]) // Only a list is ever in use.
	var entries []writtenDefault
	for i := range nodes {
		entries = append(entries, l.readDefault(cfg, &nodes[i]))
	}
	if unreadable != nil && len(entries) == 0 {
		entries = []writtenDefault{{err: unreadable}}
	}

	// Entries have no names. A bad one is taken for an edit of one that is gone, if that was for the same Ingresses.
	gone := slices.DeleteFunc(l.defaults, func(last PolicyDefault) bool {
		return slices.ContainsFunc(entries, func(e writtenDefault) bool { return e.err == nil && reflect.DeepEqual(e.PolicyDefault, last) })
	})
	l.defaults = nil
	for i, entry := range entries {
		instead := "keeping its last good value"
		switch last := slices.IndexFunc(gone, entry.mayBeEditOf); {
		case entry.err == nil:
		case last >= 0:
			entry.PolicyDefault, gone = gone[last], slices.Delete(slices.Clone(gone), last, last+1)
		case entry.harmless:
			entry.Set, instead = nil, "it is left out"
		default:
			entry.Fault, instead = entry.err.Error(), "the Ingresses that it may cover refuse their requests"
		}
		cfg.PolicyDefaults = append(cfg.PolicyDefaults, entry.PolicyDefault)
		if entry.Fault == "" && entry.Set != nil {
			l.defaults = append(l.defaults, entry.PolicyDefault)
		}
		if entry.err != nil {
			problems = append(problems, Problem{defaultsKey, fmt.Sprintf("%s entry %d: %v; %s", defaultsKey, i+1, entry.err, instead)})
		}
	}
	return problems
}

func (e writtenDefault) mayBeEditOf(last PolicyDefault) bool {
	sameNamespaces := slices.Equal(e.Namespaces, last.Namespaces) || (e.vague && e.Namespaces == nil)
	sameSelector := reflect.DeepEqual(e.Selector, last.Selector) || (e.vague && e.Selector == nil)
	return sameNamespaces && sameSelector
}

func (l *Loader) readDefault(cfg *Config, node *yaml.Node) (d writtenDefault) {
	entry, err := fieldsOf(node)
	if err != nil {
		return writtenDefault{err: err, vague: true}
	}
	unknown := entry.only("set", "namespaces", "selector", "enforced")
	coverage := cmp.Or(unknown, typed.Into(&d.Namespaces)(readNamespaces(entry)), typed.Into(&d.Selector)(readSelector(entry["selector"])))
	d.vague = coverage != nil
	d.err = cmp.Or(coverage, typed.Into(&d.Set)(readSet(entry["set"])), typed.Into(&d.Enforced)(readEnforced(entry)))

	// An unknown field may be an annotation with too little indentation.
	d.harmless = unknown == nil && d.Set != nil
	for _, name := range slices.Sorted(maps.Keys(d.Set)) {
		known := true
		if l.CheckPolicy != nil {
			known, err = l.CheckPolicy(cfg, name, d.Set[name])
			d.err = cmp.Or(d.err, err)
		}
		d.harmless = d.harmless && known && name != policy.Authorization && !slices.Contains(policy.AccessRules, name)
	}
	return d
}

func readSet(node *yaml.Node) (map[string]string, error) {
	if node == nil {
		return nil, errors.New("want set, with annotations by their short names")
	}
	written, err := fieldsOf(node)
	if err != nil {
		return nil, fmt.Errorf("set: %w", err)
	}
	set := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(written)) {
		if set[strings.TrimPrefix(name, policy.AnnotationPrefix)], err = written.text(name); err != nil {
			return nil, fmt.Errorf("set: %w", err)
		}
	}
	return set, nil
}

func readEnforced(entry fields) (bool, error) {
	if entry["enforced"] == nil {
		return false, nil
	}
	text, _ := entry.text("enforced")
	enforced, err := typed.Bool(text)
	if err != nil {
		return false, fmt.Errorf("enforced: %w", err)
	}
	return enforced, nil
}

// readNamespaces refuses an empty list, which could mean all namespaces or none.
func readNamespaces(entry fields) ([]string, error) {
	if entry["namespaces"] == nil {
		return nil, nil
	}
	text, _ := entry.text("namespaces")
	names := typed.List(strings.ToLower(text))
	if len(names) == 0 {
		return nil, errors.New("namespaces: want a list of names")
	}
	for _, name := range names {
		if len(validation.IsDNS1123Label(name)) > 0 {
			return nil, fmt.Errorf("namespaces: %s is not the name of one", typed.Quote(name))
		}
	}
	return names, nil
}

// readSelector takes the three forms that Kubernetes has: kubectl's, a Service's and a Deployment's.
func readSelector(node *yaml.Node) (selector labels.Selector, err error) {
	if node == nil {
		return nil, nil
	}
	var text string
	var structured metav1.LabelSelector
	encoded, _ := yaml.Marshal(node)
	switch {
	case node.Decode(&text) == nil:
		selector, err = labels.Parse(text)
	case yamltojson.UnmarshalStrict(encoded, &structured) == nil:
		selector, err = metav1.LabelSelectorAsSelector(&structured)
	case node.Decode(&structured.MatchLabels) == nil:
		selector, err = metav1.LabelSelectorAsSelector(&structured)
	default:
		err = errors.New("want labels such as tier=gold, or matchLabels and matchExpressions")
	}
	if err != nil {
		return nil, fmt.Errorf("selector: %w", err)
	}
	return selector, nil
}
