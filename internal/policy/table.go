package policy

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kourier/kourier/internal/annotation"
	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/pkg/config"
	"github.com/kourier/kourier/pkg/envoy"
)

// Annotation declares one annotation. The reference page is generated from these.
type Annotation struct {
	// Name has no prefix.
	Name, Default, Help string
	// item is set for a list whose items must not vanish into a note; see value.withoutNotes.
	item *regexp.Regexp
	// verbatim means that the parser deals with notes itself.
	verbatim bool
}

// row is one policy: its annotations, and the function that reads them all and applies a rule if they ask for one.
type row struct {
	read        func(*reader)
	annotations []Annotation
}

// The table of settings. Rows that can answer a request are in the order of the gateway's filters,
// with the guards between the two halves and the authorizer last. Rows that add routes keep their order too.
var (
	beforeGuards = []row{
		{readPrefixes, []Annotation{paths, stripPrefix}},
		{readRedirect, []Annotation{redirectTo}},
		{readHTTPSRedirect, []Annotation{httpsRedirect}},
		{readSticky, []Annotation{stickyCookie}},
		{readRetry, []Annotation{retrySwitch, retryProxyErrors, retryNonIdempotent}},
		{readTimeout, []Annotation{timeout}},
		{readProtocol, []Annotation{disableHTTP2, grpcWeb}},
		{readBalancing, []Annotation{loadBalancing}},
		{readCORS, []Annotation{corsOrigins, corsMethods, corsHeaders, corsExposeHeaders, corsCredentials, corsMaxAge}},
	}
	afterGuards = []row{
		{readForwarding, []Annotation{jwtForward}},
		{readRateLimit, []Annotation{rateLimit}},
		{readBodyLimit, []Annotation{maxRequestBody}},
		{readResponseHeaders, []Annotation{responseHeaders}},
		{readCompression, []Annotation{compression}},
	}
	// guardAnnotations are those that readGuard reads.
	guardAnnotations = []Annotation{protectClusterLocal, sourceRanges, clientRateLimit, jwtIssuer, jwtAudiences, jwtClaims, extauthz}
)

// Annotations returns all that there are.
func Annotations() (all []Annotation) {
	for _, r := range slices.Concat(beforeGuards, []row{{annotations: guardAnnotations}}, afterGuards) {
		all = append(all, r.annotations...)
	}
	return all
}

// named returns an empty Annotation for a short name that is unknown.
func named(name string) Annotation {
	for _, a := range Annotations() {
		if a.Name == name {
			return a
		}
	}
	return Annotation{}
}

// none undoes a weaker value of an annotation that has no default to write.
const none = "none"

// reader is what the rows of the table fill in Settings with.
type reader struct {
	*Settings
	// rules are those that have been applied. borrowed has the origins of the current row's values that the owner did not write.
	rules    []rule
	borrowed []string
	// fields are the route's own, and overruled says which of them are not honoured.
	fields    Fields
	overruled problem.List
	// timesEachTry means that the retries have taken the fields' TryTimeout.
	timesEachTry bool
}

func readSettings(written annotations, self types.NamespacedName, cfg *config.Config) *Settings {
	return (&reader{Settings: &Settings{cfg: cfg, owner: self, written: written}}).readTable()
}

func (r *reader) readTable() *Settings {
	r.early = r.readRows(beforeGuards)
	r.late = r.readRows(afterGuards)
	return r.Settings
}

func (r *reader) readRows(rows []row) []rule {
	r.rules = nil
	for _, row := range rows {
		r.borrowed = nil
		row.read(r)
	}
	return r.rules
}

// apply adds a rule: the option that puts it in force, and what `kourier explain` says of it.
func (r *reader) apply(option envoy.VirtualHostOption, explain func(*Request) Effect) {
	r.rules = append(r.rules, rule{option, explain, r.borrowed, false})
}

func (r *reader) applyToPublicHosts(option envoy.VirtualHostOption, explain func(*Request) Effect) {
	r.rules = append(r.rules, rule{option, explain, r.borrowed, true})
}

// source says where read found a value.
type source struct {
	from value
	// found means that there is a good value, and faulty that a stronger one, or the only one, is bad.
	found, faulty bool
}

// read stores an annotation's first good value in a field. Without one, the field gets the default, if there is one.
func read[T any](r *reader, a Annotation, field *T, parse func(string) (T, error)) (s source) {
	if a.Default != "" {
		*field, _ = parse(a.Default) // A test checks the defaults.
	}
	for _, v := range r.written[a.Name] {
		if fault := readValue(v, a, field, parse); fault != nil {
			r.faults, s.faulty = append(r.faults, *fault), true
			continue
		}
		if (v.entry > 0 || v.ingress != r.owner) && !slices.Contains(r.borrowed, v.origin()) {
			r.borrowed = append(r.borrowed, v.origin())
		}
		s.from, s.found = v, true
		break
	}
	return s
}

func readValue[T any](v value, a Annotation, field *T, parse func(string) (T, error)) *Fault {
	if v.unreadable != "" {
		return &Fault{Problem: problem.Problem{Reason: problem.InvalidAnnotation, Message: v.unreadable}, Ingress: v.ingress}
	}
	if len(v.text) > typed.MaxValueBytes || !utf8.ValidString(v.text) {
		return new(v.fault(problem.LimitExceeded, a, fmt.Errorf("is not text of at most %d bytes", typed.MaxValueBytes)))
	}
	text, err := v.withoutNotes(a)
	switch {
	case err != nil:
	case text == "":
		return new(v.fault(problem.InvalidAnnotation, a, errors.New("is empty")))
	// Of source ranges, that word could as well mean that nobody is allowed.
	case a.Default == "" && strings.EqualFold(text, none) && a != sourceRanges:
	default:
		err = typed.Into(field)(parse(text))
	}
	if err != nil {
		return new(v.fault(problem.InvalidAnnotation, a, fmt.Errorf("is %s: %w", v.quoted(a), err)))
	}
	return nil
}

// readItems is read for a list in which a bad item costs only itself. A list with no good item is a bad value.
func readItems[T any](r *reader, a Annotation, field *[]T, parse func(string) ([]T, []error)) source {
	var skipped []error
	s := read(r, a, field, func(text string) ([]T, error) {
		items, faults := parse(text)
		if len(items) == 0 && len(faults) > 0 {
			return nil, faults[0]
		}
		skipped = faults
		return items, nil
	})
	// The operator hears of a default's bad item from the settings, and no tenant could mend it.
	reason := problem.InvalidAnnotation
	if s.from.entry > 0 {
		reason = problem.AnnotationIgnored
	}
	const mostListed = 20
	for _, err := range skipped[:min(len(skipped), mostListed)] {
		r.faults = append(r.faults, s.from.fault(reason, a, fmt.Errorf("%w: %w", annotation.ErrPartial, err)))
	}
	return s
}
