package generator

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/internal/urlpath"
)

const (
	pathsAnnotation, stripPrefixAnnotation = "paths", "strip-prefix"
	maxMounts                              = 64
)

// mount is an item of the annotation paths: a prefix, and the Knative Service that it leads to.
type mount struct {
	// prefix has no final slash, so it is empty for the root.
	prefix, service string
}

func (m mount) String() string { return cmp.Or(m.prefix, "/") + "=" + m.service }

// pathsPolicy has no option: it adds paths; see mounts.go.
func pathsPolicy(p *policies) {
	readItems(p, &p.mounts, p.parseMounts, annotation{pathsAnnotation, "", "Prefixes that go to other Knative Services of the namespace, such as /api=api, /static=assets."})
	read(p, &p.stripPrefix, typed.Bool, annotation{stripPrefixAnnotation, "false", "Remove those prefixes, and tell the application in X-Forwarded-Prefix."})
	if len(p.mounts) > 0 {
		p.explain(summary("paths: " + strings.Trim(fmt.Sprint(p.mounts), "[]")))
	}
}

// parseMounts returns the longest prefix first.
func (p *policies) parseMounts(text string) (mounts []mount, faults []error) {
	for item := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || r == '\n' }) {
		item = strings.TrimSpace(item)
		if item == "" {
			continue
		}
		m, err := p.parseMount(item)
		switch {
		case err != nil:
			faults = append(faults, err)
		case slices.ContainsFunc(mounts, func(earlier mount) bool { return earlier.prefix == m.prefix }):
			faults = append(faults, fmt.Errorf("%s repeats a prefix", typed.Quote(item)))
		case len(mounts) == maxMounts:
			faults = append(faults, fmt.Errorf("%s is past the limit of %d prefixes", typed.Quote(item), maxMounts))
		default:
			mounts = append(mounts, m)
		}
	}
	if len(mounts)+len(faults) == 0 {
		return nil, []error{errors.New("want a prefix and a Knative Service, such as /api=api")}
	}
	slices.SortStableFunc(mounts, func(a, b mount) int { return len(b.prefix) - len(a.prefix) })
	return mounts, faults
}

func (p *policies) parseMount(item string) (mount, error) {
	equals := strings.LastIndex(item, "=")
	if equals < 0 {
		return mount{}, fmt.Errorf("%s is not a prefix and a Knative Service, such as /api=api", typed.Quote(item))
	}
	prefix, service := strings.TrimSpace(item[:equals]), strings.ToLower(strings.TrimSpace(item[equals+1:]))
	switch {
	case !isSendablePath(prefix) || len(prefix) > maxPathBytes || strings.ContainsAny(prefix, "*;{(|"):
		return mount{}, fmt.Errorf("%s is not a prefix: it starts with / and is percent-encoded, with no query, pattern or ;", typed.Quote(prefix))
	case len(validation.IsDNS1123Label(service)) > 0:
		return mount{}, fmt.Errorf("%s is not the name of a Knative Service in the same namespace", typed.Quote(service))
	}
	if p.cfg.NormalizePaths {
		prefix = urlpath.Normalize(prefix, p.cfg.MergeSlashes)
	}
	return mount{strings.TrimRight(prefix, "/"), service}, nil
}
