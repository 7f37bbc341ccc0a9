package generator_test

import (
	"strings"
	"testing"

	"github.com/kourier/kourier/internal/problem"
	"github.com/kourier/kourier/internal/route"
	"github.com/kourier/kourier/pkg/generator"
	"github.com/kourier/kourier/test/fixture"
)

func hostNames(result generator.Result) []string {
	return each(result.Hosts, func(h route.Host) string { return h.Name })
}

func TestHostsAreNormalized(t *testing.T) {
	for want, written := range map[string][]string{
		"a.example.com": {"a.example.com", " A.Example.COM ", "a.example.com.", "a.example.com:443", "a.example.com:*"},
		"*.example.com": {"*.EXAMPLE.com"},
		"*":             nil,
	} {
		result := newWorld(nil).translate(t, withHosts(written...))
		equal(t, "hosts", hostNames(result), []string{want})
		wantProblem(t, result.Problems, "", "")
	}
}

func TestARefusedHostCostsOnlyItself(t *testing.T) {
	for reason, hosts := range map[problem.Reason][]string{
		problem.InvalidHost:    {"", "a b", "a*.com", "a.*.com", "a..b", "a/b", "bücher.example", "[::1]", strings.Repeat("a.", 127) + "a"},
		problem.DomainConflict: {takenHost, "internalkourier", "a.other.svc", "a.other.svc.cluster.local", "*.other.svc", "*.svc.cluster.local"},
	} {
		for _, host := range hosts {
			result := newWorld(nil).translate(t, withHosts(host, "good.example.com"))
			equal(t, "hosts beside "+host, hostNames(result), []string{"good.example.com"})
			wantProblem(t, result.Problems, reason, host)
		}
	}
}

func TestARouteInTheNamespaceSvcKeepsItsShortName(t *testing.T) {
	const svc = fixture.Namespace("svc")
	result := newWorld(nil, svc.Service("a")).translate(t, svc.Route("app", svc.To("a")))
	equal(t, "hosts", hostNames(result), []string{"app.svc", "app.svc.example.com", "app.svc.svc", "app.svc.svc.cluster.local"})
}

func TestInvalidRules(t *testing.T) {
	for text, edit := range map[string]func(ing *ingress){
		"no rules":      func(ing *ingress) { ing.Spec.Rules = nil },
		"no http.paths": func(ing *ingress) { ing.Spec.Rules[0].HTTP = nil },
		"visibility":    func(ing *ingress) { ing.Spec.Rules[0].Visibility = "Private" },
	} {
		ing := app(ns.To("a"))
		edit(ing)
		result := newWorld(nil).translate(t, ing)
		equal(t, "hosts", hostNames(result), nil)
		wantProblem(t, result.Problems, problem.InvalidRule, text)
	}
}
