package main

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/kourier/kourier/test/fixture"
)

const examples = "../../examples"

func run(t *testing.T, stdin string, args ...string) (string, error) {
	t.Helper()
	var out strings.Builder
	root := rootCommand()
	root.SetArgs(args)
	root.SetIn(strings.NewReader(stdin))
	root.SetOut(&out)
	root.SetErr(&out)
	err := root.ExecuteContext(t.Context())
	return out.String(), err
}

func expect(t *testing.T, out string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(strings.Join(strings.Fields(out), " "), part) {
			t.Errorf("%q is not in:\n%s", part, out)
		}
	}
}

const faulty = `apiVersion: networking.internal.knative.dev/v1alpha1
kind: Ingress
metadata:
  name: shop
  annotations: {kourier.knative.dev/rate-limit: often}
spec:
  httpOptoin: Redirected
  rules:
  - hosts: [shop.test, Hello.example.com]
    http: {paths: [{splits: [{serviceName: absent, servicePort: 80}]}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: unused}
spec: {anything: goes}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: config-kourier}
data: {retry-attempts: many}
`

func TestCheck(t *testing.T) {
	expect(t, fixture.Must(run(t, "", "check", examples)), "Routes checked: 1. Ingresses checked: 12. Problems: 0.")

	out, err := run(t, faulty, "check", "-", examples+"/hello.yaml")
	if !errors.Is(err, errReported) {
		t.Errorf("got %v, want a failure", err)
	}
	const shop = "standard input:1: Ingress default/shop: "
	expect(t, out, "Problems: 5.", shop+`UnknownField: unknown field "spec.httpOptoin"`, shop+"InvalidAnnotation", shop+"ServiceMissing",
		shop+`DomainConflict: host "hello.example.com" belongs to Ingress default/hello`,
		"standard input:17: ConfigMap knative-serving/config-kourier: InvalidSetting: retry-attempts")

	out, _ = run(t, faulty, "check", "-", "--in-cluster")
	expect(t, out, "Ingresses checked: 0.")
	if _, err := run(t, "", "check", "no-such-folder"); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("got %v for a missing path", err)
	}
}

func TestCheckValidatesAccessRules(t *testing.T) {
	const objects = `{apiVersion: v1, kind: ConfigMap, metadata: {name: config-kourier}, data: {
  jwt-issuers: "- {name: a, issuer: a}", policy-defaults: "- {namespaces: [other], set: {allow-source-ranges: 10/8}}"}}
---
{apiVersion: networking.internal.knative.dev/v1alpha1, kind: Ingress, metadata: {name: shop, annotations: {
  kourier.knative.dev/jwt-issuer: a, kourier.knative.dev/jwt-claim: a=b, kourier.knative.dev/rate-limit-per-client: lots}},
  spec: {rules: [{hosts: [shop.test], http: {paths: [{splits: [{serviceName: hello-00001, servicePort: 80}]}]}}]}}`
	out, _ := run(t, objects, "check", "-", examples+"/hello.yaml")
	expect(t, out, "Problems: 5.", "jwt-issuers entry 1", `policy-defaults entry 1: allow-source-ranges is "10/8"`,
		`no issuer with the name "a"`, "looks like kourier.knative.dev/jwt-claims", `rate-limit-per-client is "lots"`)
}

func TestExplainFromFiles(t *testing.T) {
	for args, parts := range map[string][]string{
		"hello.example.com":             {"Outcome: forwarded", "Ingress: default/hello", "rules[1].http.paths[0]", "pods 127.0.0.1:8012", `revision: "hello-00001"`, "Retried: no"},
		"http://hello.default":          {"404, the path is cluster-local"},
		"hello.default --cluster-local": {"Outcome: forwarded"},
		"https://hello.example.com":     {"handshake fails"},
		"unknown.test":                  {"404, no Ingress holds the host unknown.test"},
		"shop.test":                     {"503, the path cannot be served", `Service "default/absent" does not exist`},
		"retried.example.com":           {"up to 3 times, if the connection is refused or dropped", "not on a 502 from the activator or a queue-proxy, which needs retry-on-knative-proxy-errors"},
		"retried.example.com -X post":   {"only if it cannot have reached the application"},
		"limited.example.com":           {"Policy: rate-limit: 3 in 1m0s"},
		"office.example.com":            {"Outcome: forwarded", "allow-source-ranges: only 127.0.0.2, 203.0.113.0/24, 2001:db8::/32, others get 403 (from Ingress default/office)", "rate-limit-per-client: 3 in 1m0s"},
		"office.example.com --client ::1 -H X-Forwarded-For:203.0.113.7": {"403, the client's address, ::1, is not in allow-source-ranges"},
		"admin.example.com":        {"401, the request has no bearer token", `jwt-audiences: aud="shop", or 403`, `jwt-claims: groups="admin" or groups="ops", or 403 (from Ingress default/admin)`},
		"model.example.com":        {"jwt-issuer: a valid token from demo, or 401 (from policy-defaults entry 2)"},
		"shop.example.com/api/x?y": {"Path: paths /api=api to default/api", "Path becomes: /x?y", `x-forwarded-prefix: "/api"`},
		"shop.example.com/apiary":  {"Split: 90%", "paths: /api=api", "sticky-cookie: placed by the split, and given the cookie canary"},
		"grpc-web.example.com":     {"Policy: grpc-web"},
		"cors.example.com -X OPTIONS -H Origin:x -H Access-Control-Request-Method:PUT": {"200, the gateway answers", "cors: allows https://app.example.com"},
	} {
		expect(t, fixture.Must(run(t, faulty, append(strings.Fields("explain "+args), "-f", examples, "-f", "-")...)), parts...)
	}
	for host, policy := range map[string]string{"members.example.com": "extauthz: only if 127.0.0.1", "hello.example.com": "extauthz: exempt"} {
		expect(t, fixture.Must(run(t, "", "explain", host, "-f", examples)), policy)
	}
}

