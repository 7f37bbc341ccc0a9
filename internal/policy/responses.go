package policy

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/pkg/envoy"
)

const (
	hstsHeader   = "strict-transport-security"
	maxHSTSBytes = 256
)

// headerLine has a name in lower case. An empty value removes the header.
type headerLine struct{ name, value string }

var responseHeaders = Annotation{
	Name: "response-headers", Help: "Lines of Name: value to set on responses. An empty value removes the header. Strict-Transport-Security is sent only over HTTPS.",
	verbatim: true, // A header's value may have a # of its own.
}

type responseEdits envoy.ResponseEdits

func readResponseHeaders(r *reader) {
	var lines []headerLine
	written := readItems(r, responseHeaders, &lines, parseHeaderLines)
	ignore := func(why string) {
		r.faults = append(r.faults, written.from.fault(problem.AnnotationIgnored, responseHeaders, errors.New(why)))
	}
	own := r.fields.ResponseEdits.Without(func(name string) bool {
		annotated := slices.ContainsFunc(lines, func(line headerLine) bool { return line.name == name })
		return annotated && r.overrules("the change to the response header "+name, responseHeaders)
	})
	lines = slices.DeleteFunc(lines, func(line headerLine) bool { return slices.Contains(own.Names(), line.name) })
	edits := responseEdits{Set: map[string][]string{}}
	for _, line := range lines {
		switch {
		case line.name == "server" && !r.cfg.HideServerHeader:
			ignore("cannot change Server, which the gateway overwrites unless disable-envoy-server-header is set")
		case line == headerLine{name: "set-cookie"} && r.StickyCookie != "":
			ignore("cannot remove Set-Cookie, which sticky-cookie needs")
		case line.value == "":
			edits.Remove = append(edits.Remove, line.name)
		case line.name == hstsHeader: // Browsers read only one.
			edits.Set[line.name] = []string{line.value}
		default:
			edits.Set[line.name] = append(edits.Set[line.name], line.value)
		}
	}
	edits.Remove = slices.DeleteFunc(edits.Remove, func(name string) bool { return edits.Set[name] != nil })
	if len(edits.Set)+len(edits.Remove) > 0 {
		r.apply(envoy.WithResponseEdits(envoy.ResponseEdits(edits)), edits.explain)
	}
	if names := own.Names(); len(names) > 0 {
		r.borrowed = nil
		r.apply(envoy.WithResponseHeaderEdits(own), says("ResponseHeaderModifier: changes "+strings.Join(names, ", ")))
	}
}

func (e responseEdits) explain(req *Request) Effect {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(e.Set)) {
		if name == hstsHeader && !req.OverHTTPS {
			parts = append(parts, "leaves out "+name+", which is only for HTTPS")
		} else {
			parts = append(parts, "sets "+name)
		}
	}
	for _, name := range e.Remove {
		parts = append(parts, "removes "+name)
	}
	return Effect{Summary: responseHeaders.Name + ": " + strings.Join(parts, "; ")}
}

func parseHeaderLines(text string) (lines []headerLine, faults []error) {
	for written := range strings.Lines(text) {
		written = strings.TrimPrefix(strings.TrimSpace(written), "- ")
		if written == "" || written[0] == '#' {
			continue
		}
		if len(lines) == typed.MaxHeaders {
			return lines, append(faults, fmt.Errorf("it has more than %d lines", typed.MaxHeaders))
		}
		line, err := parseHeaderLine(written)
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
	name, value = typed.Header(name, value)
	if value == `""` || value == "''" { // That is how YAML writes an empty value, and these lines look like YAML.
		value = ""
	}
	if !found || !httpguts.ValidHeaderFieldName(name) || len(name) > typed.MaxHeaderNameBytes {
		return line, fmt.Errorf("%s is not a line such as X-Frame-Options: DENY", typed.Quote(written))
	}
	return headerLine{name, value}, CheckResponseHeader(name, value)
}

// CheckResponseHeader says why a header, named in lower case, may not be given a value. An empty one stands for its removal.
func CheckResponseHeader(name, value string) error {
	switch {
	case !httpguts.ValidHeaderFieldValue(value):
		return fmt.Errorf("the value of header %q has a control character", name)
	case slices.Contains(typed.FramingHeaders, name) || name == "trailer" || name == "content-encoding":
		return fmt.Errorf("header %q cannot be changed, because it says how the response is sent", name)
	case strings.HasPrefix(name, "k-network-"):
		return fmt.Errorf("header %q cannot be changed, because Knative's probes use it", name)
	case name == "date" || strings.HasPrefix(name, "x-kourier-") || (strings.HasPrefix(name, "x-envoy-") && value != ""):
		return fmt.Errorf("header %q belongs to the gateway", name)
	case name == hstsHeader && len(value) > maxHSTSBytes:
		return fmt.Errorf("the value of header %q is longer than %d bytes", name, maxHSTSBytes)
	default:
		return nil
	}
}

var compression = Annotation{Name: "compression", Help: "gzip compresses text of 1 KiB or more for clients that accept it, but never event streams or gRPC."}

func readCompression(r *reader) {
	var compress bool
	if read(r, compression, &compress, parseCompression); compress {
		r.apply(envoy.WithCompression(), says("compression: gzip for text of 1 KiB or more, if the client accepts it"))
	}
}

func parseCompression(text string) (bool, error) {
	on, err := typed.Bool(text)
	if err != nil && !strings.EqualFold(text, "gzip") {
		return false, errors.New("want gzip or none")
	}
	return on || err != nil, nil
}
