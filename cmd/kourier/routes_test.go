package main

import (
	"errors"
	"fmt"
	"testing"

	"github.com/kourier/kourier/test/fixture"
)

const (
	apiHeader = "---\napiVersion: gateway.networking.k8s.io/v1\n"
	// toHello is in examples/hello.yaml.
	toHello = "backendRefs: [{name: hello-00001, port: 80}]"
)

func apiObject(kind, name, spec string) string {
	return fmt.Sprintf("%skind: %s\nmetadata: {name: %s}\nspec: {%s}\n", apiHeader, kind, name, spec)
}

func routeWithRule(rule string) string {
	return apiObject("HTTPRoute", "shop", "hostnames: [shop.test], rules: [{"+rule+"}]")
}

// Files have had no API server's checks. Each fault must be named, and must cost the route no other host's requests.
func TestCheckNamesEachBadValueOfARoute(t *testing.T) {
	filter := func(text string) string { return "filters: [{" + text + "}], " + toHello }
	for rule, want := range map[string]string{
		"matches: [{path: {type: RegularExpression, value: /a.*}}]":                                             `a path of the type "RegularExpression" is not served`,
		"matches: [{path: {value: cart}}]":                                                                      `the path "cart" must start with /`,
		"matches: [{path: {value: '/a?b'}}]":                                                                    "with no query",
		"matches: [{method: FETCH}]":                                                                            `the method "FETCH"`,
		"matches: [{headers: [{name: 'a b', value: c}]}]":                                                       `header "a b" has a bad name`,
		"matches: [{queryParams: [{type: RegularExpression, name: a, value: b}]}]":                              "a query parameter of the type",
		"backendRefs: [{name: hello-00001}]":                                                                    "needs a port",
		"backendRefs: [{name: hello-00001, port: 82}]":                                                          "has no TCP port 82",
		"backendRefs: [{name: hello-00001, port: 80, weight: -1}]":                                              "the weight -1",
		"backendRefs: [{name: hello-00001, port: 80, namespace: other}]":                                        "RefNotPermitted",
		"backendRefs: [{name: a, kind: Pod}]":                                                                   "InvalidKind",
		"backendRefs: [{name: absent, group: serving.knative.dev}]":                                             `the Knative Service "default/absent" does not exist`,
		"timeouts: {request: soon}":                                                                             `timeouts.request is "soon"`,
		"timeouts: {backendRequest: -1s}":                                                                       "timeouts.backendRequest",
		"retry: {codes: [200]}":                                                                                 "retry.codes has 200",
		"retry: {attempts: 0}":                                                                                  "retry.attempts is 0",
		"retry: {attempts: 11}":                                                                                 "only 10 are made",
		"sessionPersistence: {}":                                                                                "FieldIgnored",
		"backendRef: []":                                                                                        `unknown field "spec.rules[0].backendRef"`,
		filter("type: ExtensionRef"):                                                                            `a filter of the type "ExtensionRef"`,
		filter("type: URLRewrite"):                                                                              "lacks its settings",
		filter("type: URLRewrite, urlRewrite: {hostname: 'a b'}"):                                               "is not a DNS name",
		filter("type: URLRewrite, urlRewrite: {path: {type: ReplaceFullPath}}"):                                 "the field of that name",
		filter("type: RequestRedirect, requestRedirect: {}"):                                                    "can have no backend",
		"filters: [{type: RequestRedirect, requestRedirect: {statusCode: 200}}]":                                "statusCode is 200",
		"filters: [{type: RequestRedirect, requestRedirect: {scheme: ftp}}]":                                    `scheme is "ftp"`,
		"filters: [{type: RequestRedirect, requestRedirect: {port: 70000}}]":                                    "port is 70000",
		filter("type: CORS, cors: {allowOrigins: ['not an origin']}"):                                           "the CORS filter",
		filter("type: RequestHeaderModifier, requestHeaderModifier: {remove: [Host]}"):                          "HeaderIgnored",
		filter(`type: ResponseHeaderModifier, responseHeaderModifier: {set: [{name: a, value: "b\nc"}]}`):       "control character",
		filter("type: RequestMirror, requestMirror: {percent: 101, backendRef: {name: hello-00001, port: 80}}"): "a mirror's share is 101 in 100",
	} {
		out, err := run(t, routeWithRule(rule), "check", "-", examples+"/hello.yaml")
		fixture.Equal(t, rule+" fails", errors.Is(err, errReported), true)
		expect(t, out, "standard input:2: HTTPRoute default/shop: ", want)
		expect(t, fixture.Must(run(t, routeWithRule(rule), "explain", "hello.example.com", "-f", "-", "-f", examples+"/hello.yaml")), "Outcome: forwarded")
	}
}

