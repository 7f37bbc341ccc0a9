package generator

// Annotation is a row of the table of annotations, for the tests that must cover or document all of them.
type Annotation struct{ Name, Default, Help string }

func Annotations() []Annotation {
	all := make([]Annotation, len(knownAnnotations))
	for i, a := range knownAnnotations {
		all[i] = Annotation{a.name, a.initial, a.help}
	}
	return all
}
