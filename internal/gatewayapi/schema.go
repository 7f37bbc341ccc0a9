package gatewayapi

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/kourier/kourier/internal/typed"
)

// These are the CRDs' own.
var (
	durationForm = regexp.MustCompile(`^([0-9]{1,5}(h|m|s|ms)){1,4}$`)
	oddPath      = regexp.MustCompile(`//|/\.\.?(/|$)|%2[fF]`)
)

const maxHostnames = 16

// SchemaFaults says why an API server would refuse a route that can be served all the same. ReadRules reports what cannot.
func (r *Route) SchemaFaults() (faults []string) {
	if len(r.hostnames) > maxHostnames {
		faults = append(faults, fmt.Sprintf("a route may have %d hostnames", maxHostnames))
	}
	for _, written := range r.hostnames {
		if hostname, valid := readHostname(written); valid && hostname != string(written) {
			faults = append(faults, fmt.Sprintf("the hostname %s must be written as %s", typed.Quote(string(written)), hostname))
		}
	}
	for i, ref := range r.parents {
		repeats := func(earlier gatewayv1.ParentReference) bool {
			sameParent := earlier.Name == ref.Name && ptr.Equal(earlier.Namespace, ref.Namespace) && ptr.Deref(earlier.Kind, "Gateway") == ptr.Deref(ref.Kind, "Gateway")
			return sameParent && ((earlier.SectionName == nil) != (ref.SectionName == nil) || (ptr.Equal(earlier.SectionName, ref.SectionName) && ptr.Equal(earlier.Port, ref.Port)))
		}
		if i < maxRules*2 && slices.ContainsFunc(r.parents[:i], repeats) {
			faults = append(faults, fmt.Sprintf("parentRefs[%d] repeats a parent, so each of those needs a sectionName of its own", i))
		}
	}
	rules := r.rules()
	for i, each := range rules[:min(len(rules), maxRules)] {
		sameName := func(earlier rule) bool { return ptr.Equal(earlier.Name, each.Name) }
		if name := each.Name; name != nil && (len(validation.IsDNS1123Subdomain(string(*name))) > 0 || slices.ContainsFunc(rules[:i], sameName)) {
			faults = append(faults, fmt.Sprintf("rules[%d] needs a name of its own, in lower-case letters, digits and hyphens", i))
		}
		for _, fault := range slices.Concat(each.pathFaults(), each.timeFaults(), each.filterFaults()) {
			faults = append(faults, fmt.Sprintf("rules[%d]: %s", i, fault))
		}
	}
	return faults
}

func (r rule) pathFaults() (faults []string) {
	for _, m := range r.Matches[:min(len(r.Matches), maxMatches)] {
		path := ptr.Deref(m.Path, gatewayv1.HTTPPathMatch{})
		if text := ptr.Deref(path.Value, "/"); ptr.Deref(path.Type, "") != gatewayv1.PathMatchRegularExpression && oddPath.MatchString(text) {
			faults = append(faults, fmt.Sprintf("the path %s may have no //, dot segment or escaped slash", typed.Quote(text)))
		}
	}
	return faults
}

func (r rule) timeFaults() (faults []string) {
	timeouts := ptr.Deref(r.Timeouts, gatewayv1.HTTPRouteTimeouts{})
	var lengths []time.Duration
	for _, written := range []*gatewayv1.Duration{timeouts.Request, timeouts.BackendRequest, ptr.Deref(r.Retry, gatewayv1.HTTPRouteRetry{}).Backoff} {
		text := string(ptr.Deref(written, "0s"))
		length, err := time.ParseDuration(text)
		if lengths = append(lengths, length); err == nil && length >= 0 && !durationForm.MatchString(text) {
			faults = append(faults, fmt.Sprintf("the duration %s needs whole numbers with units, such as 1s500ms", typed.Quote(text)))
		}
	}
	if lengths[0] > 0 && lengths[1] > lengths[0] {
		faults = append(faults, "timeouts.backendRequest may not be longer than timeouts.request")
	}
	return faults
}

func (r rule) filterFaults() (faults []string) {
	filters := r.Filters[:min(len(r.Filters), maxFilters)]
	for i, f := range filters {
		kind, settings := strings.Trim(typed.Quote(string(f.Type)), `"`), 0
		for _, isSet := range []bool{
			f.RequestHeaderModifier != nil, f.ResponseHeaderModifier != nil, f.RequestMirror != nil, f.RequestRedirect != nil, f.URLRewrite != nil, f.CORS != nil, f.ExtensionRef != nil,
		} {
			settings += oneIf(isSet)
		}
		path := cmp.Or(ptr.Deref(f.URLRewrite, gatewayv1.HTTPURLRewriteFilter{}).Path, ptr.Deref(f.RequestRedirect, gatewayv1.HTTPRequestRedirectFilter{}).Path)
		switch {
		case settings > 1:
			faults = append(faults, fmt.Sprintf("the filter %s has the settings of another type too", kind))
		case f.RequestMirror == nil && slices.ContainsFunc(filters[:i], func(earlier gatewayv1.HTTPRouteFilter) bool { return earlier.Type == f.Type }):
			faults = append(faults, fmt.Sprintf("the filter %s may come only once", kind))
		case path != nil && path.ReplacePrefixMatch != nil && len(r.Matches) > 1:
			faults = append(faults, "ReplacePrefixMatch needs exactly one match")
		}
	}
	return faults
}