func TestCheckNamesEachBadValueOfAGateway(t *testing.T) {
	listener := func(text string) string { return "listeners: [{name: a, " + text + "}]" }
	const plain = "protocol: HTTP, port: 8500"
	for spec, want := range map[string]string{
		"listeners: []":                                                                   "from 1 to 64 listeners",
		listener("protocol: TCP, port: 8500"):                                             `UnsupportedProtocol: listener a: the protocol "TCP"`,
		listener("protocol: HTTP, port: 0"):                                               "0 is not a port",
		listener(plain + ", hostname: 'a b'"):                                             "is not a DNS name",
		listener(plain + ", tls: {}"):                                                     "tls needs the protocol HTTPS",
		listener("protocol: HTTPS, port: 8500"):                                           "it has no tls.certificateRefs",
		listener(plain + "}, {name: b, " + plain):                                         "HostnameConflict",
		listener(plain) + ", addresses: [{value: a}]":                                     "UnsupportedAddress",
		listener(plain + ", allowedRoutes: {namespaces: {from: Some}}"):                   `from is "Some"`,
		listener(plain + ", allowedRoutes: {kinds: [{kind: TCPRoute}]}"):                  "InvalidRouteKinds",
		listener("protocol: HTTPS, port: 8500, tls: {certificateRefs: [{name: absent}]}"): `"default/absent"`,
	} {
		out, err := run(t, apiObject("Gateway", "office", "gatewayClassName: kourier, "+spec), "check", "-")
		fixture.Equal(t, spec+" fails", errors.Is(err, errReported), true)
		expect(t, out, "Gateway default/office: ", want)
	}
}

func TestCheckKnowsWhoseARouteIs(t *testing.T) {
	const settings = "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: config-kourier}, data: {}}\n"
	foreign := apiObject("HTTPRoute", "theirs", "parentRefs: [{name: istio}], rules: [{backendRefs: [{name: absent, port: 80}]}]") +
		apiObject("TCPRoute", "stream", "") + apiObject("Gateway", "istio", "gatewayClassName: istio, listeners: [{name: a, protocol: TCP, port: 1}]")
	expect(t, fixture.Must(run(t, foreign+settings, "check", "-", examples+"/hello.yaml")), "Problems: 0.")

	out, _ := run(t, routeWithRule(toHello)+settings, "check", "-", examples+"/hello.yaml")
	expect(t, out, "HTTPRoute default/shop: GatewayAPIOff", "Problems: 1.")
	expect(t, fixture.Must(run(t, routeWithRule(toHello), "check", "-", examples+"/hello.yaml")), "Routes checked: 1.", "Problems: 0.")
}

func TestARouteInFilesLeadsToAKnativeServiceInFiles(t *testing.T) {
	route, books := routeWithRule("backendRefs: [{group: serving.knative.dev, kind: Service, name: books}]"), examples+"/knative.yaml"
	expect(t, fixture.Must(run(t, route, "check", "-", books)), "Routes checked: 1.", "Problems: 0.")
	for client, outcome := range map[string]string{"198.51.100.7": "Outcome: 403", "203.0.113.7": "Outcome: forwarded"} {
		expect(t, fixture.Must(run(t, route, "explain", "shop.test", "--client", client, "-f", "-", "-f", books)), outcome, "default/shop")
	}
}

