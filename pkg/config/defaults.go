package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kourier/kourier/internal/annotation"
	"github.com/kourier/kourier/internal/typed"
)

// PolicyDefault is an entry of policy-defaults.
type PolicyDefault struct {
	// Set has annotations by their short names.
	Set map[string]string
	// Namespaces and Selector are nil where they leave nothing out. In a namespace, * stands for any characters.
	Namespaces []string
	Selector   labels.Selector
	Enforced   bool
	// Fault is why the entry is unusable. The Ingresses that it covers must then refuse their requests.
	Fault string
}

// Covers reports whether the entry is for an Ingress.
func (d PolicyDefault) Covers(ing metav1.Object) bool {
	inNamespace := func(pattern string) bool {
		if !strings.Contains(pattern, "*") { // A list may have thousands of plain names.
			return pattern == ing.GetNamespace()
		}
		matches, _ := path.Match(pattern, ing.GetNamespace()) // readNamespaces lets no other special character in.
		return matches
	}
	return (d.Namespaces == nil || slices.ContainsFunc(d.Namespaces, inNamespace)) &&
		(d.Selector == nil || d.Selector.Matches(labels.Set(ing.GetLabels())))
}

// writtenDefault is as much of an entry as could be read.
type writtenDefault struct {
	PolicyDefault
	// err makes it unusable, and partial costs only an item of some list.
	err, partial error
	// names are the annotations that it probably means, even if it misspells them.
	names []string
	// vague means that it may be meant for fewer Ingresses than it covers.
	vague bool
	// harmless means that it certainly says nothing about who may call.
	harmless bool
}

func (d PolicyDefault) stake() stake {
	if (d.Namespaces == nil || slices.Contains(d.Namespaces, "*")) && d.Selector == nil {
		return allHosts
	}
	return someHosts
}

// loadDefaults lets a bad entry cost only itself. Entries keep their places, by which messages name them.
func (l *Loader) loadDefaults(cfg *Config, unreadable error) (problems []Problem) {
	nodes, _ := readList(l.inUse[defaultsKey]) // Only a list is ever in use.
	if unreadable != nil && len(nodes) == 0 && !l.wasGood.Has(defaultsKey) {
		cfg.PolicyDefaults = []PolicyDefault{{Fault: unreadable.Error()}}
		return []Problem{{defaultsKey, defaultsKey + " has no last good value, and may be meant to guard every Ingress"}}
	}
	var entries []writtenDefault
	for i := range nodes {
		entries = append(entries, l.readDefault(cfg, &nodes[i]))
	}

	for i, last := range lastGoodValues(l.defaults, entries) {
		entry, instead := entries[i], "keeping its last good value"
		switch {
		case entry.err == nil && entry.partial == nil:
			continue
		case entry.err == nil:
			entry.err, instead = entry.partial, "the rest is used"
		case last != nil:
			entries[i] = *last
		case entry.harmless:
			entries[i].Set, instead = nil, "it is left out"
		default:
			entries[i].Fault, instead = entry.err.Error(), "the Ingresses that it may cover refuse their requests"
			l.guess(defaultsKey, entry.stake())
		}
		problems = append(problems, Problem{defaultsKey, fmt.Sprintf("%s entry %d: %v; %s", defaultsKey, i+1, entry.err, instead)})
	}
	for _, entry := range entries {
		cfg.PolicyDefaults = append(cfg.PolicyDefaults, entry.PolicyDefault)
	}
	l.defaults = entries
	return problems
}

// lastGoodValues returns, for each bad entry, the one that it is an edit of, if any. Entries have no names. So an edit
// is known by being for the same Ingresses as one that is gone, and either about the same annotation or in its very place.
func lastGoodValues(before, entries []writtenDefault) []*writtenDefault {
	found := make([]*writtenDefault, len(entries))
	if !slices.ContainsFunc(entries, func(e writtenDefault) bool { return e.err != nil }) {
		return found
	}
	spokenFor := make([]bool, len(before))
	pair := func(isEdit func(i, j int) bool) {
		for i := range entries {
			for j := 0; found[i] == nil && j < len(before); j++ {
				if !spokenFor[j] && before[j].err == nil && isEdit(i, j) && entries[i].mayCoverTheSameAs(before[j]) {
					found[i], spokenFor[j] = &before[j], true
				}
			}
		}
	}
	shareAName := func(i, j int) bool {
		return slices.ContainsFunc(entries[i].names, func(name string) bool { return slices.Contains(before[j].names, name) })
	}
	// Good entries choose first, or a new one that is bad would take the former value of another.
	pair(func(i, j int) bool {
		return entries[i].err == nil && shareAName(i, j) && maps.Equal(entries[i].Set, before[j].Set)
	})
	pair(func(i, j int) bool { return entries[i].err == nil && shareAName(i, j) })
	pair(shareAName)
	pair(func(i, j int) bool { return i == j && len(entries) == len(before) })
	return found
}

