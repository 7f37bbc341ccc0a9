package generator

import (
	"fmt"

	"github.com/kourier/kourier/internal/policy"
)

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
	// The operator hears of a default's bad item from the settings, and no tenant could mend it.
	reason := InvalidAnnotation
	if p.used[a.name].entry > 0 {
		reason = AnnotationIgnored
	}
	for _, err := range skipped[:min(len(skipped), maxProblems)] {
		p.faults = append(p.faults, p.used[a.name].fault(reason, a.name, fmt.Errorf("%w: %w", policy.ErrPartial, err)))
	}
}