func TestExplainAndTranslateKnowAGatewaysOwnHosts(t *testing.T) {
	objects := apiObject("Gateway", "office", "gatewayClassName: kourier, listeners: [{name: web, protocol: HTTP, port: 8500}]") +
		apiObject("HTTPRoute", "shop", "parentRefs: [{name: office}], rules: [{name: all, "+toHello+"}]")
	files := []string{"-f", "-", "-f", examples + "/hello.yaml"}
	expect(t, fixture.Must(run(t, objects, append([]string{"explain", "shop.test:8500", "--gateway", "default/office"}, files...)...)), "Outcome: forwarded", "web", "rules[0] (all)")
	expect(t, fixture.Must(run(t, objects, append([]string{"explain", "shop.test"}, files...)...)), "Outcome: 404")
	expect(t, fixture.Must(run(t, objects, "translate", "-", examples+"/hello.yaml")), "port_value: 8500", "default/HTTPRoute/shop")
}

func TestGatewaysInFilesMayHaveAnyPorts(t *testing.T) {
	const spec = "gatewayClassName: kourier, listeners: [{name: web, protocol: HTTP, port: 80}, {name: other, protocol: HTTP, port: 8080}]"
	expectProblems(t, apiObject("Gateway", "office", spec)+apiObject("Gateway", "lab", spec))
}

func TestCheckNamesWhatAClusterWouldNotTake(t *testing.T) {
	const shared, rewrite = "parentRefs: [{name: kourier, namespace: kourier-system}], ", "{type: URLRewrite, urlRewrite: {path: {type: ReplacePrefixMatch, replacePrefixMatch: /}}}"
	rule := func(text string) string { return shared + "rules: [{" + text + ", " + toHello + "}]" }
	for spec, want := range map[string]string{
		"parentRefs: [{name: kourier}]": "give the parentRef the gateways' namespace",
		"parentRefs: [{name: kourier, namespace: x}, {name: kourier, namespace: x, sectionName: http}]": "repeats a parent",
		shared + "hostnames: [Shop.test.]":                                          "must be written as shop.test",
		shared + "rules: [{name: a}, {name: a}]":                                    "rules[1] needs a name of its own",
		rule("matches: [{path: {value: /a/../b}}]"):                                 "dot segment",
		rule("timeouts: {request: 1.5s}"):                                           "whole numbers",
		rule("timeouts: {request: 1s, backendRequest: 2s}"):                         "may not be longer",
		rule("filters: [" + rewrite + "," + rewrite + "]"):                          "only once",
		rule("matches: [{method: GET}, {method: PUT}], filters: [" + rewrite + "]"): "exactly one match",
		rule("filters: [{type: URLRewrite, urlRewrite: {}, requestRedirect: {}}]"):  "another type",
	} {
		out, _ := run(t, apiObject("HTTPRoute", "shop", spec), "check", "-", examples+"/hello.yaml")
		expect(t, out, want, "Problems: 1.")
	}
	out := fixture.Must(run(t, routeWithRule(toHello)+apiObject("HTTPRoute", "slip", "parentRefs: [{name: kuorier}]"), "check", "-", examples+"/hello.yaml"))
	expect(t, out, "their parents are not in the files: HTTPRoute default/slip")
}

func TestCheckNamesWhatIsNotServedOfAPlainBackendOrAGateway(t *testing.T) {
	const secure = "---\n{apiVersion: v1, kind: Service, metadata: {name: secure}, spec: {ports: [{port: 443, appProtocol: https}]}}\n"
	expectProblems(t, secure+routeWithRule("backendRefs: [{name: secure, port: 443}]"), "UnsupportedProtocol")
	expectProblems(t, apiObject("Gateway", "office", "gatewayClassName: kourier, tls: {frontend: {default: {}}}, listeners: [{name: a, protocol: HTTPS, port: 8500}]"), "tls.frontend")
	expectProblems(t, apiObject("Gateway", "kourier", "gatewayClassName: kourier, infrastructure: {annotations: {a: b}}, listeners: [{name: a, protocol: HTTP, port: 80}]"), "has no Service of its own")
}