func (e writtenDefault) mayCoverTheSameAs(last writtenDefault) bool {
	sameNamespaces := slices.Equal(e.Namespaces, last.Namespaces) || (e.vague && e.Namespaces == nil)
	return sameNamespaces && (reflect.DeepEqual(e.Selector, last.Selector) || (e.vague && e.Selector == nil))
}

func (l *Loader) readDefault(cfg *Config, node *yaml.Node) (d writtenDefault) {
	if isEmpty(node) {
		return d
	}
	entry, err := fieldsOf(node)
	if err != nil {
		return writtenDefault{err: err, vague: true}
	}
	unknown := entry.only("set", "namespaces", "selector", "enforced")
	coverage := cmp.Or(unknown, typed.Into(&d.Namespaces)(readNamespaces(entry)))
	if selector := entry["selector"]; selector != nil {
		coverage = cmp.Or(coverage, typed.Into(&d.Selector)(readSelector(selector)))
	}
	d.vague = coverage != nil
	d.Set, err = readSet(entry["set"])
	d.err = cmp.Or(coverage, err, typed.Into(&d.Enforced)(readEnforced(entry)))

	// An unknown field may be an annotation with too little indentation.
	d.harmless = unknown == nil && d.Set != nil
	for _, name := range slices.Sorted(maps.Keys(d.Set)) {
		meant := name
		if l.CheckPolicy != nil {
			meant, err = l.CheckPolicy(cfg, name, d.Set[name])
			if errors.Is(err, annotation.ErrPartial) {
				d.partial = cmp.Or(d.partial, err)
			} else {
				d.err = cmp.Or(d.err, err)
			}
		}
		d.harmless = d.harmless && meant != "" && meant != annotation.Authorization && !slices.Contains(annotation.AccessRules, meant)
		d.names = append(d.names, cmp.Or(meant, name))
	}
	return d
}

// readSet returns the names even if some value is bad, since they tell whether the entry is harmless.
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
		text, bad := written.text(name)
		set[strings.TrimPrefix(name, annotation.Prefix)] = text
		if bad != nil && err == nil {
			err = fmt.Errorf("set: %w; for several lines, put | after its colon", bad)
		}
	}
	return set, err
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
		if len(validation.IsDNS1123Label(strings.ReplaceAll(name, "*", "a"))) > 0 {
			return nil, fmt.Errorf("namespaces: %s is not the name of one, or a pattern such as tenant-*", typed.Quote(name))
		}
	}
	return names, nil
}

// readSelector refuses an empty one, which may be a template's unset variable, and would cover everyone.
func readSelector(node *yaml.Node) (labels.Selector, error) {
	selector, err := selectorOf(node)
	switch {
	case err != nil:
		return nil, fmt.Errorf("selector: %w", err)
	case selector.Empty():
		return nil, errors.New("selector: it is empty; leave it out to cover every Ingress")
	default:
		return selector, nil
	}
}

// selectorOf takes the three forms that Kubernetes has: kubectl's, a Service's and a Deployment's.
func selectorOf(node *yaml.Node) (labels.Selector, error) {
	var text string
	var flat map[string]string
	var nested struct {
		MatchLabels      map[string]string                 `yaml:"matchLabels"`
		MatchExpressions []metav1.LabelSelectorRequirement `yaml:"matchExpressions"`
		Unknown          map[string]yaml.Node              `yaml:",inline"`
	}
	switch {
	case node.Decode(&text) == nil:
		return labels.Parse(text)
	case node.Decode(&nested) == nil && len(nested.Unknown) == 0:
		return metav1.LabelSelectorAsSelector(&metav1.LabelSelector{MatchLabels: nested.MatchLabels, MatchExpressions: nested.MatchExpressions})
	case node.Decode(&flat) == nil && !slices.ContainsFunc(node.Content, isMatchLabels):
		return metav1.LabelSelectorAsSelector(&metav1.LabelSelector{MatchLabels: flat})
	default:
		return nil, errors.New("want labels such as tier=gold, or matchLabels and matchExpressions")
	}
}

// isMatchLabels finds that key with its labels beside it, for want of indentation.
func isMatchLabels(node *yaml.Node) bool {
	return strings.EqualFold(node.Value, "matchLabels")
}
