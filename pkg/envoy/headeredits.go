package envoy

import (
	"slices"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"

	"github.com/kourier/kourier/internal/wire"
)

// HeaderEdits are changes to a request's or a response's headers. Those to Remove go first. Names are in lower case.
type HeaderEdits struct {
	Remove []string
	Write  []HeaderValue
}

// HeaderValue is literal text. It replaces the values that the header has, unless it is to be Added to them.
type HeaderValue struct {
	Name, Value string
	Added       bool
}

// Then returns the edits that do what these and some later ones would do in turn.
func (e HeaderEdits) Then(later HeaderEdits) HeaderEdits {
	e = e.Without(func(name string) bool { return slices.Contains(later.Remove, name) })
	return HeaderEdits{Remove: slices.Concat(e.Remove, later.Remove), Write: slices.Concat(e.Write, later.Write)}
}

// Without leaves out the edits of some headers.
func (e HeaderEdits) Without(unwanted func(name string) bool) HeaderEdits {
	return HeaderEdits{
		Remove: slices.DeleteFunc(slices.Clone(e.Remove), unwanted),
		Write:  slices.DeleteFunc(slices.Clone(e.Write), func(h HeaderValue) bool { return unwanted(h.Name) }),
	}
}

// Names returns the headers that are changed, sorted.
func (e HeaderEdits) Names() []string {
	names := slices.Clone(e.Remove)
	for _, h := range e.Write {
		names = append(names, h.Name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (e HeaderEdits) written() (options []*corev3.HeaderValueOption) {
	for _, h := range e.Write {
		if h.Added {
			options = append(options, wire.AddLiteral(h.Name, h.Value))
		} else {
			options = append(options, wire.SetLiteral(h.Name, h.Value))
		}
	}
	return options
}

// WithResponseHeaderEdits changes the headers of responses exactly as it is told, where WithResponseEdits knows what some of them mean.
func WithResponseHeaderEdits(edits HeaderEdits) VirtualHostOption {
	return func(host *routev3.VirtualHost) {
		host.ResponseHeadersToRemove = append(host.ResponseHeadersToRemove, edits.Remove...)
		host.ResponseHeadersToAdd = append(host.ResponseHeadersToAdd, edits.written()...)
	}
}
