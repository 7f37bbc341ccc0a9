package main

import (
	"strings"
	"testing"

	"github.com/kourier/kourier/test/fixture"
)

func configMap(name, data string) string {
	return "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: " + name + "}, data: {" + data + "}}\n"
}

func TestExplainAnswersForKnativesObjects(t *testing.T) {
	const toApp = "ref: {apiVersion: serving.knative.dev/v1, kind: Service, name: app}"
	plain, mapping := servingObject("Service", "app", "", ""), servingObject("DomainMapping", "a.test", "", toApp)
	guarded := servingObject("Service", "app", "~allow-source-ranges: 192.0.2.0/24", "")
	split := servingObject("Service", "app", "", "traffic: [{revisionName: app-old, percent: 90}, {latestRevision: true, percent: 10, tag: next}]")
	local := strings.Replace(plain, "annotations:", "labels: {networking.knative.dev/visibility: cluster-local}, annotations:", 1)
	tokens := servingObject("Service", "app", "~jwt-issuer: login, ~jwt-audiences: shop", "")
	for name, c := range map[string]struct {
		objects, request string
		want             []string
	}{
		"a Service": {plain, "app.shop.corp.test", []string{
			"Outcome: forwarded", "Object: Knative Service shop/app, in standard input:2", "100% to the pods of shop/app-latest", "Assumed: the cluster's domain is corp.test",
		}},
		"HTTPS":               {plain, "https://App.Shop.corp.test:8443/", []string{"Outcome: forwarded", "Assumed: the cluster has a certificate for app.shop.corp.test"}},
		"another host":        {plain, "https://app.other.corp.test", []string{"404, no Ingress holds", "would have app.shop.example.com, app.shop.svc.cluster.local"}},
		"a split":             {split, "app.shop.corp.test", []string{"90% to the pods of shop/app-old", "10% to the pods of shop/app-latest"}},
		"a tag":               {split, "next-app.shop.corp.test", []string{"100% to the pods of shop/app-latest"}},
		"a tag's header":      {split + configMap("config-features", "tag-header-based-routing: Enabled"), "app.shop.corp.test -H Knative-Serving-Tag:next", []string{"100% to the pods of shop/app-latest"}},
		"a named revision":    {servingObject("Service", "app", "", "template: {metadata: {name: app-v2}}"), "app.shop.corp.test", []string{"pods of shop/app-v2"}},
		"a guard":             {guarded, "app.shop.corp.test --client 198.51.100.1", []string{"403"}},
		"a mapping":           {mapping + guarded, "https://a.test --client 198.51.100.1", []string{"403", "Object: DomainMapping shop/a.test", "from Ingress shop/app"}},
		"a mapping alone":     {mapping, "a.test", []string{"ServiceMissing", "Assumed: what is not in the files does not exist"}},
		"a Route's revision":  {servingObject("Route", "own", "", "traffic: [{revisionName: app-00007, percent: 100}]") + guarded, "own.shop.corp.test --client 198.51.100.1", []string{"403"}},
		"a prefix":            {servingObject("Service", "site", "~paths: /api=app", "") + local, "site.shop.corp.test/api/x", []string{"forwarded", "pods of shop/app-latest"}},
		"cluster-local":       {local, "app.shop.corp.test", []string{"404"}},
		"from inside":         {local, "app.shop.svc.cluster.local --cluster-local", []string{"Outcome: forwarded"}},
		"from outside":        {plain, "app.shop.svc.cluster.local", []string{"404, the path is cluster-local"}},
		"a redirect":          {servingObject("Service", "app", "networking.knative.dev/http-protocol: Redirected", ""), "app.shop.corp.test", []string{"301"}},
		"another class":       {servingObject("Service", "app", "networking.knative.dev/ingress.class: istio", ""), "app.shop.corp.test", []string{"404", `of the class "istio"`}},
		"no token":            {tokens, "app.shop.corp.test", []string{"401", "each issuer that they name exists"}},
		"an unknown issuer":   {tokens + kourierConfig(""), "app.shop.corp.test", []string{"403", `no issuer with the name "login"`}},
		"a default":           {plain + kourierConfig(`policy-defaults: "- {namespaces: sh*, set: {timeout: 9s}}"`), "app.shop.corp.test", []string{"9s", "from policy-defaults entry 1"}},
		"the true domain":     {plain + configMap("config-domain", `corp.test: "", gold.test: "selector: {tier: gold}"`), "app.shop.gold.test", []string{"404", "would have app.shop.corp.test"}},
		"no public domain":    {plain + configMap("config-domain", "_example: text"), "app.shop.corp.test", []string{"404", "would have app.shop.svc.cluster.local"}},
		"the cluster's class": {plain + configMap("config-network", "ingress-class: istio"), "app.shop.corp.test", []string{"404", `of the class "istio"`}},
		"an unseen revision": {
			servingObject("Route", "own", "", "traffic: [{revisionName: app-00007, percent: 100}]"), "own.shop.corp.test", []string{"Assumed: the revision app-00007 exists, and no Knative Service guards it"},
		},
		"a domain template": {
			plain + knativeServing(`domain: {corp.test: ""}, network: {domain-template: "{{.Name}}-{{.Namespace}}.{{.Domain}}"}`), "app-shop.corp.test", []string{"Outcome: forwarded"},
		},
		"a plain Service": {
			servingObject("DomainMapping", "a.test", "", "ref: {apiVersion: v1, kind: Service, name: wiki}") +
				"---\n{apiVersion: v1, kind: Service, metadata: {name: wiki}, spec: {selector: {app: wiki}, ports: [{port: 80}]}}",
			"a.test -n shop", []string{"Outcome: forwarded", "pods of shop/wiki"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			expect(t, fixture.Must(run(t, c.objects, append([]string{"explain", "-f", "-"}, strings.Fields(c.request)...)...)), c.want...)
		})
	}
}

