package generator

// readItems is read for a list in which a bad item costs only itself. A list with no good item is a bad value.
func readItems[T any](p *policies, field *[]T, parse func(string) ([]T, []error), a annotation) {
	var skipped []error
	read(p, field, func(text string) ([]T, error) {
		items, faults := parse(text)
		if len(items) == 0 && len(faults) > 0 {
			return nil, faults[0]
		}
		skipped = faults
		return items, nil
	}, a)
	for _, err := range skipped[:min(len(skipped), maxProblems)] {
		p.report(InvalidAnnotation, a.name, "applies only in part: "+err.Error())
	}
}
