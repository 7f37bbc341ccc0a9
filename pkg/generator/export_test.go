package generator

// Annotation is a row of the table of annotations, for the tests that must cover or document all of them.
type Annotation struct{ Name, Default, Help string }

func Annotations() []Annotation {
	all := make([]Annotation, len(annotations))
	for i, a := range annotations {
		all[i] = Annotation{a.name, a.initial, a.help}
	}
	return all
}
