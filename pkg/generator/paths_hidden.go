package generator

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"knative.dev/networking/pkg/apis/networking/v1alpha1"

	"github.com/kourier/kourier/internal/typed"
	"github.com/kourier/kourier/pkg/envoy"
)

// maxHidingPaths is how many of a host's first paths each later one is compared with. All pairs would cost too much.
const maxHidingPaths = 100

// writtenPath is a path as the spec has it, before it is joined with a target's.
type writtenPath struct {
	path
	spec *v1alpha1.HTTPIngressPath
}

// reportHiddenPaths finds the paths that no request reaches. Other controllers try the longest path first,
// so an Ingress that was written for one may have / before /api.
func (t *translation) reportHiddenPaths(groups []*hostGroup) {
	seen := map[string]bool{}
	for _, group := range groups {
		if len(group.rules) == 1 && len(t.ingress.Spec.Rules[group.rules[0].index].HTTP.Paths) == 1 {
			continue
		}
		if key := fmt.Sprint(group.rules); !seen[key] {
			seen[key] = true
			t.reportHiddenAmong(t.writtenPaths(group), group.domains[0])
		}
	}
}

func (t *translation) writtenPaths(group *hostGroup) (paths []*writtenPath) {
	for _, r := range group.rules {
		specs := t.ingress.Spec.Rules[r.index].HTTP.Paths
		for i := range specs {
			if p := (&writtenPath{*t.newPath(r, i), &specs[i]}); t.readMatch(&p.path, specs[i]) {
				paths = append(paths, p)
			}
		}
	}
	return paths
}

func (t *translation) reportHiddenAmong(paths []*writtenPath, host string) {
	for i, later := range paths {
		first := slices.IndexFunc(paths[:min(i, maxHidingPaths)], func(earlier *writtenPath) bool { return earlier.hides(later) })
		// Nothing is lost where rules repeat a path.
		if first >= 0 && !reflect.DeepEqual(paths[first].spec, later.spec) {
			t.report(PathIgnored, "%s (%s) gets no request for host %q, because %s (%s) comes first and matches them all",
				later.name, typed.Quote(later.match.Prefix), host, paths[first].name, typed.Quote(paths[first].match.Prefix))
		}
	}
}

func (p *writtenPath) hides(later *writtenPath) bool {
	movedAhead := later.challenge && !p.challenge
	fewerClients := p.match.Audience == envoy.LocalTraffic && later.match.Audience != envoy.LocalTraffic
	if movedAhead || fewerClients || !strings.HasPrefix(later.match.Prefix, p.match.Prefix) {
		return false
	}
	for name, value := range p.match.Headers {
		if asked, found := later.match.Headers[name]; !found || (value != "" && value != asked) {
			return false
		}
	}
	return true
}
