package policy

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kourier/kourier/internal/annotation"
	"github.com/kourier/kourier/internal/owner"
	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/pkg/config"
)

// annotations has the values of each annotation by its short name, strongest first. The first good one is used.
type annotations map[string][]value

// value is what an Ingress, or an entry of policy-defaults that covers it, says of one annotation.
type value struct {
	text    string
	ingress types.NamespacedName
	// entry counts from 1, and is 0 for the Ingress's own annotation.
	entry    int
	enforced bool
	// key is set if the annotation is written under a synonym.
	key string
	// unreadable is set in place of text if something was probably meant for this annotation, and says what.
	unreadable string
}

func (v value) origin() string {
	switch {
	case v.entry == 0:
		return owner.Describe(v.ingress)
	case v.enforced:
		return fmt.Sprintf("policy-defaults entry %d, enforced", v.entry)
	default:
		return fmt.Sprintf("policy-defaults entry %d", v.entry)
	}
}

// strength puts an Ingress's own annotation above a default, and below one that is enforced.
func (v value) strength() int {
	switch {
	case v.enforced:
		return 2
	case v.entry == 0:
		return 1
	default:
		return 0
	}
}

// withoutNotes refuses a single line whose note seems to hold an item. YAML's > makes one such line of
// "a=1 # one" and "b=2 # two", and to drop b=2 in silence could admit more callers than was meant.
func (v value) withoutNotes(a Annotation) (string, error) {
	if a.verbatim {
		return v.text, nil
	}
	text, notes := typed.WithoutNotes(v.text)
	hidesItem := a.item != nil && !strings.Contains(v.text, "\n") && slices.ContainsFunc(notes, a.item.MatchString)
	if hidesItem || slices.ContainsFunc(notes, typed.SeemsJoined) {
		return "", errors.New("a note runs to the end of the line, and this one seems to hold an item; write the list after |, with a line for each, and one # in each note")
	}
	return text, nil
}

// quoted is for a message, which tenants may read. The notes in a default are the operator's own.
func (v value) quoted(a Annotation) string {
	if v.entry > 0 {
		return typed.Quote(v.gist(a))
	}
	return typed.Quote(v.text)
}

// noteLine is the only kind of note in an annotation that is read verbatim.
var noteLine = regexp.MustCompile(`(?m)^\s*#.*$`)

// gist is the value on one line, without its notes.
func (v value) gist(a Annotation) string {
	bare, _ := typed.WithoutNotes(v.text)
	if a.verbatim {
		bare = noteLine.ReplaceAllString(v.text, "")
	}
	return strings.Join(strings.Fields(bare), " ")
}

// repeats reports whether a value is another, apart from notes and spaces. One whose note seems to hold an item is not.
func (v value) repeats(other value, a Annotation) bool {
	_, err := v.withoutNotes(a)
	return err == nil && v.gist(a) == other.gist(a)
}

// items are for an explanation.
func (v value) items() []string {
	bare, _ := typed.WithoutNotes(v.text)
	return typed.List(bare)
}

// annotationsOf returns an Ingress's annotations over the operator's defaults for it.
func annotationsOf(ing *metav1.ObjectMeta, cfg *config.Config) annotations {
	self := nameOf(ing)
	all := annotations{}
	for i, entry := range cfg.PolicyDefaults {
		if entry.Fault != "" || !entry.Covers(ing) {
			continue
		}
		for name, text := range entry.Set {
			// Tenants choose their labels, so a later entry that selects by one must not undo what is enforced.
			if entry.Enforced || !all.enforced(name) {
				all[name] = []value{{text: text, ingress: self, entry: i + 1, enforced: entry.Enforced}}
			}
		}
	}
	for name, text := range ownAnnotations(ing) {
		// An empty one counts as absent, unless that could leave a host open: it may be a template's unset variable.
		if !all.enforced(name) && (text != "" || all.failsClosed(name)) {
			all[name] = slices.Insert(all[name], 0, value{text: text, ingress: self})
		}
	}

	// Nobody can tell what the rest would have said, so nothing overrides them.
	all.addMisspelt(ing)
	for i, entry := range cfg.PolicyDefaults {
		if entry.Fault == "" || !entry.Covers(ing) {
			continue
		}
		broken := []value{{ingress: self, entry: i + 1, unreadable: fmt.Sprintf("policy-defaults entry %d in %s cannot be used: %s", i+1, config.Name, entry.Fault)}}
		all[annotation.SourceRanges] = broken
		if mayProtectClusterLocal(entry) {
			all[annotation.ProtectClusterLocal] = broken
		}
	}
	return all
}

