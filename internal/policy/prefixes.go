package policy

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/internal/urlpath"
)

var (
	paths = Annotation{
		Name: "paths", Help: "Prefixes that go to other Knative Services of the namespace, such as /api=api, /static=assets.", item: regexp.MustCompile(`/\S*\s*=`),
	}
	stripPrefix = Annotation{Name: "strip-prefix", Default: "false", Help: "Remove those prefixes, or a Kubernetes Ingress's paths, and tell the application in X-Forwarded-Prefix."}
)

const maxPrefixes = 64

// Prefix is an item of the annotation paths.
type Prefix struct {
	// Path has no final slash, so it is empty for the root.
	Path string
	// Service is a Knative Service in the namespace of NamedBy, the Ingress whose annotation this is.
	Service string
	NamedBy types.NamespacedName
	Strip   bool
}

func (p Prefix) String() string { return cmp.Or(p.Path, "/") + "=" + p.Service }

// readPrefixes applies no option: package link turns the prefixes into routes.
func readPrefixes(r *reader) {
	named := readItems(r, paths, &r.Prefixes, r.parsePrefixes)
	read(r, stripPrefix, &r.StripPrefix, typed.Bool)
	for i := range r.Prefixes {
		r.Prefixes[i].NamedBy, r.Prefixes[i].Strip = named.from.ingress, r.StripPrefix
	}
	if len(r.Prefixes) > 0 {
		r.apply(nil, says("paths: "+strings.Trim(fmt.Sprint(r.Prefixes), "[]")))
	}
}

// parsePrefixes returns the longest prefix first.
func (r *reader) parsePrefixes(text string) (prefixes []Prefix, faults []error) {
	for item := range strings.FieldsFuncSeq(text, func(c rune) bool { return c == ',' || c == '\n' }) {
		item = strings.TrimSpace(item)
		if item == "" {
			continue
		}
		prefix, err := r.parsePrefix(item)
		switch {
		case err != nil:
			faults = append(faults, err)
		case slices.ContainsFunc(prefixes, func(earlier Prefix) bool { return earlier.Path == prefix.Path }):
			faults = append(faults, fmt.Errorf("%s repeats a prefix", typed.Quote(item)))
		case len(prefixes) == maxPrefixes:
			faults = append(faults, fmt.Errorf("%s is past the limit of %d prefixes", typed.Quote(item), maxPrefixes))
		default:
			prefixes = append(prefixes, prefix)
		}
	}
	if len(prefixes)+len(faults) == 0 {
		return nil, []error{errors.New("want a prefix and a Knative Service, such as /api=api")}
	}
	slices.SortStableFunc(prefixes, func(a, b Prefix) int { return len(urlpath.Unescaped(b.Path)) - len(urlpath.Unescaped(a.Path)) })
	return prefixes, faults
}

func (r *reader) parsePrefix(item string) (Prefix, error) {
	equals := strings.LastIndex(item, "=")
	if equals < 0 {
		return Prefix{}, fmt.Errorf("%s is not a prefix and a Knative Service, such as /api=api", typed.Quote(item))
	}
	prefix, service := strings.TrimSpace(item[:equals]), strings.ToLower(strings.TrimSpace(item[equals+1:]))
	switch {
	case !urlpath.IsSendable(prefix) || len(prefix) > urlpath.MaxBytes || strings.ContainsAny(prefix, "*;{(|"):
		return Prefix{}, fmt.Errorf("%s is not a prefix: it starts with / and is percent-encoded, with no query, pattern or ;", typed.Quote(prefix))
	case len(validation.IsDNS1123Label(service)) > 0:
		return Prefix{}, fmt.Errorf("%s is not the name of a Knative Service in the same namespace", typed.Quote(service))
	}
	if r.cfg.NormalizePaths {
		prefix = urlpath.Normalize(prefix, r.cfg.MergeSlashes)
	}
	return Prefix{Path: strings.TrimRight(prefix, "/"), Service: service}, nil
}
