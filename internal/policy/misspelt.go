package policy

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kourier/kourier/internal/annotation"
	"github.com/kourier/kourier/internal/typed"
)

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
