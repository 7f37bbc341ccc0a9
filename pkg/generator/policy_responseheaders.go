package generator

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"golang.org/x/net/http/httpguts"

	"github.com/kourier/kourier/internal/policy"
	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/pkg/envoy"
)

const (
	hstsHeader = "strict-transport-security"
	// maxHSTSBytes is small because every route repeats the value.
	maxHSTSBytes = 256
)

// headerLine has a name in lower case. An empty value removes the header.
type headerLine struct{ name, value string }

func responseHeadersPolicy(p *policies) {
	const name = "response-headers"
	var lines []headerLine
	readItems(p, &lines, parseHeaderLines, annotation{name, "", "Lines of Name: value to set on responses. An empty value removes the header. Strict-Transport-Security is sent only over HTTPS."})

	edits := envoy.ResponseEdits{Set: map[string][]string{}, BehindBalancer: behindBalancer(p.cfg)}
	for _, line := range lines {
		switch {
		case line.name == "server" && !p.cfg.HideServerHeader:
			p.report(AnnotationIgnored, name, "cannot change Server, which the gateway overwrites unless disable-envoy-server-header is set")
		case line == headerLine{name: "set-cookie"} && p.stickyCookie != "":
			p.report(AnnotationIgnored, name, "cannot remove Set-Cookie, which sticky-cookie needs")
		case line.value == "":
			edits.Remove = append(edits.Remove, line.name)
		case line.name == hstsHeader: // Browsers read only one.
			edits.Set[line.name] = []string{line.value}
		default:
			edits.Set[line.name] = append(edits.Set[line.name], line.value)
		}
	}
	p.bytes += headerOverhead * len(lines)
	if edits.Set[hstsHeader] != nil {
		p.copies *= 2
	}
	edits.Remove = slices.DeleteFunc(edits.Remove, func(name string) bool { return edits.Set[name] != nil })
	if len(edits.Set)+len(edits.Remove) > 0 {
		p.apply(envoy.WithResponseEdits(edits), func(_ map[string]string, route *routev3.Route) policy.Effect {
			return policy.Effect{Summary: name + ": " + explainEdits(edits, route)}
		})
	}
}

func explainEdits(edits envoy.ResponseEdits, route *routev3.Route) string {
	overHTTPS := slices.ContainsFunc(route.GetResponseHeadersToAdd(), func(option *corev3.HeaderValueOption) bool {
		return option.GetHeader().GetKey() == hstsHeader
	})
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(edits.Set)) {
		if name == hstsHeader && !overHTTPS {
			parts = append(parts, "leaves out "+name+", which is only for HTTPS")
		} else {
			parts = append(parts, "sets "+name)
		}
	}
	for _, name := range edits.Remove {
		parts = append(parts, "removes "+name)
	}
	return strings.Join(parts, "; ")
}

func parseHeaderLines(text string) (lines []headerLine, faults []error) {
	for written := range strings.Lines(text) {
		if strings.TrimSpace(written) == "" {
			continue
		}
		if len(lines) == maxHeaders {
			return lines, append(faults, fmt.Errorf("it has more than %d lines", maxHeaders))
		}
		line, err := parseHeaderLine(strings.TrimSpace(written))
		if err != nil {
			faults = append(faults, err)
			continue
		}
		lines = append(lines, line)
	}
	return lines, faults
}

func parseHeaderLine(written string) (line headerLine, err error) {
	name, value, found := strings.Cut(written, ":")
	name, value = normalHeader(name, value)
	if value == `""` || value == "''" { // That is how YAML writes an empty value, and these lines look like YAML.
		value = ""
	}
	switch {
	case !found || !httpguts.ValidHeaderFieldName(name) || len(name) > maxNameBytes:
		return line, fmt.Errorf("%s is not a line such as X-Frame-Options: DENY", typed.Quote(written))
	case !httpguts.ValidHeaderFieldValue(value):
		return line, fmt.Errorf("the value of header %q has a control character", name)
	case slices.Contains(framingHeaders, name) || name == "trailer" || name == "content-encoding":
		return line, fmt.Errorf("header %q cannot be changed, because it says how the response is sent", name)
	case strings.HasPrefix(name, "k-network-"):
		return line, fmt.Errorf("header %q cannot be changed, because Knative's probes use it", name)
	case name == "date" || strings.HasPrefix(name, "x-kourier-") || (strings.HasPrefix(name, "x-envoy-") && value != ""):
		return line, fmt.Errorf("header %q belongs to the gateway", name)
	case name == hstsHeader && len(value) > maxHSTSBytes:
		return line, fmt.Errorf("the value of header %q is longer than %d bytes", name, maxHSTSBytes)
	default:
		return headerLine{name, value}, nil
	}
}