func mayProtectClusterLocal(entry config.PolicyDefault) bool {
	return entry.Set == nil || slices.ContainsFunc(slices.Collect(maps.Keys(entry.Set)), func(name string) bool {
		return typed.IsSlip(name, annotation.ProtectClusterLocal) || typed.IsSlip(name, annotation.Authorization)
	})
}

// ownAnnotations returns those of an Ingress's annotations that are ours, by their short names in lower case.
// One that has only notes is empty.
func ownAnnotations(ing *metav1.ObjectMeta) map[string]string {
	own := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(ing.Annotations)) {
		name, ours := strings.CutPrefix(strings.ToLower(key), annotation.Prefix)
		if !ours {
			continue
		}
		if bare, _ := typed.WithoutNotes(ing.Annotations[key]); bare != "" {
			own[name] = strings.TrimSpace(ing.Annotations[key])
		} else if own[name] == "" {
			own[name] = ""
		}
	}
	return own
}

func (a annotations) enforced(name string) bool { return len(a[name]) > 0 && a[name][0].enforced }

// failsClosed reports whether passing over an annotation could leave a host open. The authorizer is asked anyway, unless a default says otherwise.
func (a annotations) failsClosed(name string) bool {
	hasDefault := slices.ContainsFunc(a[name], func(v value) bool { return v.entry > 0 && !v.enforced })
	return slices.Contains(annotation.AccessRules, name) || (name == annotation.Authorization && hasDefault)
}

// withoutDefaultsOf returns a mapping's annotations without the defaults that cover its target too. Those are left to the target,
// which may override them. The default of extauthz stays: without it, disabled would turn into enabled on every mapped host.
func (a annotations) withoutDefaultsOf(target *metav1.ObjectMeta, cfg *config.Config) annotations {
	own := annotations{}
	for name, values := range a {
		own[name] = slices.DeleteFunc(slices.Clone(values), func(v value) bool {
			return v.entry > 0 && name != annotation.Authorization && cfg.PolicyDefaults[v.entry-1].Covers(target)
		})
	}
	return own
}

// synonyms is where annotations keeps the source ranges that are written under another name. They all apply.
const synonyms = "synonyms of " + annotation.SourceRanges

// misspelt is an annotation or a label that is meant as a guard, and is not written as ours.
type misspelt struct {
	annotation.Spelling
	key, text string
	isLabel   bool
}

func misspeltIn(ing *metav1.ObjectMeta) (found []misspelt) {
	for i, written := range []map[string]string{ing.Annotations, ing.Labels} {
		first, isLabel := len(found), i == 1
		for key, text := range written {
			if spelling, is := annotation.GuardMeantBy(key); is && (isLabel || !strings.EqualFold(key, annotation.Prefix+spelling.Rule)) {
				spelling.Synonym = spelling.Synonym && !isLabel
				found = append(found, misspelt{spelling, key, strings.TrimSpace(text), isLabel})
			}
		}
		slices.SortFunc(found[first:], func(a, b misspelt) int { return strings.Compare(a.key, b.key) })
	}
	return found
}

// advice says which name to use.
func (m misspelt) advice() string {
	key, ours := typed.Quote(m.key), annotation.Prefix+m.Rule
	switch {
	case m.isLabel:
		return fmt.Sprintf("label %s is not read, and looks like the annotation %s", key, ours)
	case m.Unsupported:
		return fmt.Sprintf("annotation %s asks for a check that Kourier does not make; remove it once the host has %s%s, a token or the operator's authorizer",
			key, annotation.Prefix, annotation.SourceRanges)
	default:
		return fmt.Sprintf("annotation %s is unknown, and looks like %s", key, ours)
	}
}

// addMisspelt has each misspelt guard either apply, or close the host. One that repeats the value in force does neither.
func (a annotations) addMisspelt(ing *metav1.ObjectMeta) {
	read := maps.Clone(a)
	for _, m := range misspeltIn(ing) {
		unreadable := []value{{ingress: nameOf(ing), unreadable: m.advice()}}
		switch {
		case m.Synonym:
			a[synonyms] = append(a[synonyms], value{text: m.text, ingress: nameOf(ing), key: m.key})
		case m.Unsupported:
			a[annotation.SourceRanges] = unreadable
		case len(read[m.Rule]) > 0 && read[m.Rule][0].text == m.text:
		case read.failsClosed(m.Rule):
			a[m.Rule] = unreadable
		}
	}
}