func TestExplainTakesATenantsTokenForItsIssuers(t *testing.T) {
	service := servingObject("Service", "app", "~jwt-issuer: login, ~jwt-audiences: shop", "")
	for audience, want := range map[string]string{"shop": "Outcome: forwarded", "bank": "403, the token lacks"} {
		bearer := "Authorization: Bearer " + fixture.NewSigner("https://login.test").Token(fixture.Claims{"aud": audience})
		expect(t, fixture.Must(run(t, service, "explain", "app.shop.corp.test", "-H", bearer, "-f", "-")), want)
	}
}

func TestAnIngressInTheFilesWinsOverItsKnativeService(t *testing.T) {
	const service = "{apiVersion: serving.knative.dev/v1, kind: Service, metadata: {name: hello}}"
	out := fixture.Must(run(t, service, "explain", "hello.example.com", "-f", "-", "-f", examples+"/hello.yaml"))
	expect(t, out, "default/hello-00001, pods 127.0.0.1")
	fixture.Equal(t, "something is assumed", strings.Contains(out, "Assumed"), false)
}

func TestExplainSaysWhenTheAnswerDependsOnTheClient(t *testing.T) {
	const ranges, toApp = "~allow-source-ranges: 192.0.2.0/24", "ref: {apiVersion: serving.knative.dev/v1, kind: Service, name: app}"
	for annotations, want := range map[string]bool{
		ranges: true, ranges + ", networking.knative.dev/http-protocol: redirected": true, ranges + ", ~jwt-issuer: login": true,
		"~allow-source-ranges: '192.0.2.0/24, ::/0'": true, "~allow-source-ranges: '0.0.0.0/0, ::/0'": false, ranges + ", ~jwt-claims: ''": false, "": false,
	} {
		out := fixture.Must(run(t, servingObject("DomainMapping", "a.test", annotations, toApp)+servingObject("Service", "app", "", ""), "explain", "a.test", "-f", "-"))
		fixture.Equal(t, out, strings.Contains(out, ", if the client's address is in allow-source-ranges; give one with --client"), want)
	}
}