func TestExplainSaysWhichProxyErrorsAreRetried(t *testing.T) {
	const ingress = `{apiVersion: networking.internal.knative.dev/v1alpha1, kind: Ingress, metadata: {name: shop, annotations: {
  kourier.knative.dev/retry-on-upstream-transient-failures: "true", kourier.knative.dev/retry-on-knative-proxy-errors: "true",
  kourier.knative.dev/retry-non-idempotent-requests: "false"}},
  spec: {rules: [{hosts: [shop.test], http: {paths: [{splits: [{serviceName: hello-00001, servicePort: 80}]}]}}]}}`
	for method, part := range map[string]string{
		"GET":  "also if the activator or a queue-proxy reports a failed connection",
		"POST": "also if the activator or a queue-proxy reports a failed dial",
		"HEAD": "not on a 502 from the activator or a queue-proxy, which for HEAD",
	} {
		expect(t, fixture.Must(run(t, ingress, "explain", "shop.test", "-X", method, "-f", examples, "-f", "-")), part)
	}
}

func TestExplainFollowsADomainMapping(t *testing.T) {
	const mapping = `{apiVersion: v1, kind: Service, metadata: {name: back}, spec: {type: ExternalName, externalName: localhost}}
---
{apiVersion: networking.internal.knative.dev/v1alpha1, kind: Ingress, metadata: {name: shop}, spec: {rules: [{hosts: [shop.test],
  http: {paths: [{rewriteHost: %s, splits: [{serviceName: back, servicePort: 8081}]}]}}]}}`
	for target, part := range map[string]string{
		"hello.default":       "pods 127.0.0.1:8012",
		"retried.example.com": "Retried: up to 3 times",
		"absent.default":      `no Ingress holds the host "absent.default"`,
	} {
		expect(t, fixture.Must(run(t, fmt.Sprintf(mapping, target), "explain", "shop.test", "-f", examples, "-f", "-")), part)
	}
}

func TestExplainKnowsABrokenAuthorizer(t *testing.T) {
	const broken = "{apiVersion: v1, kind: ConfigMap, metadata: {name: config-kourier}, data: {extauthz-host: no port}}"
	expect(t, fixture.Must(run(t, broken, "explain", "hello.example.com", "-f", "-", "-f", examples+"/hello.yaml")), "Outcome: 503")
}

func TestTranslateKeepsKeysBack(t *testing.T) {
	certificate := fixture.NewCertificate("default")
	for _, cryptoMB := range []bool{false, true} {
		objects := fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: config-kourier}, data: {certs-secret-name: own, enable-cryptomb: %t}}\n---\n"+
			"{apiVersion: v1, kind: Secret, metadata: {name: own, namespace: knative-serving}, stringData: {tls.crt: %q, tls.key: %q}}", cryptoMB, certificate.PEM, certificate.KeyPEM)
		out := fixture.Must(run(t, objects, "translate", "-", examples+"/hello.yaml"))
		expect(t, out, "BEGIN CERTIFICATE", "name: listener_8443", "name: default/hello-00001", "route_configuration_name: hello.example")
		if strings.Contains(out, "PRIVATE KEY") || strings.Contains(out, base64.StdEncoding.EncodeToString(certificate.KeyPEM)[:40]) {
			t.Errorf("the key is in:\n%s", out)
		}
	}
}

func TestJSONOutput(t *testing.T) {
	for _, args := range [][]string{{"check", examples}, {"translate", examples, "--plain"}, {"explain", "hello.example.com", "-f", examples}, {"version"}} {
		if out := fixture.Must(run(t, "", append(args, "-o", "JSON")...)); !json.Valid([]byte(out)) {
			t.Errorf("%v printed:\n%s", args, out)
		}
	}
}

func TestFlagsWithOneDash(t *testing.T) {
	got := withLongFlags(rootCommand(), []string{"-kubeconfig", "a", "-kube-api-qps=5", "-h", "--server", "b"})
	if want := []string{"--kubeconfig", "a", "--kube-api-qps=5", "-h", "--server", "b"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
